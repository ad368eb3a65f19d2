"""Where a process computes. All that `fit` asks of torch.cuda is here."""

from __future__ import annotations

import copy
import ctypes
import dataclasses
import os
from collections import UserDict
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from holdfast._torch import seeds


def host_floats_at(address: int, count: int) -> Tensor:
    return torch.frombuffer((ctypes.c_float * count).from_address(address), dtype=torch.float32)


def copy_all(targets: Sequence[Tensor], sources: Sequence[Tensor]) -> None:
    """On a GPU the pairs of equal strides take one launch, if each side has one dtype."""
    lists: dict[bool, tuple[list[Tensor], list[Tensor]]] = {}
    for target, source in zip(targets, sources, strict=True):
        pairs = lists.setdefault(target.stride() == source.stride(), ([], []))
        pairs[0].append(target)
        pairs[1].append(source)
    for pairs in lists.values():
        torch._foreach_copy_(*pairs)


class Device:
    """The CPU."""

    place = torch.device("cpu")

    def floats_at(self, address: int, count: int) -> Tensor:
        """A view of the device's memory, which its owner must keep."""
        return host_floats_at(address, count)

    def set_up_process(self, repeatable: bool) -> None:
        if repeatable:
            torch.use_deterministic_algorithms(True, warn_only=True)
            torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]

    def set_up_thread(self) -> None:
        pass

    def seed(self, key: int) -> None:
        seeds.seed(key)

    def take(self, batch: Any) -> Any:
        """The batch, with its tensors on the device."""
        return batch

    def read_later(self, number: Tensor) -> Callable[[], float]:
        """The function waits for `number`, and for no work that is ordered after this call."""
        return number.item

    def write_scaled(
        self, run: Tensor, parts: Sequence[Tensor], sources: Sequence[Tensor], factor: float
    ) -> None:
        """Writes `factor` times `sources` to `parts`, outside of which `run` holds only zeros."""
        for part, source in zip(parts, sources, strict=True):
            torch.mul(source, factor, out=part)

    def has_failed(self, error: BaseException) -> bool:
        """Whether the error leaves this process unable to use the device."""
        return False


def _place_of(ordinal: int) -> torch.device:
    return torch.device("cuda", ordinal)


class Gpu(Device):
    """CUDA starts in `set_up_thread`, and no fork can use it after that.

    Given the core's `stream`, all work goes there, and so is in order with the core's own.
    """

    def __init__(self, ordinal: int, stream: int | None = None) -> None:
        self.place = _place_of(ordinal)
        self._ordinal = ordinal
        self._stream = stream

    def floats_at(self, address: int, count: int) -> Tensor:
        interface = {"shape": (count,), "typestr": "<f4", "data": (address, False), "version": 2}
        return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface))

    def set_up_process(self, repeatable: bool) -> None:
        if repeatable:
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            torch.backends.cudnn.benchmark = False
            # With `warn_only`, attention would keep a backward pass that does not repeat.
            torch.use_deterministic_algorithms(True)

    def set_up_thread(self) -> None:
        torch.cuda.set_device(self._ordinal)
        # A checkpointed block is computed again in the backward pass, and needs this thread's rows.
        torch.autograd.set_multithreading_enabled(False)
        if self._stream is not None:
            stream = torch.cuda.ExternalStream(self._stream, self.place)  # type: ignore[no-untyped-call]
            torch.cuda.set_stream(stream)

    def seed(self, key: int) -> None:
        super().seed(key)
        torch.cuda.default_generators[self._ordinal].manual_seed(key)

    def take(self, batch: Any) -> Any:
        if isinstance(batch, Tensor):
            pinned = batch
            # A copy from pageable memory would wait for the last step's update.
            if batch.layout == torch.strided and not batch.is_nested:
                pinned = torch.empty_like(batch, pin_memory=True).copy_(batch)
            on_gpu = pinned.to(self.place, non_blocking=True)
            # `Records` mark their padded tensors.
            vars(on_gpu).update(vars(batch))
            return on_gpu
        if isinstance(batch, dict | UserDict):
            moved: Any = copy.copy(batch)
            for key, value in batch.items():
                moved[key] = self.take(value)
            return moved
        # A PackedSequence, say, knows which of its tensors must stay on the CPU.
        if callable(getattr(batch, "to", None)):
            moved = copy.copy(batch)
            returned = moved.to(self.place)
            return moved if returned is None else returned
        if isinstance(batch, list | tuple):
            return getattr(type(batch), "_make", type(batch))(map(self.take, batch))
        if dataclasses.is_dataclass(batch) and not isinstance(batch, type):
            # `dataclasses.replace` would run `__post_init__` again.
            moved = copy.copy(batch)
            for field in dataclasses.fields(batch):
                object.__setattr__(moved, field.name, self.take(getattr(batch, field.name, None)))
            return moved
        return batch

    def read_later(self, number: Tensor) -> Callable[[], float]:
        on_host = number.to("cpu", non_blocking=True)
        arrival = torch.cuda.Event()  # type: ignore[no-untyped-call]
        arrival.record()

        def read() -> float:
            arrival.synchronize()
            return on_host.item()

        return read

    def write_scaled(
        self, run: Tensor, parts: Sequence[Tensor], sources: Sequence[Tensor], factor: float
    ) -> None:
        copy_all(parts, sources)
        run.mul_(factor)

    def has_failed(self, error: BaseException) -> bool:
        return isinstance(error, torch.AcceleratorError)
