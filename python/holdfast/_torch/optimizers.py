"""Reads the user's torch.optim optimizers, and decides who does their arithmetic."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Mapping
from typing import Any

import torch
from torch.optim import Optimizer, lr_scheduler

from holdfast.errors import InputError

# The rules that the core has, as the numbers of TorchGroup::Type.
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
_AS_THEY_ARE = (bool, str, type(None))
# A schedule reads every option for each step of a job, and the abstract class is slow to ask.
_REALS = (float, int, numbers.Real)


def _as_list(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, list | tuple) else [given]


def _require_usable(optimizer: Any) -> None:
    name = type(optimizer).__name__
    if not isinstance(optimizer, Optimizer):
        raise InputError(f"the optimizer is a {name}, not a torch.optim.Optimizer")
    if isinstance(optimizer, torch.optim.LBFGS):
        raise InputError("LBFGS computes the loss again within an update, which has one gradient")
    if isinstance(optimizer, torch.optim.SparseAdam):
        raise InputError(
            "SparseAdam needs sparse gradients, and workers add dense ones; holdfast.Embedding "
            'with optimizer={"type": "adam"} has its rule'
        )
    if any(group.get("differentiable") for group in optimizer.param_groups):
        raise InputError(f"holdfast.fit does not have {name}'s option differentiable")
    if optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks:
        raise InputError("the optimizer has step hooks, which would not run in this process")
    for state in optimizer.state.values():
        if isinstance(state, Mapping) and (
            state.get("step", 0) > 0 or state.get("momentum_buffer") is not None
        ):
            raise InputError(
                "the optimizer has the state of earlier steps, which holdfast.fit would not use; "
                "give it a new optimizer"
            )


def _require_follows_steps(scheduler: Any, optimizers: list[Optimizer]) -> None:
    if not optimizers:
        raise InputError("there is a scheduler, but no optimizer")
    if isinstance(scheduler, lr_scheduler.ReduceLROnPlateau):
        raise InputError(
            "ReduceLROnPlateau follows scores, but a scheduler must follow the step alone"
        )
    if not isinstance(scheduler, lr_scheduler.LRScheduler):
        raise InputError(f"the scheduler is a {type(scheduler).__name__}, not an LRScheduler")
    if not any(scheduler.optimizer is optimizer for optimizer in optimizers):
        raise InputError("the scheduler belongs to another optimizer")


def _core_has_rule(optimizer: Optimizer) -> bool:
    others = set(optimizer.defaults) - {*_OPTIONS, *_WITHOUT_EFFECT}
    return type(optimizer) in _TYPES and not any(
        group.get(option) for group in optimizer.param_groups for option in others
    )


def _plain(value: Any) -> Any:
    if isinstance(value, _AS_THEY_ARE):
        return value
    if isinstance(value, _REALS) or (isinstance(value, torch.Tensor) and value.numel() == 1):
        number = float(value)
        return number if math.isfinite(number) else str(number)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return re.sub(r" at 0x[0-9a-f]+", "", repr(value))


def group_values(options: Mapping[str, Any]) -> list[float]:
    """The fields of GroupValues. An option that is not one number counts as 0."""
    values = dict(options)
    if isinstance(betas := options.get("betas"), list) and len(betas) == 2:
        values["momentum"], values["alpha"] = betas
    return [value if isinstance(value := values.get(name), float) else 0.0 for name in _NUMBERS]


class Optimizers:
    """All of a job's optimizers and schedulers. Their groups are numbered through."""

    def __init__(self, optimizer: Any, scheduler: Any) -> None:
        self.all: list[Optimizer] = _as_list(optimizer)
        self.schedulers: list[lr_scheduler.LRScheduler] = _as_list(scheduler)
        for each in self.all:
            _require_usable(each)
        for each_scheduler in self.schedulers:
            _require_follows_steps(each_scheduler, self.all)
        self._owners = [each for each in self.all for _ in each.param_groups]
        self.groups = [group for each in self.all for group in each.param_groups]
        # The core's state is as long as all weights, so it does all of the arithmetic or none.
        self.run_on_workers = not all(map(_core_has_rule, self.all))
        self.are_pytorchs = all(
            type(each).__module__.startswith("torch.optim") for each in self.all
        )
        self._names = [
            [name for name in group if name not in ("params", "param_names", *_WITHOUT_EFFECT)]
            if self.run_on_workers
            else [name for name in _OPTIONS if name in owner.defaults]
            for owner, group in zip(self._owners, self.groups, strict=True)
        ]

    def options(self) -> list[dict[str, Any]]:
        """By group, the options that decide the updates as they are now, as JSON."""
        return [
            {name: bool(group[name]) if name in _FLAGS else _plain(group[name]) for name in names}
            for group, names in zip(self.groups, self._names, strict=True)
        ]

    def torch_groups(self, first_options: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """The fields of each TorchGroup. There are none if the optimizers run on the workers."""
        if self.run_on_workers:
            return []
        return [
            {flag: options.get(flag, False) for flag in _FLAGS}
            | {
                "type": _TYPES[type(owner)],
                "has_momentum": options.get("momentum", 0) != 0,
                "initial_accumulator_value": options.get("initial_accumulator_value", 0.0),
            }
            | ({"decoupled_weight_decay": True} if type(owner) is torch.optim.AdamW else {})
            for owner, options in zip(self._owners, first_options, strict=True)
        ]


def names_of(objects: list[Any]) -> str | None:
    """Their classes, as in "Muon and AdamW"; None if there are none."""
    return " and ".join(type(each).__name__ for each in objects) or None
