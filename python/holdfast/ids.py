"""Hashes values to ids, as an `id` feature does."""

from __future__ import annotations

import numbers
import sys
from collections import defaultdict
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from holdfast._native import call
from holdfast.errors import InputError

_NUMBERS = ("int64", "float32", "float64")


def hash_ids(values: Any, space: str, *, exact_spelling: bool = False) -> torch.Tensor:
    """The int64 ids that `Records` and job files give these values, in their shape.

    Args:
        values: a text, bytes or a number; or nested lists, an array, a tensor or a column of them.
            One that is missing or blank gives 0.
        space: equal values in one space are one id. An `id` feature's is the name of its column,
            unless it sets `space`.
        exact_spelling: as the feature's key of that name.
    """
    if not isinstance(space, str) or not space:
        raise InputError(f"holdfast.hash_ids: space must be a name, not {space!r}")
    options = {"space": space, "exact_spelling": bool(exact_spelling)}
    dtype = getattr(values, "dtype", None)
    is_plain = isinstance(values, torch.Tensor) or isinstance(dtype, np.dtype)
    # Otherwise NumPy would turn integers into floats for the sake of a float or a gap among them.
    array = np.asarray(values, dtype=None if is_plain else object)
    if array.dtype.kind in "iu" and np.can_cast(array.dtype, np.int64):
        array = array.astype(np.int64)
    if array.dtype.name in _NUMBERS:
        ids = _hash(array.dtype.name, array.ravel(), options)
        return torch.from_numpy(ids.reshape(array.shape))

    places: dict[str, list[int]] = defaultdict(list)
    flat = array.ravel()
    for place, value in enumerate(flat):
        places[_kind_of(value)].append(place)
    places.pop("missing", None)
    ids = np.zeros(array.size, np.int64)
    for kind, own in places.items():
        ids[own] = _hash(kind, flat[own], options)
    return torch.from_numpy(ids.reshape(array.shape))


def _kind_of(value: object) -> str:
    if isinstance(value, str | bytes | numbers.Integral | np.bool_):
        return "texts"
    if isinstance(value, float | np.floating):
        return "float32" if isinstance(value, np.float32) else "float64"
    if value is None or value is getattr(sys.modules.get("pandas"), "NA", None):
        return "missing"
    uneven = "; nested lists must be equally long" * isinstance(value, list | tuple | np.ndarray)
    raise InputError(
        f"holdfast.hash_ids takes texts, bytes and numbers, not a {type(value).__name__}{uneven}"
    )


def _hash(kind: str, values: NDArray[Any], options: dict[str, Any]) -> NDArray[np.int64]:
    ids, edges = np.empty(len(values), np.int64), np.zeros(1, np.int64)
    if kind == "texts":
        texts = [
            value if isinstance(value, bytes) else str(value).encode(errors="surrogateescape")
            for value in values
        ]
        edges = np.cumsum([0, *map(len, texts)], dtype=np.int64)
        values = np.frombuffer(b"".join(texts), np.uint8)
    else:
        values = np.ascontiguousarray(values, kind)
    call(
        "hash_ids",
        kind=kind,
        values=values.ctypes.data,
        edges=edges.ctypes.data,
        count=len(ids),
        ids=ids.ctypes.data,
        **options,
    )
    return ids
