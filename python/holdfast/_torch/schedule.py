"""The optimizers' options at any step, for a worker that may begin at any."""

from __future__ import annotations

import contextlib
import warnings
from array import array
from collections.abc import Iterator
from typing import Any

import torch

from holdfast._torch.optimizers import Optimizers, group_values
from holdfast.errors import InputError


def _numbers_in(value: Any) -> list[float] | None:
    """An option as a list of floats, if it is one or more of them."""
    items = value if isinstance(value, list) else [value]
    return items if all(isinstance(item, float) for item in items) else None


def _like(original: Any, value: Any) -> Any:
    """A value from `Optimizers.options`, in the type that the optimizer has for it."""
    if isinstance(value, list):
        return tuple(map(_like, original, value))
    if isinstance(original, torch.Tensor):
        return torch.full_like(original, value)
    return int(value) if isinstance(original, int) and value.is_integer() else value


class Schedule:
    """Every group's options for every update, found by stepping the user's own schedulers.

    That changes the schedulers and the optimizers, so it is for forks of the user's process alone.
    """

    def __init__(self, optimizers: Optimizers) -> None:
        self._optimizers = optimizers
        self.first = optimizers.options()
        self._first_values = [group_values(options) for options in self.first]
        self._first_groups = [dict(group) for group in optimizers.groups]
        # By group and option, for the few that ever change: its numbers, update after update.
        self._columns: dict[tuple[int, str], array[float]] = {}
        self._length = 1

    def at(self, version: int) -> list[list[float]]:
        """By group, the fields of GroupValues for the update of `version`."""
        if not self._optimizers.schedulers:
            return self._first_values
        groups = [dict(options) for options in self.first]
        for (group, name), value in self._changing_at(version).items():
            groups[group][name] = value
        return [group_values(options) for options in groups]

    def rates_at(self, version: int) -> list[float]:
        return [values[0] for values in self.at(version)]

    @contextlib.contextmanager
    def applied(self, version: int) -> Iterator[None]:
        """Gives the optimizers their options for the update of `version`."""
        groups, changing = self._optimizers.groups, self._changing_at(version)
        # A scheduler may go on from the values that it has left.
        left = {(group, name): groups[group][name] for group, name in changing}
        for (group, name), value in changing.items():
            groups[group][name] = _like(self._first_groups[group][name], value)
        try:
            yield
        finally:
            for (group, name), value in left.items():
                groups[group][name] = value

    def _changing_at(self, version: int) -> dict[tuple[int, str], Any]:
        if self._optimizers.schedulers and version >= self._length:
            self._extend(version + 1)
        values: dict[tuple[int, str], Any] = {}
        for (group, name), column in self._columns.items():
            width = len(column) // self._length
            numbers = column[version * width : (version + 1) * width].tolist()
            values[group, name] = (
                numbers if isinstance(self.first[group][name], list) else numbers[0]
            )
        return values

    def _extend(self, length: int) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*optimizer.step")
            while self._length < length:
                for scheduler in self._optimizers.schedulers:
                    scheduler.step()
                groups = self._optimizers.options()
                # A refusal must leave every column as long as the others.
                changes = [change for item in enumerate(groups) for change in self._changes(*item)]
                for key, start, numbers in changes:
                    if key not in self._columns:
                        self._columns[key] = array("d", start) * self._length
                    self._columns[key].extend(numbers)
                self._length += 1

    def _changes(
        self, group: int, options: dict[str, Any]
    ) -> Iterator[tuple[tuple[int, str], list[float], list[float]]]:
        """For each option that has ever changed: its key, and its first and present numbers."""
        for name, value in options.items():
            first = self.first[group][name]
            if value == first and (group, name) not in self._columns:
                continue
            start, numbers = _numbers_in(first), _numbers_in(value)
            gains_momentum = name == "momentum" and not first
            if start is None or numbers is None or gains_momentum:
                raise InputError(
                    f"the scheduler changes {name}{' from 0' * gains_momentum} after step "
                    f"{self._length}, which would be another update rule"
                )
            yield (group, name), start, numbers
