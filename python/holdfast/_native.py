"""Calls into the C++ library. python/native/c_call.h has the conventions."""

from __future__ import annotations

import ctypes
import functools
import json
import numbers
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from holdfast.errors import Error, InputError, OutageError

_BIN = Path(__file__).parent / "_bin"
COMMAND = _BIN / "holdfast"

StrPath = str | os.PathLike[str]


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(_BIN / "libholdfast_python.so"))


@functools.cache
def _function(name: str) -> Any:
    function = _library()[f"holdfast_{name}"]
    function.restype = ctypes.c_void_p
    return function


@functools.cache
def plain_function(name: str, result: Any, *arguments: Any) -> Any:
    """`holdfast_NAME`, for one that takes arguments of these ctypes in place of JSON."""
    return ctypes.CFUNCTYPE(result, *arguments)((f"holdfast_{name}", _library()))


def call(name: str, /, **arguments: object) -> Any:
    """The value of `holdfast_NAME`. Raises Error or InputError."""
    answer = ctypes.c_void_p(_function(name)(json.dumps(arguments, allow_nan=False).encode()))
    try:
        reply = json.loads(ctypes.string_at(answer))
    finally:
        _function("free")(answer)
    if reply.get("is_outage"):
        raise OutageError(reply["error"])
    if "error" in reply:
        raise (InputError if reply["is_input"] else Error)(reply["error"])
    return reply["value"]


def reply(destination: int, content: Mapping[str, object]) -> None:
    """Answers a call from the library, as python/native/callback.h asks."""
    _function("reply")(ctypes.c_void_p(destination), json.dumps(content).encode())


def path_bytes(path: StrPath) -> list[int]:
    """A path or a URL as `path_in` takes it."""
    return list(os.fsencode(path))


def count(name: str, value: object, *, least: int, most: int) -> int | None:
    if value is None:
        return None
    if not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")
    return int(value)


def overrides(settings: Mapping[str, object] | None) -> list[str]:
    """Job keys, dotted or nested, as the command's `--set KEY=VALUE` takes them."""
    return [f"{key}={toml(key, value)}" for key, value in _leaves(settings or {}, "")]


def _leaves(table: Mapping[str, object], prefix: str) -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def toml(key: str, value: object) -> str:
    """The value in TOML. `key` is for the message about one that has no such form."""
    if isinstance(value, Mapping):
        pairs = (f"{toml(key, name)} = {toml(key, item)}" for name, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(toml(key, item) for item in value) + "]"
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    elif hasattr(value, "tolist"):  # NumPy's numbers and arrays
        return toml(key, value.tolist())
    if not isinstance(value, bool | int | float | str):
        raise InputError(f"{key} cannot be {value!r}: it takes a number, a text, a flag or a list")
    return json.dumps(value, ensure_ascii=False)
