"""Tables as files in the model directory, for as long as a job trains on them."""

from __future__ import annotations

import contextlib
import os
import re

from holdfast._handle import Handle
from holdfast._native import StrPath, call, path_bytes
from holdfast._tables.table import Table
from holdfast.errors import Error


class WrittenTables(contextlib.AbstractContextManager["WrittenTables"]):
    """Errors that leave the block name the tables and their rows, rather than the files."""

    def __init__(self, job_file: StrPath, overrides: list[str], model_dir: StrPath) -> None:
        opened = call(
            "open_job",
            job_file=path_bytes(job_file),
            overrides=overrides,
            model_dir=path_bytes(model_dir),
        )
        self._job = Handle(opened["handle"])
        self._wanted: dict[str, bool] = opened["columns"]
        self._names: dict[str, str] = {}

    def add(self, table: Table) -> str:
        """Writes the columns that the job reads, and returns the file's path or URL."""
        work = call("write_table", job=self._job.address, table=table.lend(self._wanted))
        with Handle(work) as writer:
            path = os.fsdecode(bytes(writer.finish()))
        self._names[path] = table.name
        return path

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Error):
            error.args = (self._in_terms_of_tables(str(error)),)
        # A failure to clean up must not hide the job's own.
        with self._job, contextlib.suppress(*([Error] if error else [])):
            call("remove_tables", job=self._job.address)

    def _in_terms_of_tables(self, message: str) -> str:
        def reword(match: re.Match[str]) -> str:
            name, row = self._names[match["path"]], match["row"]
            # A file's rows count from 1, and a table's from 0.
            return name if row is None else f"{name}, row {int(row) - 1}"

        for path in self._names:
            pattern = rf"(data\.\w+: )?(?P<path>{re.escape(path)})(, row (?P<row>\d+))?"
            message = re.sub(pattern, reword, message)
        return message
