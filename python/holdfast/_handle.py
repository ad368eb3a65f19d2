"""Objects of the C++ library, as python/native/handle.h hands them over."""

from __future__ import annotations

import ctypes
import weakref
from typing import Any

import numpy as np
import numpy.typing as npt

from holdfast._native import call


class Handle:
    """Owns a C++ object until `close`, or until it is collected."""

    def __init__(self, address: int) -> None:
        self.address = address
        self._release = weakref.finalize(self, call, "release", handle=address)
        # At exit another thread may still be using the object.
        self._release.atexit = False

    def __enter__(self) -> Handle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._release()

    def finish(self) -> Any:
        """The result of a SteppedWork. Ctrl-C interrupts it."""
        while (result := call("advance", handle=self.address)) is None:
            pass
        return result


def array_at(address: int, size: int, dtype: npt.DTypeLike) -> npt.NDArray[Any]:
    """A view of the library's memory, which must be copied before its owner changes it."""
    if size == 0:
        return np.empty(0, dtype)
    memory = (ctypes.c_char * (size * np.dtype(dtype).itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype)
