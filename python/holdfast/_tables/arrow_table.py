"""Arrow's Table and RecordBatch."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from holdfast._tables import columns
from holdfast._tables.columns import Array, Column
from holdfast._tables.table import Table

_TEXTS = ("string", "large_string", "string_view", "binary", "large_binary", "binary_view")


def from_arrow(values: Any) -> Column:
    kind = values.type
    if pa.types.is_dictionary(kind):
        return from_arrow(values.cast(kind.value_type))
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        filled = _to_numpy(values.fill_null(pa.scalar(0).cast(kind)))
        return columns.from_numpy(filled).without(_to_numpy(values.is_null()))
    if pa.types.is_timestamp(kind) and kind.tz is not None:
        return columns.times(_to_numpy(pc.local_timestamp(values)), _to_numpy(values))
    if pa.types.is_floating(kind) or pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return columns.from_numpy(_to_numpy(values))
    if str(kind) in _TEXTS:
        return _from_texts(_in_one_piece(values.cast(pa.large_binary())))
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        lengths = _to_numpy(pc.list_value_length(values).fill_null(0))
        return from_arrow(pc.list_flatten(values)).in_lists(lengths)
    return columns.from_objects(values.to_pylist())


def _in_one_piece(values: Any) -> Any:
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def _to_numpy(values: Any) -> Array:
    return np.asarray(_in_one_piece(values).to_numpy(zero_copy_only=False))


def _from_texts(array: Any) -> Column:
    if len(array) == 0:
        return columns.from_objects([])
    _, offsets, letters = array.buffers()
    edges = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset)
    column = columns.texts(letters or b"", np.diff(edges), int(edges[0]))
    return column.without(_to_numpy(array.is_null()))


class ArrowTable(Table):
    def __init__(self, table: Any, name: str) -> None:
        super().__init__(name, table.schema.names, table.num_rows)
        self._table = table

    def read(self, place: int) -> Column:
        return from_arrow(self._table.column(place))

    def copy(self, place: int, rows: Array | None) -> Any:
        column = self._table.column(place)
        return column if rows is None else column.take(pa.array(rows, mask=rows < 0))

    def numbers(self, values: Array) -> Any:
        return pa.array(values, mask=np.isnan(values))

    def cells(self, values: list[Any], codes: Array) -> Any:
        return pa.array(values).take(pa.array(codes, mask=codes < 0))

    def assemble(self, columns: dict[str, Any], keeps_rows: bool) -> Any:
        return type(self._table).from_pydict(columns)
