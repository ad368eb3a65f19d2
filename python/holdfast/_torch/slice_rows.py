"""The Python half of python/native/slice_rows.cc: the tables' rows while `step` runs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from ctypes import c_bool, c_float, c_int64, c_size_t, c_void_p
from typing import Any

import torch

from holdfast._native import plain_function
from holdfast._torch.batch_ids import BatchIds, locate

# The rows, a table, its ids, their number, and whether there is padding and which.
_CALL = (c_void_p, c_size_t, c_void_p, c_size_t, c_bool, c_int64)
# A call's table, ids and padding.
_Noted = tuple[int, torch.Tensor, int | None]


class NoRows(BaseException):
    """Ends a call of `step` whose rows will not come. The library has kept the cause.

    It is no Exception, so that the user's handlers let it pass.
    """


class SliceRows:
    """Gives each call its vectors as a leaf, and so autograd finds their gradient."""

    def __init__(self, placeholders: Sequence[torch.Tensor]) -> None:
        # Of the library's SliceRows: the trial's, a worker's or an evaluation's.
        self.address = 0
        self._tables = {id(tensor): index for index, tensor in enumerate(placeholders)}
        self._leaves: list[tuple[int, torch.Tensor]] = []
        # The calls whose ids come straight from the batch, with their tables and padding.
        self._expected: list[tuple[int, BatchIds, int | None]] = []
        self._noted: list[_Noted] | None = None
        self._has_learnt = False
        self._begin = plain_function("begin_rows", None, c_void_p)
        self._expect = plain_function("expect_rows", None, *_CALL)
        self._look_up = plain_function("look_up_rows", c_int64, *_CALL, c_void_p)
        self._add = plain_function("add_row_gradient", None, c_void_p, c_size_t, c_void_p, c_float)

    def has(self, placeholder: torch.Tensor) -> bool:
        return id(placeholder) in self._tables

    def learn_calls_again(self) -> None:
        """The next training slice, like the first, shows which calls take ids from the batch.

        Those of a later slice then share one round trip. It changes no result.
        """
        self._has_learnt = False

    @contextlib.contextmanager
    def in_slice(self, batch: Any, moved: Any) -> Iterator[None]:
        """Makes these the current rows, for the forward and backward passes of one slice.

        `moved` is `batch` on the model's device.
        """
        if self._tables:
            self._begin(self.address)
        for table, place, padding in self._expected:
            if (ids := place.of(batch)) is not None:
                self._expect(*self._arguments(table, ids, padding))
        self._noted = [] if not self._has_learnt and torch.is_grad_enabled() else None
        token = CURRENT_ROWS.set(self)
        try:
            yield
            if self._noted is not None:
                self._learn_calls(self._noted, moved)
        finally:
            self._noted = None
            CURRENT_ROWS.reset(token)
            self._leaves.clear()

    def look_up(
        self,
        placeholder: torch.Tensor,
        ids: torch.Tensor,
        padding: int | None,
        vectors: torch.Tensor,
    ) -> None:
        """Fills in `vectors`, which is contiguous and on the CPU. `ids` may be on a GPU."""
        table, contiguous = self._tables[id(placeholder)], ids.cpu().contiguous()
        if self._noted is not None:
            self._noted.append((table, ids, padding))
        call = self._look_up(*self._arguments(table, contiguous, padding), vectors.data_ptr())
        if call < 0:
            raise NoRows
        if placeholder.requires_grad and torch.is_grad_enabled():
            self._leaves.append((call, vectors.requires_grad_()))

    def take_gradient(self, weight: float) -> bool:
        """Gives the library `weight` times the calls' gradients. False if none has one."""
        found = [(call, leaf.grad) for call, leaf in self._leaves if leaf.grad is not None]
        for call, gradient in found:
            dense = gradient.to_dense().contiguous()
            self._add(self.address, call, dense.data_ptr(), weight)
        return bool(found)

    def _learn_calls(self, noted: list[_Noted], batch: Any) -> None:
        located = ((table, locate(ids, batch), padding) for table, ids, padding in noted)
        calls = dict.fromkeys((table, at, padding) for table, at, padding in located if at)
        self._expected = list(calls) if len(calls) > 1 else []
        self._has_learnt = True

    def _arguments(self, table: int, ids: torch.Tensor, padding: int | None) -> tuple[int, ...]:
        return self.address, table, ids.data_ptr(), ids.numel(), padding is not None, padding or 0


# None outside `step`, and on any thread that it starts.
CURRENT_ROWS: ContextVar[SliceRows | None] = ContextVar("holdfast_rows", default=None)
