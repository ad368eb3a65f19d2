"""Runs the user's own optimizers on an all-reduce worker, on the core's weights and state."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from holdfast._torch import hidden_state, seeds
from holdfast._torch.digests import exact_digest
from holdfast._torch.optimizer_state import OptimizerState
from holdfast._torch.optimizers import Optimizers
from holdfast._torch.schedule import Schedule
from holdfast._torch.tensors import Tensors
from holdfast.errors import InputError


class Update(NamedTuple):
    """As core/params/provided_update.h has it. Flat vectors are given by their addresses."""

    version: int
    gradient: int
    weights: int
    state: int
    has_gradient: Sequence[bool]
    continues_last_step: bool = False


class WorkerOptimizers:
    """Between steps the optimizers hold nothing, so any worker can take any step."""

    def __init__(self, optimizers: Optimizers, schedule: Schedule, tensors: Tensors) -> None:
        self._optimizers = optimizers
        self._schedule = schedule
        self._tensors = tensors
        self._parameters = [entry.tensor for entry in tensors.trained]
        homes = {
            id(parameter): (optimizer, group)
            for optimizer in optimizers.all
            for group in optimizer.param_groups
            for parameter in group["params"]
        }
        self._owners = [homes[id(parameter)][0] for parameter in self._parameters]
        self._groups = [homes[id(parameter)][1] for parameter in self._parameters]
        # Some optimizers make their state when they are built.
        self._first_states = [
            owner.state.get(parameter, {}) for owner, parameter in self._owned_parameters()
        ]
        self._state: OptimizerState | None = None

    def digest_of_first_state(self) -> str:
        """Of the state that the optimizers were built with, such as a copy of the weights."""
        return exact_digest(self._first_states)

    def made_up_vectors(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Flat weights and a flat gradient to try the optimizers on."""
        values = torch.randn(self._tensors.size, generator=torch.Generator().manual_seed(0)) / 100
        place = self._tensors.device.place
        return values.flip(0).to(place), values.to(place)

    def layout(self) -> OptimizerState:
        """The first call finds out what state there is, by a step on made-up values."""
        if self._state is None:
            weights, gradient = self.made_up_vectors()
            count = len(self._parameters)
            update = Update(0, gradient.data_ptr(), weights.data_ptr(), 0, [True] * count)
            with self._stepped(update, [None] * count) as states:
                names = [entry.name for entry in self._tensors.trained]
                self._state = OptimizerState(states, names, self._tensors.device)
        return self._state

    def step(self, update: Update) -> None:
        """Raises InputError, or what an optimizer does."""
        layout = self.layout()
        if not update.continues_last_step:
            layout.read_numbers(update.state)
        lent = layout.lend(update.state)
        with self._stepped(update, lent) as states:
            kept = {
                index: state
                for index, state in enumerate(states)
                if update.has_gradient[index]
                or lent[index] is not None
                or (state and exact_digest(state) != exact_digest(self._first_states[index]))
            }
            layout.take_back(update.state, kept)

    def _owned_parameters(self) -> Iterator[tuple[torch.optim.Optimizer, torch.Tensor]]:
        return zip(self._owners, self._parameters, strict=True)

    def _first_state(self, index: int) -> Any:
        state = copy.deepcopy(self._first_states[index])
        # As in `Optimizer.load_state_dict`.
        moves_step = self._groups[index].get("fused") or self._groups[index].get("capturable")
        for key, value in state.items():
            if isinstance(value, torch.Tensor) and (key != "step" or moves_step):
                state[key] = value.to(self._tensors.device.place)
        return state

    def _step_one(self, optimizer: torch.optim.Optimizer) -> None:
        # The step that lays the state out may also make the optimizer's caches.
        if self._optimizers.are_pytorchs or self._state is None:
            optimizer.step()
            return
        before = hidden_state.outside_state_of(optimizer)
        optimizer.step()
        for path, mark in hidden_state.outside_state_of(optimizer).items():
            if before.get(path) != mark:
                raise InputError(
                    f"{type(optimizer).__name__} keeps state outside of "
                    f"optimizer.state[parameter], in {path}, which no checkpoint would have"
                )

    @contextlib.contextmanager
    def _stepped(self, update: Update, states: list[Any]) -> Iterator[list[Any]]:
        """Steps in place, and gives the parameters' states."""
        own = [parameter.data for parameter in self._parameters]
        weights = self._tensors.trained_at(update.weights)
        gradients = self._tensors.trained_at(update.gradient)
        try:
            for index, (owner, parameter) in enumerate(self._owned_parameters()):
                parameter.grad = None
                parameter.data = weights[index]
                parameter.grad = gradients[index].detach() if update.has_gradient[index] else None
                state = states[index]
                owner.state[parameter] = self._first_state(index) if state is None else state
            self._tensors.device.seed(seeds.key_of("update", update.version))
            with self._schedule.applied(update.version):
                for optimizer in self._optimizers.all:
                    self._step_one(optimizer)
            with torch.no_grad():
                for parameter, view in zip(self._parameters, weights, strict=True):
                    if parameter.data_ptr() != view.data_ptr():
                        view.copy_(parameter)
                yield [owner.state[parameter] for owner, parameter in self._owned_parameters()]
        finally:
            for (owner, parameter), data in zip(self._owned_parameters(), own, strict=True):
                parameter.grad = None
                parameter.data = data
                owner.state.pop(parameter, None)
