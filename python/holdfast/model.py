"""Prediction with a built-in model, in this process."""

from __future__ import annotations

import contextlib
import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from holdfast._handle import Handle, array_at
from holdfast._native import StrPath, call, path_bytes
from holdfast._tables import as_table
from holdfast._tables.table import Table

AnyTable = TypeVar("AnyTable")

_FLAGS = {"False": False, "false": False, "FALSE": False, "True": True, "true": True, "TRUE": True}


class Model:
    """A trained built-in model, as `load` gives it. Several threads may predict at once."""

    def __init__(
        self, model_dir: StrPath, weights: str = "final", *, layers: str | Sequence[str] = ()
    ) -> None:
        names = [layers] if isinstance(layers, str) else list(layers)
        loaded = call("load_model", model_dir=path_bytes(model_dir), weights=weights, layers=names)
        self._handle = Handle(loaded["handle"])
        self._wanted: dict[str, bool] = loaded["columns"]
        _warn(loaded["warnings"], stacklevel=3)

    @property
    def inputs(self) -> list[str]:
        """The columns that `predict` reads."""
        return list(self._wanted)

    def predict(
        self, table: AnyTable, *, every_window: bool = False, actual: bool = False
    ) -> AnyTable:
        """A table of the same kind, with the columns of `holdfast predict --format csv`.

        `table` is of pandas, Polars or Arrow, or a dictionary of columns. The result has a row for
        each of its rows, or with `data.window` for each series, or for `every_window`, then with
        the `actual` values if they are asked for. Raises InputError, naming the column, for one
        that is missing or has a value that the model cannot read.
        """
        given = as_table(table, "the table")
        asked = {"model": self._handle.address, "every_window": every_window, "actual": actual}
        wanted = call("forecast_columns", **asked) if actual else self._wanted
        work = call("predict", table=given.lend(wanted), **asked)
        with Handle(work) as prediction:
            found = prediction.finish()
            columns = dict(_columns(given, found))
        _warn(found["warnings"], stacklevel=2)
        if found["skipped"]:
            skipped = f"{found['skipped']:,} of {found['rows']:,} rows"
            _warn([f"there is no prediction for {skipped}, for a missing value"], stacklevel=2)
        return cast(AnyTable, given.assemble(columns, keeps_rows=not found["is_forecast"]))


def load(model_dir: StrPath, weights: str = "final", *, layers: str | Sequence[str] = ()) -> Model:
    """The built-in model of a model directory or an export.

    `weights` may also be "best" or "step-N". With `layers`, the model predicts only their outputs,
    and reads only the columns and tables that those need. Raises InputError if there are no such
    weights or layers, or if `fit` has trained the model.
    """
    return Model(model_dir, weights, layers=layers)


def _warn(lines: list[str], stacklevel: int) -> None:
    for line in lines:
        warnings.warn(line, stacklevel=stacklevel + 1)


def _columns(table: Table, found: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    rows = found["rows"]
    for answer in found["answers"]:
        names = answer["names"]
        if "numbers" in answer:
            dtype = np.float64 if answer["are_doubles"] else np.float32
            numbers = array_at(answer["numbers"], rows * len(names), dtype)
            by_column = numbers.reshape(rows, len(names)).T.copy()
            yield from zip(names, map(table.numbers, by_column), strict=True)
            continue
        codes = array_at(answer["codes"], rows, np.int32).copy()
        if "key" not in answer:
            yield names[0], table.cells(_typed(answer["cells"]), codes)
        elif (place := table.find(answer["key"])) is None:
            _warn([f'{table.name} has no column "{answer["key"]}" to pass through'], stacklevel=3)
            yield names[0], table.numbers(np.full(rows, np.nan, np.float32))
        else:
            # The code of a row that was added for a gap is -1, and so is its number.
            numbered = [*answer["cells"], -1]
            taken = np.array(numbered, np.int64)[codes] if found["is_forecast"] else None
            yield names[0], table.copy(place, taken)


def _typed(cells: list[Any]) -> list[Any]:
    """Classes have texts for names, but should compare equal to the labels that they came from."""
    if not all(isinstance(cell, str) for cell in cells):
        return [list(map(_box, cell)) if isinstance(cell, list) else cell for cell in cells]
    if len({_FLAGS.get(cell) for cell in cells} - {None}) == len(cells):
        return [_FLAGS[cell] for cell in cells]
    with contextlib.suppress(ValueError):
        if all(str(int(cell)) == cell and abs(int(cell)) < 2**63 for cell in cells):
            return list(map(int, cells))
    with contextlib.suppress(ValueError):
        numbers = list(map(float, cells))
        pairs = zip(cells, map(repr, numbers), strict=True)
        are_exact = all(spelt in (cell, f"{cell}.0") for cell, spelt in pairs)
        if are_exact and all(map(math.isfinite, numbers)) and len(set(numbers)) == len(cells):
            return numbers
    return cells


def _box(box: dict[str, Any]) -> dict[str, Any]:
    """JSON writes a coordinate of 0 as an integer."""
    return {key: value if key == "class" else float(value) for key, value in box.items()}
