"""A module's tensors, and their places in the core's flat vector."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from holdfast._torch.digests import bytes_of
from holdfast._torch.dtypes import DTYPE_NAMES
from holdfast._torch.embeddings import Embeddings
from holdfast.errors import InputError

# kTensorAlignment
_ALIGNMENT = 16
# The flat vector holds a count as a float, which is exact up to 2**24.
_LARGEST_COUNT = 1 << 23


@dataclass
class Entry:
    """One tensor of the state dict, under all of its names."""

    names: list[str]
    tensor: torch.Tensor
    # The optimizer's group that trains it.
    group: int | None = None
    # For a buffer: each module that has it, and under what name. `forward` may assign another.
    owners: list[tuple[torch.nn.Module, str]] = field(default_factory=list)
    # In floats, from the start of the flat vector.
    offset: int = 0

    @property
    def name(self) -> str:
        return self.names[0]

    def current(self) -> Any:
        return self.owners[0][0]._buffers[self.owners[0][1]] if self.owners else self.tensor

    def mark(self) -> tuple[int, int]:
        """Changes when the tensor is written to, or given other memory."""
        return self.tensor._version, self.tensor.data_ptr()

    def floats(self, is_frozen: bool) -> int:
        return -(-self.tensor.nbytes // 4) if is_frozen else self.tensor.numel()


def _require_storable(name: str, tensor: Any) -> None:
    if not isinstance(tensor, torch.Tensor):
        raise InputError(f"the model's state has {name}, which is no tensor and cannot be exported")
    if torch.nn.parameter.is_lazy(tensor):
        raise InputError(f"{name} is lazy and has no shape yet; call the model once before fit")
    if tensor.device.type != "cpu":
        raise InputError(f"{name} is on {tensor.device}, but holdfast.fit trains on the CPU")
    if tensor.layout != torch.strided or tensor.dtype not in DTYPE_NAMES:
        raise InputError(f"{name} is {tensor.layout} {tensor.dtype}, which cannot be exported")


def _entries_of(
    model: torch.nn.Module, optimizer: torch.optim.Optimizer | None, embeddings: Embeddings
) -> list[Entry]:
    own = {id(tensor) for tensor in (*model.parameters(), *model.buffers())}
    entries: dict[int, Entry] = {}
    for name, tensor in model.state_dict(keep_vars=True).items():
        if embeddings.rows.has(tensor):
            continue
        _require_storable(name, tensor)
        if optimizer is None and tensor.requires_grad and tensor.numel() > 0:
            raise InputError(f"fit needs an optimizer for {name}, unless that is frozen")
        if id(tensor) not in own:
            raise InputError(f"a state_dict hook makes {name}, which is no parameter or buffer")
        entries.setdefault(id(tensor), Entry([], tensor)).names.append(name)
    for module in model.modules():
        for name, tensor in module._buffers.items():
            if id(tensor) in entries:
                entries[id(tensor)].owners.append((module, name))
    for number, group in enumerate(optimizer.param_groups if optimizer else ()):
        for tensor in group["params"]:
            if embeddings.rows.has(tensor):
                continue
            if id(tensor) not in entries:
                raise InputError(
                    f"the optimizer's group {number} has a tensor of shape {list(tensor.shape)} "
                    "that is not in the model's state_dict; all that is trained must be"
                )
            entry = entries[id(tensor)]
            if entry.group is not None:
                raise InputError(f"the optimizer has {entry.name} twice")
            if tensor.requires_grad and tensor.numel() > 0:
                entry.group = number
    return list(entries.values())


def _require_trainable(trained: list[Entry], has_optimizer: bool, has_tables: bool) -> None:
    if has_optimizer and not trained:
        advice = "; leave it out, since each holdfast.Embedding has its own" * has_tables
        raise InputError(f"the optimizer has no parameter that requires a gradient{advice}")
    if not has_optimizer and not has_tables:
        raise InputError("the model has no parameter and no holdfast.Embedding to train")
    by_address: dict[int, Entry] = {}
    for entry in trained:
        if entry.tensor.dtype != torch.float32:
            raise InputError(
                f"{entry.name} is {entry.tensor.dtype}, but trained weights are float32; call "
                'model.float(), and for bf16 arithmetic set train.precision to "bf16"'
            )
        if not entry.tensor.isfinite().all():
            raise InputError(f"{entry.name} is not finite before the first step")
        other = by_address.setdefault(entry.tensor.data_ptr(), entry)
        if other is not entry:
            raise InputError(
                f"{other.name} and {entry.name} share memory, but are two parameters; tie them by "
                "assigning the Parameter itself"
            )


def _may_change(entry: Entry) -> bool:
    """Whether it is a buffer whose changes can be averaged."""
    tensor = entry.tensor
    if not entry.owners or entry.group is not None or tensor.numel() == 0:
        return False
        # An expanded tensor cannot be written to.
    if any(
        stride == 0 and size > 1 for stride, size in zip(tensor.stride(), tensor.shape, strict=True)
    ):
        return False
    if tensor.dtype == torch.int64:
        return bool(tensor.abs().max() < _LARGEST_COUNT)
    return tensor.dtype == torch.float32 and bool(tensor.isfinite().all())


def _floats_at(address: int, count: int) -> torch.Tensor:
    return torch.frombuffer((ctypes.c_float * count).from_address(address), dtype=torch.float32)


class Tensors:
    """Moves a module's tensors to and from the core's memory, which is given by its address.

    The flat vector has the trained parameters and then the buffers that may change. The frozen
    tensors, which are all the others, come after it. The module computes with its own copy, so
    nothing that the user's code writes can reach another process.
    """

    def __init__(
        self,
        model: torch.nn.Module,
        optimizer: torch.optim.Optimizer | None,
        embeddings: Embeddings,
    ) -> None:
        entries = _entries_of(model, optimizer, embeddings)
        self.trained = [entry for entry in entries if entry.group is not None]
        _require_trainable(self.trained, optimizer is not None, embeddings.has_trained())
        self.buffers = [entry for entry in entries if _may_change(entry)]
        self._flat = self.trained + self.buffers
        in_flat = set(map(id, self._flat))
        self.frozen = [entry for entry in entries if id(entry) not in in_flat]
        # The flat vector is never empty, even if the model has only tables.
        self.size = max(self._place(self._flat, 0, is_frozen=False), _ALIGNMENT)
        self.whole_size = self._place(self.frozen, self.size, is_frozen=True)
        ends = [entry.offset + entry.tensor.numel() for entry in self._flat]
        gaps = [np.arange(end, end + -end % _ALIGNMENT) for end in ends]
        self._gaps = torch.from_numpy(np.concatenate(gaps or [np.arange(self.size)]))
        # The buffers as of the version, which every slice starts from.
        self._committed: list[torch.Tensor] = []
        self._marks: list[tuple[int, int]] = []
        # The core reuses a few buffers.
        self._views = functools.lru_cache(maxsize=16)(self._make_views)

    def describe(self) -> dict[str, Any]:
        """The fields of a ParameterLayout."""

        def fields(entries: list[Entry], is_statistic: bool = False) -> Iterator[dict[str, Any]]:
            for entry in entries:
                yield {
                    "name": entry.name,
                    "aliases": entry.names[1:],
                    "shape": list(entry.tensor.shape),
                    "dtype": DTYPE_NAMES[entry.tensor.dtype],
                    "offset": entry.offset,
                    "group": entry.group,
                    "is_statistic": is_statistic,
                }

        return {
            "tensors": [*fields(self.trained), *fields(self.buffers, is_statistic=True)],
            "size": self.size,
            "frozen": list(fields(self.frozen)),
            "frozen_size": self.whole_size - self.size,
        }

    def take_over(self) -> None:
        """Readies the tensors of a fork of the user's process for training."""
        for entry in self._flat + self.frozen:
            if entry.tensor.is_shared():  # type: ignore[no-untyped-call]
                entry.tensor.data = entry.tensor.data.clone()
        for entry in self.frozen:
            entry.tensor.requires_grad_(False)

    @torch.no_grad()
    def write_whole(self, address: int) -> None:
        for entry, view in zip(self._flat, self._views(address)[1], strict=True):
            view.copy_(entry.tensor)
        for entry, view in self._frozen_views(address + 4 * self.size):
            view.copy_(entry.tensor)

    def load_whole(self, address: int) -> None:
        self.load_frozen(address + 4 * self.size)
        self.load(address)
        self.restore_buffers()

    @torch.no_grad()
    def load_frozen(self, address: int) -> None:
        for entry, view in self._frozen_views(address):
            # Pages that are not written stay shared among the workers.
            if not torch.equal(bytes_of(entry.tensor), bytes_of(view)):
                entry.tensor.copy_(view)

    @torch.no_grad()
    def load(self, address: int) -> None:
        """Takes a version's flat vector."""
        views = self._views(address)[1]
        count = len(self.trained)
        for entry, view in zip(self.trained, views, strict=False):
            entry.tensor.copy_(view)
        self._committed = [view.clone() for view in views[count:]]
        self._marks = [entry.mark() for entry in self.trained + self.frozen]

    @torch.no_grad()
    def restore_buffers(self) -> None:
        for entry, committed in zip(self.buffers, self._committed, strict=True):
            if entry.tensor.requires_grad:
                entry.tensor.detach_()
            entry.tensor.copy_(committed)
            for module, name in entry.owners:
                module._buffers[name] = entry.tensor

    def require_unwritten(self) -> None:
        """Raises if the user's code has changed what only the optimizer may, since `load`."""
        for entry, mark in zip(self.trained + self.frozen, self._marks, strict=True):
            if entry.mark() != mark or entry.current() is not entry.tensor:
                raise self.changed_by_step(entry)

    def require_same(self, address: int) -> None:
        """Slower, and also finds writes through `.data` to what `load` took from `address`."""
        for entry, view in zip(self.trained, self._views(address)[1], strict=False):
            if not torch.equal(entry.tensor.detach().view(torch.int32), view.view(torch.int32)):
                raise self.changed_by_step(entry)

    @staticmethod
    def changed_by_step(entry: Entry) -> InputError:
        if entry.owners:
            return InputError(
                f"step changes the buffer {entry.name}, but only changes of finite float32 "
                "buffers and of int64 counts can be combined among slices"
            )
        return InputError(
            f"step changes the parameter {entry.name} in place, as a clamp or a max_norm does, "
            "but only the optimizer may"
        )

    @torch.no_grad()
    def take_gradient(self, address: int, weight: float) -> list[int]:
        """Writes `weight` times the gradients and the buffers' fall, and clears the gradients.

        Returns the indices of the tensors that had none.
        """
        whole, views = self._views(address)
        whole.index_fill_(0, self._gaps, 0)
        unused = []
        for index, (entry, view) in enumerate(zip(self.trained, views, strict=False)):
            gradient, entry.tensor.grad = entry.tensor.grad, None
            if gradient is None:
                unused.append(index)
                view.zero_()
            else:
                torch.mul(gradient.to_dense() if gradient.is_sparse else gradient, weight, out=view)
        changes = views[len(self.trained) :]
        for entry, committed, view in zip(self.buffers, self._committed, changes, strict=True):
            current = entry.current()
            if current is None or current.shape != committed.shape:
                raise InputError(f"step changes the shape of the buffer {entry.name}")
            torch.sub(committed, current, out=view).mul_(weight)
        return unused

    def drop_gradient(self) -> None:
        for entry in self.trained:
            entry.tensor.grad = None

    def zero(self, address: int) -> None:
        self._views(address)[0].zero_()

    @staticmethod
    def _place(entries: list[Entry], offset: int, is_frozen: bool) -> int:
        for entry in entries:
            entry.offset = offset
            offset += entry.floats(is_frozen)
            offset += -offset % _ALIGNMENT
        return offset

    def _make_views(self, address: int) -> tuple[torch.Tensor, list[torch.Tensor]]:
        whole = _floats_at(address, self.size)
        return whole, [
            whole.narrow(0, entry.offset, entry.tensor.numel()).view(entry.tensor.shape)
            for entry in self._flat
        ]

    def _frozen_views(self, address: int) -> Iterator[tuple[Entry, torch.Tensor]]:
        for entry in self.frozen:
            if entry.tensor.numel() > 0:
                floats = _floats_at(address + 4 * (entry.offset - self.size), entry.floats(True))
                own = floats.view(torch.uint8)[: entry.tensor.nbytes]
                yield entry, own.view(entry.tensor.dtype).view(entry.tensor.shape)
