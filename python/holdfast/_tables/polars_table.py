"""Polars' DataFrame, which needs no pyarrow."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl

from holdfast._tables import columns
from holdfast._tables.columns import Array, Column
from holdfast._tables.table import Table

_NUMPY_HAS = (
    *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64),
    *(pl.Float32, pl.Float64, pl.Boolean),
)


def from_polars(series: Any) -> Column:
    dtype = series.dtype
    if dtype in _NUMPY_HAS:
        filled = series.fill_null(strategy="zero").to_numpy()
        return columns.from_numpy(filled).without(series.is_null().to_numpy())
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        series = series.cast(pl.String).fill_null("")
        letters = series.str.join("").cast(pl.Binary).item()
        return columns.texts(letters, series.str.len_bytes().to_numpy())
    if dtype == pl.Datetime and dtype.time_zone is not None:
        local = series.dt.replace_time_zone(None)
        utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return columns.times(local.to_numpy(), utc.to_numpy())
    if dtype in (pl.Datetime, pl.Date):
        return columns.times(series.to_numpy())
    if dtype == pl.Array:
        return from_polars(series.arr.to_list())
    if dtype == pl.List:
        lengths = series.list.len().fill_null(0)
        return from_polars(series.filter(lengths > 0).explode()).in_lists(lengths.to_numpy())
    return columns.from_objects(series.to_list())


class PolarsTable(Table):
    def __init__(self, frame: Any, name: str) -> None:
        super().__init__(name, frame.columns, frame.height)
        self._frame = frame

    def read(self, place: int) -> Column:
        return from_polars(self._frame.to_series(place))

    def copy(self, place: int, rows: Array | None) -> Any:
        series = self._frame.to_series(place)
        return series if rows is None else series.extend_constant(None, 1).gather(rows)

    def numbers(self, values: Array) -> Any:
        return pl.Series(values, nan_to_null=True)

    def cells(self, values: list[Any], codes: Array) -> Any:
        return pl.Series([*values, None]).gather(np.where(codes < 0, len(values), codes))

    def assemble(self, columns: dict[str, Any], keeps_rows: bool) -> Any:
        return pl.DataFrame(columns)
