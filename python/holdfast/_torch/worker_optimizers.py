"""Runs the user's own optimizers on an all-reduce worker, on the core's weights and state."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from holdfast._torch import seeds
from holdfast._torch.digests import exact_digest
from holdfast._torch.optimizer_state import OptimizerState
from holdfast._torch.optimizers import Optimizers, names_of
from holdfast._torch.schedule import Schedule
from holdfast._torch.tensors import Tensors


class Update(NamedTuple):
    """As core/params/provided_update.h has it. Flat vectors are given by their addresses."""

    version: int
    gradient: int
    weights: int
    state: int
    # For each tensor: whether it has a gradient, and whether it has state.
    tensors: Sequence[Sequence[bool]]
    continues_last_step: bool = False


class WorkerOptimizers:
    """Between steps the optimizers hold nothing, so any worker can take any step."""

    def __init__(self, optimizers: Optimizers, schedule: Schedule, tensors: Tensors) -> None:
        self._optimizers = optimizers
        self._schedule = schedule
        self._tensors = tensors
        self._parameters = [entry.tensor for entry in tensors.trained]
        owners = {
            id(parameter): optimizer
            for optimizer in optimizers.all
            for group in optimizer.param_groups
            for parameter in group["params"]
        }
        self._owners = [owners[id(parameter)] for parameter in self._parameters]
        # Some optimizers make their state when they are built.
        self._first_states = [
            owner.state.get(parameter, {}) for owner, parameter in self._owned_parameters()
        ]
        self._state: OptimizerState | None = None

    def made_up_vectors(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Flat weights and a flat gradient to try the optimizers on."""
        values = torch.randn(self._tensors.size, generator=torch.Generator().manual_seed(0)) / 100
        place = self._tensors.device.place
        return values.flip(0).to(place), values.to(place)

    def layout(self) -> OptimizerState:
        """The first call finds out what state there is, by a step on made-up values."""
        if self._state is None:
            weights, gradient = self.made_up_vectors()
            tensors = [(True, False)] * len(self._parameters)
            names = [entry.name for entry in self._tensors.trained]
            update = Update(0, gradient.data_ptr(), weights.data_ptr(), 0, tensors)
            with self._stepped(update) as states:
                self._state = OptimizerState(states, names, self._tensors.device)
        return self._state

    def step(self, update: Update) -> None:
        """Raises InputError, or what an optimizer does."""
        layout = self.layout()
        if not update.continues_last_step:
            layout.read_numbers(update.state)
        with self._stepped(update) as states:
            for index, state in enumerate(states):
                if any(update.tensors[index]):
                    layout.take_back(update.state, index, state)
        layout.write_numbers(update.state)

    def digest_of_the_rest(self) -> str:
        """Of all that the optimizers hold besides their parameters' state."""
        return exact_digest(
            [
                vars(optimizer)
                | {
                    "state": [item for item in optimizer.state.items() if isinstance(item[0], str)],
                    "param_groups": [group | {"params": None} for group in optimizer.param_groups],
                }
                for optimizer in self._optimizers.all
            ]
        )

    def name(self) -> str | None:
        return names_of(self._optimizers.all)

    def _owned_parameters(self) -> Iterator[tuple[torch.optim.Optimizer, torch.Tensor]]:
        return zip(self._owners, self._parameters, strict=True)

    def _state_before(self, update: Update, index: int) -> Any:
        if self._state is not None and update.tensors[index][1]:
            return self._state.lend(update.state, index)
        place = self._tensors.device.place
        return {
            key: value.to(place) if isinstance(value, torch.Tensor) and value.dim() > 0 else value
            for key, value in copy.deepcopy(self._first_states[index]).items()
        }

    @contextlib.contextmanager
    def _stepped(self, update: Update) -> Iterator[list[Any]]:
        """Steps in place, and gives the parameters' states."""
        own = [parameter.data for parameter in self._parameters]
        weights = self._tensors.trained_at(update.weights)
        gradients = self._tensors.trained_at(update.gradient)
        try:
            for index, (owner, parameter) in enumerate(self._owned_parameters()):
                parameter.grad = None
                parameter.data = weights[index]
                parameter.grad = gradients[index].detach() if update.tensors[index][0] else None
                owner.state[parameter] = self._state_before(update, index)
            self._tensors.device.seed(seeds.key_of("update", update.version))
            with self._schedule.applied(update.version):
                for optimizer in self._optimizers.all:
                    optimizer.step()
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
