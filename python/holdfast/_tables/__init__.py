"""Tables of pandas, Polars and Arrow. None of these is imported unless the user has."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from holdfast._tables import columns
from holdfast._tables.columns import Column
from holdfast._tables.table import Table
from holdfast.errors import InputError


def _is_a(value: object, library: str, *names: str) -> bool:
    module = sys.modules.get(library)
    return module is not None and isinstance(value, tuple(getattr(module, n) for n in names))


def as_table(value: Any, name: str) -> Table:
    """Raises InputError, naming the argument, if the value is no table."""
    if _is_a(value, "pandas", "DataFrame"):
        from holdfast._tables.pandas_table import PandasTable

        return PandasTable(value, name)
    if _is_a(value, "polars", "DataFrame"):
        from holdfast._tables.polars_table import PolarsTable

        return PolarsTable(value, name)
    if _is_a(value, "pyarrow", "Table", "RecordBatch"):
        from holdfast._tables.arrow_table import ArrowTable

        return ArrowTable(value, name)
    if isinstance(value, Mapping):
        from holdfast._tables.dict_table import DictTable

        return DictTable(value, name)
    hint = "; collect() it first" if _is_a(value, "polars", "LazyFrame") else ""
    raise InputError(
        f"{name} is a {type(value).__name__}, not a pandas, Polars or Arrow table or a dictionary "
        f"of columns{hint}"
    )


def as_column(values: Any) -> Column:
    """Any library's column, an array or a list. Raises UnfitError."""
    if _is_a(values, "pandas", "Series", "Index") or _is_a(
        values, "pandas.api.extensions", "ExtensionArray"
    ):
        from holdfast._tables.pandas_table import from_pandas

        return from_pandas(values)
    if _is_a(values, "polars", "Series"):
        from holdfast._tables.polars_table import from_polars

        return from_polars(values)
    if _is_a(values, "pyarrow", "Array", "ChunkedArray"):
        from holdfast._tables.arrow_table import from_arrow

        return from_arrow(values)
    if hasattr(values, "__array__"):
        return columns.from_numpy(np.asanyarray(values))
    return columns.from_objects(list(values))
