"""Gives the first calls of the user's code a deadline, and says where they are."""

from __future__ import annotations

import concurrent.futures
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import TypeVar

from holdfast._torch import forks
from holdfast.errors import Error, InputError, OutageError

Value = TypeVar("Value")

_SAY_EVERY_SECONDS = 10
# With less processor time than this between two lines, the code waits rather than works.
_IDLE_SECONDS = 0.02
_FORK_ADVICE = (
    "Workers are forks, and lack the threads that a library has started before `fit`; "
    "turn the data into NumPy arrays, tensors or Arrow tables first"
)


def run(work: Callable[[], Value], limit: float) -> Value:
    """The value of `work`, on a thread of its own. Raises Error after `limit` seconds."""
    threads = []

    def note_thread_and_work() -> Value:
        threads.append(threading.get_ident())
        return work()

    future = forks.start_thread(note_thread_and_work)
    period, waited, used = min(limit, _SAY_EVERY_SECONDS), 0.0, time.process_time()
    while concurrent.futures.wait([future], period).not_done:
        waited += period
        used, before = time.process_time(), used
        is_idle = used - before < _IDLE_SECONDS
        frame = sys._current_frames().get(threads[0]) if threads else None
        line = traceback.extract_stack(frame, limit=1)[0]
        place = f"{line.name} ({line.filename}:{line.lineno})"
        module = frame.f_globals.get("__name__", "") if frame else ""
        if is_idle and module.startswith("polars."):
            raise InputError(f"Polars waits for ever in {place}. {_FORK_ADVICE}")
        if waited >= limit and module == "holdfast._native":
            raise OutageError(f"the data has not been read in {limit:g} s (cluster.wait_seconds)")
        if waited >= limit:
            raise Error(
                f"the first calls of the dataset and of step have not returned in {limit:g} s "
                f"(cluster.wait_seconds), and are in {place}" + f". {_FORK_ADVICE}" * is_idle
            )
        doing = "waiting" if is_idle else "working"
        print(f"trying the dataset and step before step 1: {doing} in {place} ({waited:g} s)")
    return future.result()
