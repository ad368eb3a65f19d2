"""Reads a torch.optim optimizer and its scheduler. The servers do their arithmetic."""

from __future__ import annotations

import warnings
from array import array
from collections.abc import Mapping
from typing import Any

import torch
from torch.optim import lr_scheduler

from holdfast.errors import InputError

# The numbers of TorchGroup::Type.
_TYPES = {
    torch.optim.SGD: 0,
    torch.optim.Adam: 1,
    torch.optim.AdamW: 1,
    torch.optim.Adagrad: 2,
    torch.optim.RMSprop: 3,
}
_FLAGS = ("maximize", "nesterov", "amsgrad", "centered", "decoupled_weight_decay")
_NUMBERS = ("lr", "weight_decay", "momentum", "dampening", "alpha", "eps", "lr_decay")
_OPTIONS = (*_FLAGS, *_NUMBERS, "betas", "initial_accumulator_value")
# These choose among PyTorch's implementations of one rule.
_WITHOUT_EFFECT = ("foreach", "fused", "capturable")


def require_supported(optimizer: Any, scheduler: Any) -> None:
    if optimizer is None:
        if scheduler is not None:
            raise InputError("there is a scheduler, but no optimizer")
        return
    kind = type(optimizer)
    if kind not in _TYPES:
        raise InputError(
            f"the optimizer is {kind.__module__}.{kind.__qualname__}, but holdfast.fit has the "
            "arithmetic of torch.optim's SGD, Adam, AdamW, Adagrad and RMSprop alone"
        )
    for option in optimizer.defaults:
        is_known = option in _OPTIONS or option in _WITHOUT_EFFECT
        if not is_known and any(group.get(option) for group in optimizer.param_groups):
            raise InputError(f"holdfast.fit does not have {kind.__name__}'s option {option}")
    if optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks:
        raise InputError("the optimizer has step hooks, which the servers cannot run")
    for state in optimizer.state.values():
        if state.get("step", 0) > 0 or state.get("momentum_buffer") is not None:
            raise InputError(
                "the optimizer has the state of earlier steps, which holdfast.fit would not use; "
                "give it a new optimizer"
            )
    if scheduler is None:
        return
    if isinstance(scheduler, lr_scheduler.ReduceLROnPlateau):
        raise InputError(
            "ReduceLROnPlateau follows scores, but a scheduler must follow the step alone"
        )
    if not isinstance(scheduler, lr_scheduler.LRScheduler):
        raise InputError(f"the scheduler is a {type(scheduler).__name__}, not an LRScheduler")
    if scheduler.optimizer is not optimizer:
        raise InputError("the scheduler belongs to another optimizer")


def options_of(optimizer: torch.optim.Optimizer | None) -> list[dict[str, Any]]:
    """By group, the options that decide the updates, as JSON."""

    def plain(name: str, value: Any) -> Any:
        if name == "betas":
            return [float(beta) for beta in value]
        return bool(value) if name in _FLAGS else float(value)

    if optimizer is None:
        return []
    return [
        {name: plain(name, group[name]) for name in _OPTIONS if name in optimizer.defaults}
        for group in optimizer.param_groups
    ]


def _values_of(options: Mapping[str, Any]) -> list[float]:
    """The fields of GroupValues."""
    if "betas" in options:
        options = {**options, "momentum": options["betas"][0], "alpha": options["betas"][1]}
    return [options.get(name, 0.0) for name in _NUMBERS]


class Schedule:
    """Every group's values for every update, found by stepping the user's own scheduler.

    That changes the scheduler and the optimizer, so it is for forks of the user's process alone.
    """

    def __init__(self, optimizer: torch.optim.Optimizer | None, scheduler: Any) -> None:
        self._optimizer = optimizer
        self._scheduler = scheduler
        self._options = options_of(optimizer)
        self._first = [_values_of(options) for options in self._options]
        # By group and field, for the few values that ever change.
        self._columns: dict[tuple[int, int], array[float]] = {}
        self._length = 1

    def at(self, version: int) -> list[list[float]]:
        """By group, the fields of GroupValues for the update of `version`."""
        if self._scheduler is None:
            return self._first
        if version >= self._length:
            self._extend(version + 1)
        groups = [list(values) for values in self._first]
        for (group, field), column in self._columns.items():
            groups[group][field] = column[version]
        return groups

    def rates_at(self, version: int) -> list[float]:
        return [values[0] for values in self.at(version)]

    def torch_groups(self) -> list[dict[str, Any]]:
        """The fields of each TorchGroup."""
        kind: Any = type(self._optimizer)
        return [
            {flag: options.get(flag, False) for flag in _FLAGS}
            | {
                "type": _TYPES[kind],
                "has_momentum": options.get("momentum", 0) != 0,
                "initial_accumulator_value": options.get("initial_accumulator_value", 0.0),
            }
            | ({"decoupled_weight_decay": True} if kind is torch.optim.AdamW else {})
            for options in self._options
        ]

    def _extend(self, length: int) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*optimizer.step")
            while self._length < length:
                self._scheduler.step()
                for group, options in enumerate(options_of(self._optimizer)):
                    self._append(group, options)
                self._length += 1

    def _append(self, group: int, options: Mapping[str, Any]) -> None:
        first = self._options[group]
        changed = [flag for flag in _FLAGS if options.get(flag) != first.get(flag)]
        if options.get("momentum") and not first.get("momentum"):
            changed.append("momentum from 0")
        if changed:
            raise InputError(
                f"the scheduler changes {changed[0]} after step {self._length}, which would be "
                "another update rule"
            )
        for field, value in enumerate(_values_of(options)):
            start = self._first[group][field]
            if value != start and (group, field) not in self._columns:
                self._columns[group, field] = array("d", [start]) * self._length
            if (group, field) in self._columns:
                self._columns[group, field].append(value)
