"""Stands between the user's process and the child that supervises its job."""

from __future__ import annotations

import codecs
import contextlib
import os
import selectors
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import TextIO

_FORWARDED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGTSTP)
_ERASE_LINE = "\r\x1b[K"
# The supervisor draws its bar in fewer columns than this if it has no terminal.
_BLANK_LINE = "\r" + " " * 80 + "\r"


def in_notebook() -> bool:
    return type(sys.stdout).__module__.startswith(("ipykernel", "google.colab"))


def _is_on_descriptor(stream: TextIO, descriptor: int) -> bool:
    try:
        return not in_notebook() and stream.fileno() == descriptor
    except (AttributeError, OSError, ValueError):
        return False


def _shown_on(stream: TextIO) -> Callable[[bytes], None]:
    decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def show(data: bytes) -> None:
        # A notebook understands a carriage return, but not the code that erases a line.
        stream.write(decoder.decode(data).replace(_ERASE_LINE, _BLANK_LINE))
        stream.flush()

    return show


class Relay(contextlib.AbstractContextManager["Relay"]):
    """Shows a child's output wherever `print` would, and passes signals on to it.

    The child takes `stdout` and `stderr` as its descriptors 1 and 2. They are those same
    descriptors unless Python's streams lead elsewhere, as in a notebook. The child must have a
    process group of its own, or it would get Ctrl-C twice.
    """

    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._descriptors = contextlib.ExitStack()
        self._descriptors.callback(self._selector.close)
        self.stdout = self._standard(sys.stdout, 1)
        self.stderr = self._standard(sys.stderr, 2)

    def __exit__(self, *exception: object) -> None:
        self._descriptors.close()

    def pipe(self, take: Callable[[bytes], object]) -> int:
        """A descriptor for the child to write to. `wait` gives `take` what is written."""
        reader, writer = os.pipe()
        self._descriptors.callback(os.close, reader)
        self._descriptors.callback(os.close, writer)
        self._selector.register(reader, selectors.EVENT_READ, take)
        return writer

    def wait(self, pid: int) -> int:
        """Reaps the child, and returns its exit status, or minus the signal that killed it."""
        try:
            with _forwarding_signals(pid):
                while not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                    self._read(timeout=0.02)
        except BaseException:
            os.kill(pid, signal.SIGKILL)
            raise
        finally:
            status = os.waitpid(pid, 0)[1]
        while self._read(timeout=0):
            pass
        return os.waitstatus_to_exitcode(status)

    def _standard(self, stream: TextIO | None, descriptor: int) -> int:
        if stream is None:
            return self.pipe(lambda data: None)
        stream.flush()
        return descriptor if _is_on_descriptor(stream, descriptor) else self.pipe(_shown_on(stream))

    def _read(self, timeout: float) -> bool:
        ready = self._selector.select(timeout)
        for key, _ in ready:
            key.data(os.read(key.fd, 1 << 16))
        return bool(ready)


@contextlib.contextmanager
def _forwarding_signals(pid: int) -> Iterator[None]:
    def forward(number: int, frame: object) -> None:
        os.kill(pid, number)
        if number == signal.SIGTSTP:
            os.kill(os.getpid(), signal.SIGSTOP)
            os.kill(pid, signal.SIGCONT)

    with contextlib.ExitStack() as handlers:
        # Only the main thread gets signals. One that is ignored, as under nohup, stays so.
        for number in _FORWARDED if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                handlers.callback(signal.signal, number, signal.signal(number, forward))
        yield
