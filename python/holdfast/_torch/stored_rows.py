"""Saved weights and rows, as python/native/saved_module.cc and stored_rows.cc read them."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from holdfast._handle import Handle, array_at
from holdfast._native import StrPath, call, path_bytes
from holdfast._torch.dtypes import DTYPE_NAMES
from holdfast.errors import InputError


class StoredRows:
    """A table's rows outside `fit`. They never change, so copies of a module share them."""

    def __init__(
        self, handle: Handle, dim: int, reopen: Callable[[], StoredRows] | None = None
    ) -> None:
        self.dim = dim
        self._reopen = reopen
        # By process. A fork must neither use nor close its parent's connections to a bucket.
        self._handles = {os.getpid() if reopen else 0: handle}

    @staticmethod
    def copy_of(ids: torch.Tensor, vectors: torch.Tensor) -> StoredRows:
        """Raises InputError for an id that is there twice, or a row that is not finite."""
        ids = ids.to("cpu", torch.int64).contiguous()
        vectors = vectors.detach().to("cpu", torch.float32).contiguous()
        count, dim = vectors.shape
        address = call(
            "copy_rows", ids=ids.data_ptr(), vectors=vectors.data_ptr(), count=count, dim=dim
        )
        return StoredRows(Handle(address), dim)

    def __deepcopy__(self, memo: object) -> StoredRows:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickle may outlast the files.
        return _unpickle_rows, self.whole()

    @property
    def address(self) -> int:
        if self._reopen is None:
            return self._handles[0].address
        if os.getpid() not in self._handles:
            self._handles |= self._reopen()._handles
        return self._handles[os.getpid()].address

    def look_up(self, ids: torch.Tensor, padding: int | None, vectors: torch.Tensor) -> None:
        """Fills in `vectors`, which is contiguous."""
        ids = ids.contiguous()
        call(
            "look_up_stored_rows",
            rows=self.address,
            ids=ids.data_ptr(),
            count=ids.numel(),
            padding=padding,
            vectors=vectors.data_ptr(),
        )

    def parts(self) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """All ids with their vectors, a few MiB at a time. There is a part, even if it is empty."""
        for number in itertools.count():
            part = call("read_stored_rows", rows=self.address, part=number)
            if part is None:
                return
            with Handle(part["handle"]):
                ids = array_at(part["ids"], part["count"], np.int64).copy()
                vectors = array_at(part["vectors"], part["count"] * self.dim, np.float32).copy()
            yield torch.from_numpy(ids), torch.from_numpy(vectors.reshape(len(ids), self.dim))

    def whole(self) -> tuple[torch.Tensor, torch.Tensor]:
        ids, vectors = zip(*self.parts(), strict=True)
        return torch.cat(ids), torch.cat(vectors)


def _unpickle_rows(ids: torch.Tensor, vectors: torch.Tensor) -> StoredRows:
    return StoredRows.copy_of(ids, vectors)


class SavedModule:
    """What `fit` has saved of a model, in an export or a checkpoint. Raises InputError."""

    def __init__(self, model_dir: StrPath, weights: str) -> None:
        self._found = call("open_saved_module", model_dir=path_bytes(model_dir), weights=weights)
        self._handle = Handle(self._found["handle"])
        self._location = os.fsdecode(model_dir)
        # By name, what model.json says of each.
        self.tables: dict[str, dict[str, Any]] = self._found["tables"]

    def tensors(self) -> dict[str, torch.Tensor]:
        """The state dict without the tables. A checkpoint has its counts as floats."""
        whole = torch.empty(self._found["floats"], dtype=torch.float32, device="cpu")
        call("read_saved_tensors", module=self._handle.address, into=whole.data_ptr())
        dtypes = {name: dtype for dtype, name in DTYPE_NAMES.items()}
        tensors: dict[str, torch.Tensor] = {}
        for place in self._found["tensors"]:
            shape, rest = torch.Size(place["shape"]), whole[place["offset"] :]
            tensor = rest.view(dtypes[place["dtype"]])[: shape.numel()].view(shape)
            tensors |= dict.fromkeys(place["names"], tensor)
        return tensors

    def rows(self, table: str) -> StoredRows:
        if table not in self.tables:
            others = ", ".join(self.tables) or "none"
            raise InputError(f"{self._location} has no table called {table}; it has {others}")
        handle = Handle(call("open_saved_rows", module=self._handle.address, table=table))
        reopen = partial(_open_rows, self._location, self._found["weights"], table)
        return StoredRows(
            handle, self.tables[table]["dim"], reopen if "://" in self._location else None
        )


def _open_rows(location: str, weights: str, table: str) -> StoredRows:
    return SavedModule(location, weights).rows(table)
