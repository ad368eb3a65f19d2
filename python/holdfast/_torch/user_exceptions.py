"""Carries an exception from a worker to `fit`.

It travels as JSON through the model directory. A pickle would run whatever was put there.
"""

from __future__ import annotations

import contextlib
import os
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from holdfast.errors import Error

_PACKAGE = f"{Path(__file__).parent.parent}{os.sep}"
_LONGEST_SUMMARY = 600


class WorkerTraceback(Exception):
    """The traceback that an exception had in the process where it was raised."""


def _name_of(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _as_utf8(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def describe(error: BaseException) -> dict[str, Any]:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_PACKAGE):
        frames = frames.tb_next
    message = _as_utf8(str(error))
    summary = message
    if not isinstance(error, Error):
        summary = f"{type(error).__name__}: {message}"
    summary = " ".join(summary.split())[:_LONGEST_SUMMARY]
    if frames and not isinstance(error, Error):
        summary += f" (from {_as_utf8(frames.tb_frame.f_code.co_filename)}:{frames.tb_lineno})"
    lines = traceback.format_exception(type(error), error, frames) if frames else []
    are_plain = all(isinstance(argument, str | int) for argument in error.args)
    arguments = error.args if are_plain and not isinstance(error, OSError) else [message]
    return {
        "type": _name_of(type(error)),
        "arguments": [_as_utf8(item) if isinstance(item, str) else item for item in arguments],
        "message": message,
        "summary": summary,
        "traceback": _as_utf8("".join(lines)).splitlines(),
    }


def _subclasses(kind: type[BaseException]) -> Iterator[type[BaseException]]:
    yield kind
    for subclass in kind.__subclasses__():
        yield from _subclasses(subclass)


def _instance_of(kind: type[BaseException], arguments: list[Any], message: str) -> BaseException:
    # Its `__init__` may take anything, and its `__str__` may need what that sets.
    error = kind.__new__(kind)
    error.args = tuple(arguments)
    with contextlib.suppress(Exception):
        if str(error) == message:
            return error
    names = {"__module__": kind.__module__, "__qualname__": kind.__qualname__}
    shown: type[BaseException] = type(
        kind.__name__, (kind,), names | {"__str__": lambda _: message}
    )
    return shown.__new__(shown)


def rebuild(described: Mapping[str, Any]) -> BaseException:
    """An exception of the same class, or else an Error, whose cause shows the traceback."""
    error: BaseException = Error(described["summary"])
    kinds = [
        kind
        for kind in _subclasses(Exception)
        if _name_of(kind) == described["type"] != _name_of(kind.__bases__[0])
    ]
    if kinds:
        # A notebook may have defined the class several times.
        with contextlib.suppress(Exception):
            error = _instance_of(kinds[-1], described["arguments"], described["message"])
    if described["traceback"]:
        error.__cause__ = WorkerTraceback("\n" + "\n".join(described["traceback"]))
    return error
