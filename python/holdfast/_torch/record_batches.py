"""Turns data/batch.h's columns into the tensors that `step` gets."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from holdfast._handle import array_at
from holdfast.errors import InputError
from holdfast.records import Keys, shapes_of

Array = NDArray[Any]


class BatchMaker:
    def __init__(self, features: Mapping[str, Keys], id_lists: set[str]) -> None:
        # In the order of the library's columns.
        self._types = {name: features[name]["type"] for name in sorted(features, key=str.encode)}
        self._shapes = shapes_of(features, id_lists)

    def make(self, examples: int, columns: list[Keys]) -> dict[str, Any]:
        """Copies the columns of `holdfast_read_records`."""
        batch: dict[str, Any] = {}
        for (name, kind), column in zip(self._types.items(), columns, strict=True):
            if kind == "passthrough":
                batch[name] = column["cells"]
                continue
            for suffix, array in self._arrays(name, examples, column):
                # PyTorch's own allocation, whose alignment is the same in every process.
                tensor = torch.empty(array.shape, dtype=getattr(torch, array.dtype.name))
                tensor.numpy()[...] = array
                batch[name + suffix] = tensor
            if kind == "id" and -1 in self._shapes[name]:
                # For EmbeddingBag, which refuses to pool padding.
                batch[name].is_padded = True
        return batch

    def _arrays(self, name: str, examples: int, column: Keys) -> Iterator[tuple[str, Array]]:
        kind, shape = self._types[name], self._shapes[name]
        numbers = _view(column["numbers"], np.float32)
        lengths = _view(column["lengths"], np.uint32).astype(np.int64)
        if kind == "class":
            yield "", _view(column["classes"], np.int32).astype(np.int64)
        elif kind == "image":
            channels, height, width = shape
            yield "", numbers.reshape(examples, height, width, channels).transpose(0, 3, 1, 2)
        elif kind == "id":
            ids = _view(column["ids"], np.int64)
            yield from _ids(name, (examples, *shape), ids, numbers, lengths)
        elif -1 in shape:
            steps = numbers.reshape(len(numbers) // math.prod(shape[1:]), *shape[1:])
            yield "", _padded(steps, lengths)
            yield "_lengths", lengths
        else:
            yield "", numbers.reshape(examples, *shape)


def _view(extent: list[int], dtype: type) -> Array:
    address, size = extent
    return array_at(address, size, dtype)


def _ids(
    name: str, shape: tuple[int, ...], ids: Array, weights: Array, lengths: Array
) -> Iterator[tuple[str, Array]]:
    if shape[-1] == -1:
        yield "", _padded(ids, lengths).reshape(shape)
        yield "_lengths", lengths.reshape(shape[:-1])
        weights = weights if len(weights) > 0 else np.ones(len(ids), np.float32)
        yield "_weights", _padded(weights, lengths).reshape(shape)
    elif lengths.max() > 1 or len(weights) > 0:
        found = f"{lengths.max()} ids" if lengths.max() > 1 else "a weight"
        raise InputError(f'features.{name} has {found} in one example; give it "shape": [-1]')
    else:
        yield "", _padded(ids, lengths).reshape(shape)


def _padded(items: Array, lengths: Array) -> Array:
    """A row for each length, filled up with zeros to the longest, or to 1."""
    longest = int(lengths.max(initial=1))
    padded = np.zeros((len(lengths), longest, *items.shape[1:]), items.dtype)
    padded[np.arange(longest) < lengths[:, None]] = items
    return padded
