"""What training and prediction need of a table, whichever library's it is."""

from __future__ import annotations

import difflib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from holdfast._native import call
from holdfast._tables.columns import Array, Column, UnfitError
from holdfast.errors import InputError


class Table(ABC):
    """A user's table, and the maker of others of its kind."""

    def __init__(self, name: str, labels: Sequence[object], rows: int) -> None:
        self.name = name
        self.rows = rows
        self._names = [str(label) for label in labels]
        self._loose_names = _loosely(self._names)
        # The library reads these in place.
        self._lent: list[Column] = []

    @abstractmethod
    def read(self, place: int) -> Column:
        """Raises UnfitError."""

    @abstractmethod
    def copy(self, place: int, rows: Array | None) -> Any:
        """A column with its own type: these of its rows, where -1 is a missing one, or all."""

    @abstractmethod
    def numbers(self, values: Array) -> Any:
        """A new column, in which NaN is missing."""

    @abstractmethod
    def cells(self, values: list[Any], codes: Array) -> Any:
        """A new column of `values[code]`, in which the code -1 is missing."""

    @abstractmethod
    def assemble(self, columns: dict[str, Any], keeps_rows: bool) -> Any:
        """A new table. If it `keeps_rows`, it has one for each of this one's."""

    def index_names(self) -> list[str]:
        return []

    def find(self, key: str) -> int | None:
        """The place of a key's column. Names match as a CSV file's do."""
        places = [place for place, name in enumerate(self._names) if name == key]
        if not places:
            [wanted] = _loosely([key])
            places = [place for place, name in enumerate(self._loose_names) if name == wanted]
        if len(places) > 1:
            raise InputError(
                f'{self.name} has "{key}" twice, as columns {places[0]} and {places[1]}: rename one'
            )
        return places[0] if places else None

    def lend(self, wanted: Mapping[str, bool]) -> dict[str, object]:
        """A MemoryTable that lasts as long as this object. `wanted` says which keys it needs."""
        columns = {}
        for key, is_required in wanted.items():
            place = self.find(key)
            if place is None:
                if is_required:
                    raise InputError(self._lacks(key, wanted))
                continue
            name = self._names[place]
            try:
                self._lent.append(self.read(place))
            except UnfitError as complaint:
                raise InputError(f'{self.name}: column "{name}" {complaint}') from None
            columns[key] = {"name": name, **self._lent[-1].fields()}
        return {"name": self.name, "rows": self.rows, "columns": columns}

    def _lacks(self, key: str, wanted: Mapping[str, bool]) -> str:
        text = f'{self.name} has no column "{key}"'
        if _loosely([key])[0] in _loosely(self.index_names()):
            return f"{text}; its index has that name, and reset_index() would make it one"
        unread = [name for name in self._names if name not in wanted]
        nearest = difflib.get_close_matches(key, unread, n=1, cutoff=0)
        return f'{text}; the nearest is "{nearest[0]}"' if nearest else text


def _loosely(names: list[str]) -> list[str]:
    loose: list[str] = call(
        "loose_names", names=[n.encode(errors="replace").decode() for n in names]
    )
    return loose
