"""The state of an optimizer that runs on the workers, and its place in the core's memory."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from holdfast._torch.devices import Device
from holdfast._torch.tensors import ALIGNMENT
from holdfast.errors import InputError

_NUMBER_DTYPES = {bool: torch.bool, int: torch.int64, float: torch.float64}


class _Leaf(NamedTuple):
    """A tensor or a number in a parameter's state, as it must stay from step to step."""

    dtype: torch.dtype
    shape: tuple[int, ...]
    is_number: bool
    # PyTorch keeps counts on the CPU, so that a step need not wait for a GPU.
    is_on_host: bool

    def floats(self) -> int:
        floats = -(-torch.Size(self.shape).numel() * self.dtype.itemsize // 4)
        return floats + -floats % ALIGNMENT

    def view_of(self, floats: Tensor) -> Tensor:
        return floats.view(self.dtype)[: torch.Size(self.shape).numel()].view(self.shape)


def _form_of(value: Any, place: torch.device, leaves: list[Any]) -> Any:
    """`value` with a _Leaf for each tensor and number, which go to `leaves` in their order."""
    if isinstance(value, Tensor) and value.layout == torch.strided:
        leaves.append(value)
        return _Leaf(value.dtype, tuple(value.shape), False, value.device != place)
    if type(value) in _NUMBER_DTYPES:
        leaves.append(value)
        return _Leaf(_NUMBER_DTYPES[type(value)], (), True, True)
    if isinstance(value, dict):
        return {key: _form_of(value[key], place, leaves) for key in sorted(value, key=str)}
    if type(value) in (list, tuple):
        return type(value)(_form_of(item, place, leaves) for item in value)
    if isinstance(value, str | None):
        return value
    raise InputError(
        f"the optimizer's state has a {type(value).__name__}, but only dense tensors and numbers "
        "can be saved, and handed to another worker"
    )


def _leaves_of(form: Any) -> Iterator[_Leaf]:
    if isinstance(form, _Leaf):
        yield form
    elif isinstance(form, dict | list | tuple):
        for item in form.values() if isinstance(form, dict) else form:
            yield from _leaves_of(item)


def _filled(form: Any, views: Iterator[Tensor]) -> Any:
    if isinstance(form, _Leaf):
        # A tensor of its own, since an optimizer may give it other memory through `.data`.
        return next(views).item() if form.is_number else next(views).detach()
    if isinstance(form, dict):
        return {key: _filled(item, views) for key, item in form.items()}
    if isinstance(form, list | tuple):
        return type(form)(_filled(item, views) for item in form)
    return form


def _lies_in(tensor: Tensor, vector: Tensor) -> bool:
    return 0 <= tensor.data_ptr() - vector.data_ptr() < vector.nbytes


class OptimizerState:
    """Lays the parameters' states end to end in one flat vector on a device, given by its address.

    Tensors are views of that vector. Numbers, and tensors that PyTorch keeps on the CPU, have a
    copy on the host, which is read and written as one.
    """

    def __init__(self, examples: Sequence[Any], names: Sequence[str], device: Device) -> None:
        """`examples` has each parameter's state after a step."""
        self._names = names
        self._device = device
        # Each begins with a flag, which is false until the parameter has any state.
        self._forms = [_form_of((True, example), device.place, []) for example in examples]
        # By parameter, each leaf with its offset in the flat vector or in the host's copy.
        self._leaves: list[list[tuple[_Leaf, int]]] = []
        # By parameter, in floats.
        self.ends: list[int] = []
        self.size = 0
        on_host: list[int] = []
        for form in self._forms:
            self._leaves.append([])
            for leaf in _leaves_of(form):
                self._leaves[-1].append((leaf, len(on_host) if leaf.is_on_host else self.size))
                if leaf.is_on_host:
                    on_host += range(self.size, self.size + leaf.floats())
                self.size += leaf.floats()
            self.ends.append(self.size)
        self._numbers = torch.zeros(len(on_host), dtype=torch.int32)
        self._places_of_numbers = torch.tensor(on_host, dtype=torch.int64).to(device.place)
        # The core has two buffers, and a trial a few more.
        self._views = functools.lru_cache(maxsize=4)(self._make_views)

    def read_numbers(self, address: int) -> None:
        """Waits for the device."""
        self._numbers.copy_(self._views(address)[0][self._places_of_numbers])

    def lend(self, address: int) -> list[Any]:
        """Each parameter's state as its optimizer has it, or None if it has none yet."""
        return [
            _filled(form, iter(views))[1] if views[0].item() else None
            for form, views in zip(self._forms, self._views(address)[1], strict=True)
        ]

    def take_back(self, address: int, states: Mapping[int, Any]) -> None:
        """Keeps what a step has made of the states of the parameters with these indices."""
        whole, views = self._views(address)
        writes = []
        for index, state in states.items():
            leaves: list[Any] = []
            if _form_of((True, state), self._device.place, leaves) != self._forms[index]:
                raise InputError(
                    f"the optimizer's state for {self._names[index]} has other keys, types or "
                    "shapes than after a first step, but its place in a checkpoint is fixed"
                )
            for view, leaf in zip(views[index], leaves, strict=True):
                if not isinstance(leaf, Tensor):
                    view.fill_(leaf)
                elif (leaf.data_ptr(), leaf.stride()) != (view.data_ptr(), view.stride()):
                    # It may have moved here from a place that is about to be written.
                    is_lent = _lies_in(leaf, whole) or _lies_in(leaf, self._numbers)
                    writes.append((view, leaf.clone() if is_lent else leaf))
        for view, leaf in writes:
            view.copy_(leaf)
        whole.index_copy_(0, self._places_of_numbers, self._device.take(self._numbers))

    def _make_views(self, address: int) -> tuple[Tensor, list[list[Tensor]]]:
        whole = self._device.floats_at(address, self.size)
        return whole.view(torch.int32), [
            [
                leaf.view_of((self._numbers if leaf.is_on_host else whole)[at : at + leaf.floats()])
                for leaf, at in leaves
            ]
            for leaves in self._leaves
        ]
