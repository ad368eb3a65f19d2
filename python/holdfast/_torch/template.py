"""Workers start as forks, in milliseconds, where importing PyTorch again would take seconds."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import socket
import time
from collections.abc import Callable
from functools import partial

from holdfast._torch import forks
from holdfast.errors import Error

# A wait is made of many short ones, so that a suspension uses up only one of them.
_FORK_TIMEOUT = 5.0
_ANSWER_NAP = 0.1
_ADOPTION_NAP = 0.001
_MOST_FILES = 8


class Template:
    """A process that does nothing but fork workers.

    The supervisor has threads, sockets and perhaps MPI, which a worker is better off without, so
    it makes a template before it has any. A template that is lost is made again.
    """

    def __init__(self, run_worker: Callable[[list[int]], object]) -> None:
        self._run_worker = run_worker
        self._supervisor = os.getpid()
        self._users_descriptors = forks.open_descriptors()
        self._start()

    def fork_worker(self, files: list[int]) -> int:
        """As ReplicaStart::fork_worker. A descriptor of -1 stays so."""
        try:
            return self._ask(files)
        except (OSError, ValueError):
            self.close()
            self._start()
        try:
            return self._ask(files)
        except (OSError, ValueError) as error:
            raise Error(f"a worker cannot be forked: {error}") from error

    def close(self) -> None:
        self._socket.close()
        with contextlib.suppress(ProcessLookupError, ChildProcessError):
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)

    def _start(self) -> None:
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._socket.settimeout(_ANSWER_NAP)
        with theirs:
            self._pid = forks.fork(partial(self._serve, theirs))

    def _ask(self, files: list[int]) -> int:
        forks.adopt_orphans(True)
        try:
            socket.send_fds(
                self._socket, [json.dumps(files).encode()], [f for f in files if f >= 0]
            )
            for _ in range(round(_FORK_TIMEOUT / _ANSWER_NAP)):
                with contextlib.suppress(TimeoutError):
                    return int(self._socket.recv(32))
            raise TimeoutError("timed out")
        finally:
            forks.adopt_orphans(False)

    def _serve(self, requests: socket.socket) -> None:
        forks.die_with(self._supervisor)
        for descriptor in forks.open_descriptors() - self._users_descriptors - {requests.fileno()}:
            os.close(descriptor)
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGTSTP):
            signal.signal(number, signal.SIG_DFL)
        while True:
            message, received, _, _ = socket.recv_fds(requests, 256, _MOST_FILES)
            if not message:
                return
            copies = iter(received)
            files = [next(copies) if file >= 0 else -1 for file in json.loads(message)]
            requests.send(self._fork_orphan(partial(self._become_worker, requests, files)))
            for descriptor in received:
                os.close(descriptor)

    @staticmethod
    def _fork_orphan(main: Callable[[], object]) -> bytes:
        """Forks twice, so that the supervisor adopts the worker and sees how it ends."""
        reader, writer = os.pipe()
        try:
            middle = forks.fork(lambda: os.write(writer, b"%d" % forks.fork(main)))
            has_forked = os.waitpid(middle, 0)[1] == 0
            return os.read(reader, 32) if has_forked else b"no process"
        finally:
            os.close(reader)
            os.close(writer)

    def _become_worker(self, requests: socket.socket, files: list[int]) -> None:
        requests.close()
        os.setpgid(0, 0)
        for _ in range(round(_FORK_TIMEOUT / _ADOPTION_NAP)):
            if os.getppid() == self._supervisor:
                break
            time.sleep(_ADOPTION_NAP)
        forks.die_with(self._supervisor)
        forks.reopen_files()
        self._run_worker(files)
