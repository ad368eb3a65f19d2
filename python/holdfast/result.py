"""How a job has ended."""

from __future__ import annotations

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from holdfast.errors import Stopped


class Result(SimpleNamespace):
    """The keys of the model directory's result.json, as attributes.

    Every process of a job gets one, and `is_chief` is true in one of them.
    """

    is_chief: bool
    status: str
    exit_status: int
    error: str | None
    resumable: bool
    ended_by: str
    steps: int
    export_step: int
    epochs: int
    examples: int
    skipped: int
    examples_per_second: float
    eval: dict[str, float]
    eval_skipped: int
    best: dict[str, Any] | None
    recoveries: list[dict[str, Any]]

    @classmethod
    def of_outcome(cls, outcome: Mapping[str, Any]) -> Result:
        """From the report of a supervisor that has ended with the status 0."""
        if not outcome.get("result"):
            # mpirun would end the chief, before it has said why, if another rank failed first.
            raise Stopped("the job has ended unfinished, and its chief says why", exit_status=0)
        return cls(**outcome["result"], is_chief=outcome["is_chief"])
