"""Forks of a process that holds the user's model and data, so that nothing has to be pickled."""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import gc
import json
import os
import signal
import stat
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

from holdfast._torch import user_exceptions
from holdfast.errors import Error

Value = TypeVar("Value")

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


@contextlib.contextmanager
def _no_collections() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def fork(main: Callable[[], object]) -> int:
    """Runs `main` in a child, which runs neither the parent's finalizers nor its exit handlers."""
    with _no_collections(), warnings.catch_warnings():
        # Python warns if the parent has threads. The child needs none of them.
        warnings.simplefilter("ignore", DeprecationWarning)
        pid = os.fork()
        if pid == 0:
            # To collect the parent's garbage would close its files, write their buffers again and
            # delete its temporary folders. It would also copy the page of every object.
            gc.freeze()
    if pid != 0:
        return pid
    status = 1
    try:
        main()
        status = 0
    except BaseException:
        traceback.print_exc(file=sys.__stderr__)
    finally:
        os._exit(status)


def call(work: Callable[[], object]) -> Any:
    """The value of `work` in a child, by way of JSON. It raises what `work` does.

    `work` must have a deadline of its own.
    """
    parent = os.getpid()
    with open(os.memfd_create("answer"), "w+", encoding="ascii") as answer:

        def main() -> None:
            die_with(parent)
            reopen_files()
            try:
                reply = {"value": work()}
            except Exception as error:
                reply = {"exception": user_exceptions.describe(error)}
            json.dump(reply, answer)
            answer.flush()

        status = os.waitstatus_to_exitcode(os.waitpid(fork(main), 0)[1])
        if status != 0:
            how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
            raise Error(f"a process of the checks before step 1 {how}")
        answer.seek(0)
        reply = json.load(answer)
    if "exception" in reply:
        raise user_exceptions.rebuild(reply["exception"])
    return reply["value"]


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def die_with(parent: int) -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def adopt_orphans(adopts: bool) -> None:
    """While this is on, a descendant whose parent ends becomes this process's child."""
    _prctl(_PR_SET_CHILD_SUBREAPER, adopts)


def open_descriptors() -> set[int]:
    # One of the names is of the descriptor that lists them.
    names = os.listdir("/proc/self/fd")
    return {int(name) for name in names if os.path.lexists(f"/proc/self/fd/{name}")}


def reopen_files() -> None:
    """Gives each file that is open for reading a position of its own.

    Forks share positions, so a dataset that seeks in an open file would read another's example.
    """
    for descriptor in open_descriptors():
        flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
        if flags & os.O_ACCMODE == os.O_RDONLY and stat.S_ISREG(os.fstat(descriptor).st_mode):
            with contextlib.suppress(OSError), open(f"/proc/self/fd/{descriptor}", "rb") as own:
                os.lseek(own.fileno(), os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
                os.dup2(own.fileno(), descriptor, inheritable=False)


def start_thread(work: Callable[[], Value]) -> Future[Value]:
    """Runs `work` on a new thread, after which it is safe to fork.

    All that uses PyTorch's thread pool in a fork must run on one. OpenMP keeps a pool for each
    thread, and the forked thread's would wait for ever for threads that were not forked with it.
    """
    future: Future[Value] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)
        # A thread that ends takes MKL's lock some time later, and a fork would inherit it taken.
        threading.Event().wait()

    threading.Thread(target=run, daemon=True).start()
    return future
