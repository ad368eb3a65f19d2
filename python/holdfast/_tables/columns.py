"""A column's values in NumPy arrays, as data/columns/column_view.h describes them."""

from __future__ import annotations

import datetime
import decimal
import itertools
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]

_EXACT_IN_FLOAT64 = 2**53
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_LISTS = (list, tuple, np.ndarray)
_INTEGERS = (int, np.integer)
_FLOATS = (float, np.floating)
_FLAGS = (bool, np.bool_)
_SPELT_BY_STR = (*_FLAGS, *_INTEGERS, decimal.Decimal, uuid.UUID, datetime.time)


class UnfitError(Exception):
    """A column cannot be read. The message follows its name."""


@dataclass(frozen=True)
class Column:
    """The fields are those of ColumnView."""

    type: str
    values: Array
    is_missing: Array | None = None
    text_begins: Array | None = None
    text_ends: Array | None = None
    ticks_per_second: int = 1
    utc_offsets: Array | None = None
    list_offsets: Array | None = None
    innermost: Array | None = None

    def __post_init__(self) -> None:
        for name, array in list(vars(self).items()):
            if isinstance(array, np.ndarray):
                object.__setattr__(self, name, np.require(array, requirements=["C", "A"]))

    def fields(self) -> dict[str, object]:
        """With addresses for the arrays, which last as long as this object."""
        return {
            name: value.ctypes.data if isinstance(value, np.ndarray) else value or 0
            for name, value in vars(self).items()
        }

    def without(self, is_missing: Array) -> Column:
        """The same single values, of which these are missing too."""
        if not is_missing.any():
            return self
        known = False if self.is_missing is None else self.is_missing
        return replace(self, is_missing=is_missing | known)

    def take(self, codes: Array) -> Column:
        """The values at these places; a missing one for -1."""
        is_missing = codes < 0
        if is_missing.all():
            return from_numpy(np.full(len(codes), np.nan))
        if self.list_offsets is not None:
            raise UnfitError("has lists as its categories")
        names = ["is_missing", "text_begins", "text_ends", "utc_offsets"]
        arrays = {name: getattr(self, name) for name in names}
        if self.type != "text":
            arrays["values"] = self.values
        taken = {name: array[codes] for name, array in arrays.items() if array is not None}
        return replace(self, **taken).without(is_missing)

    def in_lists(self, lengths: Array) -> Column:
        """A column whose rows are lists of this one's rows. Nested lists are flattened."""
        offsets = _offsets(lengths)
        if self.list_offsets is None:
            return replace(self, list_offsets=offsets)
        widths = np.unique(np.diff(self.list_offsets))
        if len(widths) > 1:
            raise UnfitError(f"has inner lists of {widths[0]} and of {widths[1]} values")
        inner = widths if self.innermost is None else self.innermost
        innermost = np.full(len(lengths), inner.max(initial=0), np.int64)
        return replace(self, list_offsets=self.list_offsets[offsets], innermost=innermost)


def _offsets(lengths: Array) -> Array:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def texts(letters: Any, lengths: Array, start: int = 0) -> Column:
    """Texts that lie end to end in a buffer, from `start` on."""
    offsets = _offsets(lengths) + start
    values = np.frombuffer(letters, np.uint8)
    return Column("text", values, text_begins=offsets[:-1], text_ends=offsets[1:])


def times(local: Array, utc: Array | None = None) -> Column:
    """Two arrays of datetime64, the second for times with a zone."""
    unit, count = np.datetime_data(local.dtype)
    if unit not in _TICKS_PER_SECOND or count != 1:
        unit = "ns" if unit in ("ms", "us", "ns", "ps", "fs", "as") else "s"
    local = local.astype(f"datetime64[{unit}]", copy=False)
    offsets = None if utc is None else (local - utc).astype("timedelta64[s]").view(np.int64)
    ticks = local.view(np.int64)
    column = Column("time", ticks, ticks_per_second=_TICKS_PER_SECOND[unit], utc_offsets=offsets)
    return column.without(np.isnat(local))


def from_numpy(array: Array) -> Column:
    if array.ndim > 1:
        inner = from_numpy(array.reshape(array.shape[0] * array.shape[1], *array.shape[2:]))
        return inner.in_lists(np.full(len(array), array.shape[1]))
    if isinstance(array, np.ma.MaskedArray):
        return from_numpy(array.data).without(np.ma.getmaskarray(array))
    kind = array.dtype.kind
    if kind in "OSTU":
        return from_objects(array.tolist())
    if kind == "M":
        return times(array)
    names = {"b": "bool", "i": "int64", "u": "uint64", "f": "float64"}
    if kind not in names:
        raise UnfitError(f"holds values of type {array.dtype}, which no feature reads")
    name = "float32" if kind == "f" and array.itemsize <= 4 else names[kind]
    return Column(name, array.astype(name, copy=False))


def from_objects(items: Sequence[Any]) -> Column:
    types = set(map(type, items))
    if types <= {str}:
        return _from_texts(items)
    is_missing = np.fromiter(map(_is_missing, items), bool, len(items))
    present = list(itertools.compress(items, (~is_missing).tolist()))
    types = set(map(type, present))
    if any(issubclass(kind, _LISTS) for kind in types):
        if not _are_all(types, _LISTS):
            raise UnfitError("has lists in some rows and single values in others")
        return _from_lists(present, is_missing)
    return _from_scalars(present, types).take(np.where(is_missing, -1, np.cumsum(~is_missing) - 1))


def _is_missing(item: object) -> bool:
    if isinstance(item, (*_FLOATS, np.datetime64, decimal.Decimal)):
        return bool(item != item)
    return item is None or type(item).__name__ in ("NAType", "NaTType")


def _are_all(types: set[type], wanted: tuple[type, ...]) -> bool:
    return all(issubclass(kind, wanted) for kind in types)


def _from_lists(lists: list[Any], is_missing: Array) -> Column:
    if any(isinstance(item, np.ndarray) and item.ndim == 0 for item in lists):
        raise UnfitError("holds arrays without an axis; take their `item()`")
    lengths = np.zeros(len(is_missing), np.int64)
    lengths[~is_missing] = list(map(len, lists))
    are_arrays = set(map(type, lists)) == {np.ndarray}
    if are_arrays and len({(item.dtype, item.shape[1:]) for item in lists}) == 1:
        return from_numpy(np.concatenate(lists)).in_lists(lengths)
    return from_objects(list(itertools.chain.from_iterable(lists))).in_lists(lengths)


def _from_scalars(items: list[Any], types: set[type]) -> Column:
    if types <= {str}:
        return _from_texts(items)
    if _are_all(types, _FLAGS) or types in ({np.float32}, {np.datetime64}):
        return from_numpy(np.array(items))
    if _are_all(types, (datetime.date,)):
        return _from_dates(items)
    if _are_all(types, _INTEGERS + _FLOATS) and not types & {bool, np.timedelta64}:
        integers = [int(item) for item in items if isinstance(item, _INTEGERS)]
        largest = max(map(abs, integers), default=0)
        if len(integers) == len(items) and largest < 2**63:
            return from_numpy(np.array(integers, np.int64))
        if largest < _EXACT_IN_FLOAT64:
            return from_numpy(np.array(items, np.float64))
    # No one type holds them all, but a feature reads a text as it would the value.
    return _from_bytes(list(map(_spell, items)))


def _from_dates(dates: list[Any]) -> Column:
    shifts = [date.utcoffset() if isinstance(date, datetime.datetime) else None for date in dates]
    if all(shift is None for shift in shifts):
        return times(np.array(dates, "datetime64[us]"))
    if None in shifts:
        raise UnfitError("has times with a zone and times without one")
    local = np.array([date.replace(tzinfo=None) for date in dates], "datetime64[us]")
    return times(local, local - np.array(shifts, "timedelta64[us]"))


def _spell(item: object) -> bytes:
    if isinstance(item, bytes | bytearray):
        return bytes(item)
    if isinstance(item, str):
        return _encode([item])[0]
    if isinstance(item, _FLOATS):
        is_exact = float(item).is_integer() and abs(float(item)) < _EXACT_IN_FLOAT64
        return str(int(item) if is_exact else item).encode()
    is_of_pandas = type(item).__name__ in ("Interval", "Period")
    if is_of_pandas or (isinstance(item, _SPELT_BY_STR) and not isinstance(item, np.timedelta64)):
        return str(item).encode()
    if isinstance(item, datetime.date | np.datetime64):
        raise UnfitError("has times among values of another type")
    raise UnfitError(f"holds values of type {type(item).__name__}, which no feature reads")


def _encode(items: Sequence[str]) -> list[bytes]:
    try:
        return list(map(str.encode, items))
    except UnicodeEncodeError as error:
        raise UnfitError(f"holds the text {error.object[:40]!a}, which is not Unicode") from None


def _from_texts(items: Sequence[str]) -> Column:
    return _from_bytes(_encode(items))


def _from_bytes(items: list[bytes]) -> Column:
    return texts(b"".join(items), np.fromiter(map(len, items), np.int64, len(items)))
