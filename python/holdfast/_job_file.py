"""A job that was given as a dictionary, as a file for the command."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from holdfast._native import StrPath, toml
from holdfast.errors import Error, InputError

_PATH_KEYS = re.compile(r"data\.(train|eval)(\..*)?|init\.from|features\..*\.label_map")
_URL = re.compile(r"[^/.]*://")


@contextlib.contextmanager
def job_file(job: StrPath | Mapping[str, Any]) -> Iterator[str]:
    """The path of the job's file. Errors that leave the block do not name a temporary one."""
    if isinstance(job, str | os.PathLike):
        yield os.fspath(job)
        return
    if not isinstance(job, Mapping):
        raise InputError(f"job is a {type(job).__name__}, not a path or a dictionary")
    lines = [f"{toml('job', key)} = {toml(key, _located(key, job[key]))}\n" for key in job]
    with tempfile.TemporaryDirectory(prefix="holdfast-") as folder:
        path = Path(folder, "job.toml")
        path.write_text("".join(lines) or "\n", encoding="utf-8")
        try:
            yield str(path)
        except Error as error:
            error.args = (re.sub(re.escape(str(path)) + r"(:\d+)?", "job", str(error)),)
            raise


def _located(key: str, value: Any) -> Any:
    """With absolute paths, since those of a file are relative to its folder."""
    if isinstance(value, Mapping):
        return {name: _located(f"{key}.{name}", item) for name, item in value.items()}
    if not _PATH_KEYS.fullmatch(key):
        return value
    if isinstance(value, list | tuple):
        return [_located(key, item) for item in value]
    is_relative = isinstance(value, os.PathLike) or (
        isinstance(value, str) and value and not _URL.match(value)
    )
    return os.path.join(os.getcwd(), value) if is_relative else value
