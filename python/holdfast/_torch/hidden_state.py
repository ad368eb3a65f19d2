"""Finds state in the user's code that no checkpoint, and no other worker, would have."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from holdfast._torch.digests import exact_digest

# How far generators are looked for: Subset, dataset, Compose, list, transform, generator.
_DEEPEST = 6
# A longer list holds examples, not transforms.
_LONGEST = 64


def _generator_state(value: object) -> Any:
    """None unless it is a generator of random numbers."""
    if isinstance(value, torch.Generator | np.random.RandomState):
        return value.get_state()
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
        return value.getstate()
    return None


def generators_in(value: object, path: str, depth: int = 0) -> Iterator[tuple[str, str]]:
    """The path, and a digest of the state, of each generator among an object's attributes."""
    if (state := _generator_state(value)) is not None:
        yield path, exact_digest(state)
    elif depth < _DEEPEST and isinstance(value, list | tuple) and len(value) <= _LONGEST:
        for index, item in enumerate(value):
            yield from generators_in(item, f"{path}[{index}]", depth + 1)
    elif depth < _DEEPEST and not isinstance(value, type | type(random)):
        for name, item in getattr(value, "__dict__", {}).items():
            yield from generators_in(item, f"{path}.{name}", depth + 1)


def attributes_of(model: torch.nn.Module) -> dict[str, str]:
    """By path, a digest of all that the modules hold outside the state dict."""
    digests = {}
    for path, module in model.named_modules(prefix="model"):
        held = {**vars(module), "_parameters": None, "_buffers": None, "_modules": None}
        held |= {name: module._buffers.get(name) for name in module._non_persistent_buffers_set}
        for name, value in held.items():
            state = _generator_state(value)
            digests[f"{path}.{name}"] = exact_digest(value if state is None else state)
    return digests


def _marks_of(value: Any, path: str, depth: int = 0) -> Iterator[tuple[str, object]]:
    if isinstance(value, torch.nn.Parameter) or depth > _DEEPEST:
        return
    if isinstance(value, torch.Tensor):
        yield path, (value.data_ptr(), value._version)
    elif isinstance(value, int | float | str | None):
        yield path, repr(value)
    elif (state := _generator_state(value)) is not None:
        yield path, exact_digest(state)
    elif isinstance(value, torch.optim.Optimizer):
        held = vars(value) | {"state": {k: v for k, v in value.state.items() if isinstance(k, str)}}
        for name, item in held.items():
            yield from _marks_of(item, f"{path}.{name}", depth + 1)
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            # A dictionary by parameter is named by their identities.
            name = repr(key) if isinstance(key, str | int) else f"<{id(key):x}>"
            yield from _marks_of(item, f"{path}[{name}]", depth + 1)


def outside_state_of(optimizer: torch.optim.Optimizer) -> dict[str, object]:
    """By path, what changes with anything that it holds besides its parameters' state.

    It reads no tensor, and so is cheap enough for every step.
    """
    return dict(_marks_of(optimizer, "optimizer"))


class WriteWatch(TorchDispatchMode):
    """Notes the addresses of the storages that operations write to, even if no value changes."""

    # So that operators such as `torch.cond` run as they would without it.
    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.written: set[int] = set()

    def __torch_dispatch__(
        self,
        func: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        schema = getattr(func, "_schema", None)
        for index, formal in enumerate(schema.arguments if schema else ()):
            if formal.alias_info and formal.alias_info.is_write:
                given: Any = args[index] if index < len(args) else kwargs.get(formal.name)
                for tensor in given if isinstance(given, list | tuple) else [given]:
                    if type(tensor) in (torch.Tensor, torch.nn.Parameter) and not tensor.is_sparse:
                        self.written.add(tensor.untyped_storage().data_ptr())
        return func(*args, **kwargs)
