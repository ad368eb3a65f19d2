"""pandas' DataFrame."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from holdfast._tables import columns
from holdfast._tables.columns import Array, Column
from holdfast._tables.table import Table


def from_pandas(values: Any) -> Column:
    series = pd.Series(values, copy=False)
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return from_pandas(dtype.categories).take(series.cat.codes.to_numpy())
    if isinstance(dtype, pd.DatetimeTZDtype):
        local, utc = series.dt.tz_localize(None), series.dt.tz_convert(None)
        return columns.times(local.to_numpy(), utc.to_numpy())
    if isinstance(series.array, pd.arrays.ArrowExtensionArray):
        from holdfast._tables.arrow_table import from_arrow

        return from_arrow(series.array.__arrow_array__())
    if hasattr(dtype, "numpy_dtype"):  # Int64 and the like, which NumPy would make floats of
        filled = series.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return columns.from_numpy(filled).without(series.isna().to_numpy())
    return columns.from_numpy(np.asarray(series))


class PandasTable(Table):
    def __init__(self, frame: Any, name: str) -> None:
        super().__init__(name, list(frame.columns), len(frame))
        self._frame = frame

    def read(self, place: int) -> Column:
        return from_pandas(self._frame.iloc[:, place])

    def copy(self, place: int, rows: Array | None) -> Any:
        column = self._frame.iloc[slice(None) if rows is None else rows, place]
        column = column.copy().reset_index(drop=True)
        return column.mask(rows < 0) if rows is not None and (rows < 0).any() else column

    def numbers(self, values: Array) -> Any:
        return values

    def cells(self, values: list[Any], codes: Array) -> Any:
        distinct = pd.Series(values)
        if (codes < 0).any() and distinct.dtype.kind in "bi":
            distinct = distinct.convert_dtypes()
        return distinct.array.take(codes, allow_fill=True)

    def assemble(self, columns: dict[str, Any], keeps_rows: bool) -> Any:
        frame = pd.DataFrame(columns, copy=False)
        if keeps_rows:
            frame.index = self._frame.index
        return frame

    def index_names(self) -> list[str]:
        return [str(name) for name in self._frame.index.names if name is not None]
