"""Finds where in its batch a call's ids lie, to find the same call's ids in later batches."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

# A longer list holds examples, not columns.
_MOST_COLUMNS = 1024

Path = tuple[Any, ...]


class _Columns(NamedTuple):
    """A view of the same part of each example, such as `ids[:, 3]`."""

    example_shape: torch.Size
    shape: torch.Size
    strides: tuple[int, ...]
    offset: int


class BatchIds(NamedTuple):
    """A tensor of a batch, or some of its columns."""

    path: Path
    columns: _Columns | None

    def of(self, batch: Any) -> torch.Tensor | None:
        """Contiguous ids; None if this batch is of another form."""
        for key in self.path:
            if key not in _keys_of(batch):
                return None
            batch = batch[key]
        if not _holds_ids(batch):
            return None
        whole: torch.Tensor = batch
        if self.columns is None:
            return whole
        example_shape, shape, strides, offset = self.columns
        if whole.shape[1:] != example_shape:
            return None
        start = whole.storage_offset() + offset
        return whole.as_strided((len(whole), *shape), strides, start).contiguous()


def _keys_of(value: Any) -> Any:
    if type(value) is dict:
        return value
    return range(min(len(value), _MOST_COLUMNS)) if isinstance(value, list | tuple) else ()


def _holds_ids(value: Any) -> bool:
    is_plain = type(value) is torch.Tensor and value.layout == torch.strided and not value.is_nested
    return is_plain and value.dtype == torch.int64 and value.dim() > 0 and value.is_contiguous()


def _id_tensors(batch: Any, path: Path = ()) -> Iterator[tuple[Path, torch.Tensor]]:
    if _holds_ids(batch):
        yield path, batch
    for key in _keys_of(batch):
        yield from _id_tensors(batch[key], (*path, key))


def locate(ids: torch.Tensor, batch: Any) -> BatchIds | None:
    """None if the model has computed the ids."""
    if ids.numel() == 0:
        return None
    for path, whole in _id_tensors(batch):
        if whole.untyped_storage().data_ptr() != ids.untyped_storage().data_ptr():
            continue
        offset = int(ids.storage_offset() - whole.storage_offset())
        if offset == 0 and ids.is_contiguous() and ids.numel() == whole.numel():
            return BatchIds(path, None)
        if ids.shape[:1] != whole.shape[:1] or ids.stride(0) != whole.shape[1:].numel():
            continue
        axes = zip(ids.shape[1:], ids.stride()[1:], strict=True)
        last = offset + sum((size - 1) * stride for size, stride in axes)
        if offset >= 0 and last < ids.stride(0):
            return BatchIds(path, _Columns(whole.shape[1:], ids.shape[1:], ids.stride(), offset))
    return None
