"""How a job has ended."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any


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
