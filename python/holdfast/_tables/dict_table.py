"""A dictionary of columns."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from holdfast._tables import as_column
from holdfast._tables.columns import Array, Column
from holdfast._tables.table import Table
from holdfast.errors import InputError


def _length(values: Any) -> int | None:
    if isinstance(values, str | bytes | Mapping | Set):
        return None
    try:
        return len(values)
    except TypeError:
        return None


def _objects(items: list[Any]) -> Array:
    return np.fromiter(items, object, len(items))


class DictTable(Table):
    def __init__(self, table: Mapping[object, Any], name: str) -> None:
        rows = None
        for label, values in table.items():
            length = _length(values)
            if length is None:
                raise InputError(
                    f'{name}: column "{label}" is a {type(values).__name__}, not a list or an '
                    "array with a value for each row"
                )
            if rows not in (None, length):
                first = next(iter(table))
                raise InputError(
                    f'{name}: column "{label}" has {length} rows, and "{first}" {rows}'
                )
            rows = length
        super().__init__(name, list(table), rows or 0)
        self._columns = list(table.values())

    def read(self, place: int) -> Column:
        return as_column(self._columns[place])

    def copy(self, place: int, rows: Array | None) -> Any:
        values = self._columns[place]
        if rows is None:
            return copy.copy(values)
        if (rows < 0).any():
            return _objects([*values, None])[rows]
        return (np.asarray(values) if hasattr(values, "__array__") else _objects(values))[rows]

    def numbers(self, values: Array) -> Any:
        return values

    def cells(self, values: list[Any], codes: Array) -> Any:
        are_numbers = all(isinstance(value, int | float) for value in values)
        is_plain = are_numbers and not (codes < 0).any()
        return (np.array(values) if is_plain else _objects([*values, None]))[codes]

    def assemble(self, columns: dict[str, Any], keeps_rows: bool) -> Any:
        return columns
