"""A module's tensors, and their places in the core's flat vector."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from holdfast._torch.devices import Device, copy_all, host_floats_at
from holdfast._torch.digests import bytes_of
from holdfast._torch.dtypes import DTYPE_NAMES
from holdfast._torch.embeddings import Embeddings
from holdfast._torch.entries import Entry, entries_of, may_change, require_trainable
from holdfast.errors import InputError

# kTensorAlignment
ALIGNMENT = 16


class Tensors:
    """Moves a module's tensors to and from the core's memory, which is given by its address.

    The flat vector has the trained parameters and then the buffers that may change. The frozen
    tensors, which are all the others, come after it. The module computes with its own copy, so
    nothing that the user's code writes can reach another process.

    A flat vector alone is in the device's memory. The whole of the weights, and the frozen tensors,
    are in the host's.
    """

    def __init__(
        self,
        model: torch.nn.Module,
        groups: list[dict[str, Any]],
        embeddings: Embeddings,
    ) -> None:
        self.device = Device()
        self._model = model
        entries = entries_of(model, groups, embeddings)
        self.trained = [entry for entry in entries if entry.group is not None]
        require_trainable(self.trained, bool(groups), embeddings.has_trained())
        self.buffers = [entry for entry in entries if may_change(entry)]
        self._flat = self.trained + self.buffers
        in_flat = set(map(id, self._flat))
        self.frozen = [entry for entry in entries if id(entry) not in in_flat]
        # The flat vector is never empty, even if the model has only tables.
        self.size = max(self._place(self._flat, 0, is_frozen=False), ALIGNMENT)
        self.whole_size = self._place(self.frozen, self.size, is_frozen=True)
        ends = [entry.offset + entry.tensor.numel() for entry in self._flat]
        gaps = [np.arange(end, end + -end % ALIGNMENT) for end in ends]
        self._gaps = torch.from_numpy(np.concatenate(gaps or [np.arange(self.size)]))
        self.buffers_offset = self.buffers[0].offset if self.buffers else self.size
        # The flat vector from there on, as of the version. Every slice starts from these buffers.
        self._committed = torch.empty(0)
        self._committed_views: list[torch.Tensor] = []
        self._marks: list[tuple[int, int]] = []
        # The core reuses a few buffers.
        self._views = functools.lru_cache(maxsize=16)(self._make_views)

    def describe(self, has_torch_groups: bool) -> dict[str, Any]:
        """The fields of a ParameterLayout."""

        def fields(entries: list[Entry], is_statistic: bool = False) -> Iterator[dict[str, Any]]:
            for entry in entries:
                yield {
                    "name": entry.name,
                    "aliases": entry.names[1:],
                    "shape": list(entry.tensor.shape),
                    "dtype": DTYPE_NAMES[entry.tensor.dtype],
                    "offset": entry.offset,
                    "group": entry.group if has_torch_groups else None,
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

    def move_to(self, device: Device) -> None:
        self.device = device
        # `Module.to` would replace the buffers, and so untie them.
        for entry in self._flat + self.frozen:
            entry.tensor.data = entry.tensor.data.to(device.place)
        self._model.to(device.place)
        for module in self._model.modules():
            # That has been done now, and a `forward` that does it again would move the weights.
            if isinstance(module, torch.nn.RNNBase):
                module.flatten_parameters = lambda: None  # type: ignore[method-assign]
        self._gaps = self._gaps.to(device.place)
        self._committed = torch.empty(0)
        self._views.cache_clear()

    @torch.no_grad()
    def write_whole(self, address: int) -> None:
        views = self._split(host_floats_at(address, self.size), self._flat)
        copy_all(views, [entry.tensor for entry in self._flat])
        for entry, view in self._frozen_views(address + 4 * self.size):
            view.copy_(entry.tensor)

    def load_whole(self, address: int) -> None:
        self.load_frozen(address + 4 * self.size)
        whole = host_floats_at(address, self.size)
        self._load(whole, self._split(whole, self.trained))
        self.restore_buffers()

    @torch.no_grad()
    def load_frozen(self, address: int) -> None:
        for entry, view in self._frozen_views(address):
            # Pages that are not written stay shared among the workers.
            if not entry.tensor.is_cpu or not torch.equal(bytes_of(entry.tensor), bytes_of(view)):
                entry.tensor.copy_(view)

    def load(self, address: int) -> None:
        """Takes a version's flat vector."""
        self._load(self.whole_at(address), self.trained_at(address))

    @torch.no_grad()
    def _load(self, whole: torch.Tensor, trained: list[torch.Tensor]) -> None:
        copy_all([entry.tensor for entry in self.trained], trained)
        buffers = whole[self.buffers_offset :]
        if len(self._committed) != len(buffers):
            self._committed = torch.empty_like(buffers, device=self.device.place)
            self._committed_views = self._split(self._committed, self.buffers, self.buffers_offset)
        self._committed.copy_(buffers)
        self._marks = [entry.mark() for entry in self.trained + self.frozen]

    @torch.no_grad()
    def restore_buffers(self) -> None:
        for entry in self.buffers:
            if entry.tensor.requires_grad:
                entry.tensor.detach_()
            for module, name in entry.owners:
                module._buffers[name] = entry.tensor
        self._copy_buffers([entry.tensor for entry in self.buffers], self._committed_views)

    @torch.no_grad()
    def write_fall_of_buffers(self, address: int, weight: float) -> None:
        """Writes `weight` times what the buffers have lost since `restore_buffers`."""
        if not self.buffers:
            return
        current = [entry.current() for entry in self.buffers]
        for entry, tensor in zip(self.buffers, current, strict=True):
            if tensor is None or tensor.shape != entry.tensor.shape:
                raise InputError(f"step changes the shape of the buffer {entry.name}")
        whole, views = self._views(address)
        self._copy_buffers(views[len(self.trained) :], current)
        fall = whole[self.buffers_offset :]
        torch.sub(self._committed, fall, out=fall).mul_(weight)

    def _copy_buffers(self, targets: list[torch.Tensor], sources: list[torch.Tensor]) -> None:
        for dtype in (torch.float32, torch.int64):
            indices = [i for i, entry in enumerate(self.buffers) if entry.tensor.dtype == dtype]
            copy_all([targets[i] for i in indices], [sources[i] for i in indices])

    def whole_at(self, address: int) -> torch.Tensor:
        return self._views(address)[0]

    def trained_at(self, address: int) -> list[torch.Tensor]:
        """A view for each trained tensor."""
        return self._views(address)[1][: len(self.trained)]

    def zero_gaps(self, address: int) -> None:
        self.whole_at(address).index_fill_(0, self._gaps, 0)

    def require_unwritten(self) -> None:
        """Raises if the user's code has changed what only the optimizer may, since `load`."""
        for entry, mark in zip(self.trained + self.frozen, self._marks, strict=True):
            if entry.mark() != mark or entry.current() is not entry.tensor:
                raise self.changed_by_step(entry)

    def require_same(self, address: int) -> None:
        """Slower, and also finds writes through `.data` to what `load` took from `address`."""
        differences = [
            entry.tensor.detach().view(torch.int32).ne(view.view(torch.int32)).any()
            for entry, view in zip(self.trained, self.trained_at(address), strict=True)
        ]
        # A GPU is waited for once.
        changed = torch.stack(differences).tolist() if differences else []
        if any(changed):
            raise self.changed_by_step(self.trained[changed.index(True)])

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

    @staticmethod
    def _place(entries: list[Entry], offset: int, is_frozen: bool) -> int:
        for entry in entries:
            entry.offset = offset
            offset += entry.floats(is_frozen)
            offset += -offset % ALIGNMENT
        return offset

    def _make_views(self, address: int) -> tuple[torch.Tensor, list[torch.Tensor]]:
        whole = self.device.floats_at(address, self.size)
        return whole, self._split(whole, self._flat)

    @staticmethod
    def _split(floats: torch.Tensor, entries: list[Entry], start: int = 0) -> list[torch.Tensor]:
        """`floats` are the flat vector from `start` on."""
        return [
            floats.narrow(0, entry.offset - start, entry.tensor.numel()).view(entry.tensor.shape)
            for entry in entries
        ]

    def _frozen_views(self, address: int) -> Iterator[tuple[Entry, torch.Tensor]]:
        for entry in self.frozen:
            if entry.tensor.numel() > 0:
                floats = host_floats_at(
                    address + 4 * (entry.offset - self.size), entry.floats(True)
                )
                own = floats.view(torch.uint8)[: entry.tensor.nbytes]
                yield entry, own.view(entry.tensor.dtype).view(entry.tensor.shape)
