"""Loads a worker's next batches while it computes."""

from __future__ import annotations

import contextlib
import os
import pickle
import socket
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, Generic, TypeVar

import torch

from holdfast._torch import forks

Key = TypeVar("Key", bound=Hashable)

_MOST_AHEAD = 32


class Loader(Generic[Key]):
    """A process that calls `load` ahead of a worker, for at most one batch of each lane.

    A thread would not do: the dataset and the model draw from the same global generators. Whatever
    the loader fails at, the worker loads itself, and so meets the exception.
    """

    def __init__(self, load: Callable[[Key], Any], threads: int) -> None:
        self._load = load
        self._asked: dict[int, Key] = {}
        # By lane: a file in memory with the pickled batch, or None if the loader has failed at it.
        self._answers: dict[int, int | None] = {}
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            forks.fork(partial(self._become_loader, os.getpid(), theirs, threads))

    def take(self, lane: int, key: Key, following: Key) -> Any:
        """The batch `key`. It is likely that this lane is asked for `following` next."""
        is_foreseen = self._asked.get(lane) == key
        answer = self._await_answer(lane)
        if len(self._asked) < _MOST_AHEAD:
            with contextlib.suppress(OSError):
                self._socket.send(pickle.dumps((lane, following)))
                self._asked[lane] = following
        if answer is not None:
            with open(answer, "rb") as file:
                if is_foreseen:
                    return pickle.load(file)
        return self._load(key)

    def _await_answer(self, lane: int) -> int | None:
        if self._asked.pop(lane, None) is None:
            return None
        # The master restarts a worker that waits here for `cluster.stuck_seconds`.
        with contextlib.suppress(OSError):
            while lane not in self._answers:
                message, files, _, _ = socket.recv_fds(self._socket, 32, 1)
                if not message:
                    break
                self._answers[int(message)] = files[0] if files else None
        return self._answers.pop(lane, None)

    def _become_loader(self, worker: int, requests: socket.socket, threads: int) -> None:
        forks.die_with(worker)
        forks.reopen_files()
        self._socket.close()
        forks.start_thread(partial(self._serve, requests, threads)).exception()

    def _serve(self, requests: socket.socket, threads: int) -> None:
        # A transform's rounding may depend on the number of threads.
        torch.set_num_threads(threads)
        while message := requests.recv(1024):
            lane, key = pickle.loads(message)
            with open(os.memfd_create("batch"), "w+b") as file:
                try:
                    pickle.dump(self._load(key), file, pickle.HIGHEST_PROTOCOL)
                    file.seek(0)
                    files = [file.fileno()]
                except Exception:
                    files = []
                socket.send_fds(requests, [b"%d" % lane], files)
