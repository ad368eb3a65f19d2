"""`holdfast.train`."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Mapping
from typing import Any

from holdfast import _native, errors
from holdfast._job_file import job_file
from holdfast._native import StrPath
from holdfast._relay import Relay, in_notebook
from holdfast._tables import as_table
from holdfast._tables.table import Table
from holdfast._tables.written import WrittenTables
from holdfast.result import Result


def train(
    job: StrPath | Mapping[str, Any],
    model_dir: StrPath,
    train_data: Any = None,
    eval_data: Any = None,
    settings: Mapping[str, object] | None = None,
    *,
    workers: int | None = None,
    servers: int | None = None,
    from_step: int | None = None,
    listen: str | None = None,
) -> Result:
    """Trains a built-in model, or resumes its training in `model_dir`, as `holdfast train` does.

    Args:
        job: a job file, or a dictionary of its keys, whose paths are relative to the working
            directory.
        model_dir: a folder, or a gs:// or s3:// URL, for checkpoints, logs and the export.
        train_data: takes the place of `data.train`. It is a source, as there, or a table of pandas,
            Polars or Arrow, or a dictionary of columns.
        eval_data: likewise for `data.eval`.
        settings: keys of the job to change, such as `{"train.epochs": 3}`.
        workers: worker processes. Under a launcher, that decides.
        servers: parameter servers, or 0 for all-reduce.
        from_step: goes back to the checkpoint of this step, or with 0 starts again.
        listen: where to serve the job's page: "[HOST:]PORT" or "none".

    Raises:
        InputError: for what is found wrong before step 1.
        Error: if the job fails.
        Stopped: if the job is stopped. Ctrl-C raises KeyboardInterrupt. Both save it first.
    """
    flags = {
        "--model-dir": os.fspath(model_dir),
        "--workers": _native.count("workers", workers, least=1, most=4096),
        "--ps": _native.count("servers", servers, least=0, most=4096),
        "--from-step": _native.count("from_step", from_step, least=0, most=2**63 - 1),
        "--listen": listen,
    }
    overrides = _native.overrides(settings)
    tables: dict[str, Table] = {}
    for key, data in (("train", train_data), ("eval", eval_data)):
        if _is_source(data):
            overrides.append(f"data.{key}={_native.toml(f'{key}_data', data)}")
        elif data is not None:
            tables[f"data.{key}"] = as_table(data, f"{key}_data")

    with job_file(job) as path, contextlib.ExitStack() as stack:
        if tables:
            placeholders = [f"{key}={table.name}" for key, table in tables.items()]
            written = stack.enter_context(WrittenTables(path, overrides + placeholders, model_dir))
            overrides += _native.overrides({key: written.add(tables[key]) for key in tables})
        options = [f"{flag}={value}" for flag, value in flags.items() if value is not None]
        return _run([*options, *(f"--set={override}" for override in overrides), "--", path])


def _is_source(data: object) -> bool:
    if isinstance(data, Mapping):
        data = list(data.values())
    items = data if isinstance(data, list | tuple) and data else [data]
    return all(isinstance(item, str | os.PathLike) for item in items)


def _run(arguments: list[str]) -> Result:
    text = bytearray()
    with Relay() as relay:
        report = relay.pipe(text.extend)
        bar = ["--draw-bar"] if in_notebook() else []
        command = [str(_native.COMMAND), "train", f"--report-to={report}", *bar, *arguments]
        status = relay.wait(_spawn(command, relay, report))
    if not text:
        raise errors.for_death(status)
    outcome = json.loads(text)
    if status != 0:
        raise errors.for_status(status, outcome["line"])
    return Result.of_outcome(outcome)


def _spawn(command: list[str], relay: Relay, report: int) -> int:
    actions = [
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        (os.POSIX_SPAWN_DUP2, relay.stdout, 1),
        (os.POSIX_SPAWN_DUP2, relay.stderr, 2),
        # A descriptor that is duplicated onto itself stays open in the child.
        (os.POSIX_SPAWN_DUP2, report, report),
    ]
    return os.posix_spawn(command[0], command, os.environ, file_actions=actions, setpgroup=0)
