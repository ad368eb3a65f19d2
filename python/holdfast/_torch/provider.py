"""The Python half of python/native/torch_provider.cc."""

from __future__ import annotations

import ctypes
import json
import math
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from holdfast import _native
from holdfast._torch import description, evaluation, user_exceptions
from holdfast._torch.job import FitJob
from holdfast._torch.slice_rows import NoRows
from holdfast._torch.source import Cursor, Request, Slice, Source
from holdfast.errors import Error, InputError

_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p)

# Slices. Comparing the module with its version costs as much as loading it.
_COMPARE_WEIGHTS_EVERY = 16

Reply = dict[str, Any]


class Provider:
    """Its public methods are the ones that the core calls, from one thread at a time.

    Each returns a reply as python/native/callback.h has it.
    """

    def __init__(self, job: FitJob, model_json: str, fork: Callable[[list[int]], int]) -> None:
        self._job = job
        self._model_json = model_json
        self._fork = fork
        self._callback = _CALLBACK(self._dispatch)
        self.address = ctypes.cast(self._callback, ctypes.c_void_p).value
        self._thread = threading.local()
        # By slot: the number of examples, and their batch or what loading it has raised.
        self._slots: dict[int, tuple[int, Any]] = {}
        # Whether the model has the weights that the core last held. An evaluation replaces them.
        self._has_held_weights = False
        self._batches: Iterator[Slice] = iter(())
        self._sums: list[evaluation.Sums] = []

    def _dispatch(self, method: bytes, arguments: bytes, destination: int) -> None:
        try:
            reply = getattr(self, method.decode())(**json.loads(arguments))
        except NoRows:
            reply = {"value": None}
        except Error as error:
            reply = {"error": str(error), "is_input": isinstance(error, InputError)}
        except BaseException as error:
            exception = user_exceptions.describe(error)
            reply = {"error": exception["summary"], "is_input": True, "exception": exception}
        _native.reply(destination, reply)

    def _set_up_thread(self) -> None:
        if not hasattr(self._thread, "is_set_up"):
            # ctypes would make and destroy the thread's Python state for each call.
            ctypes.pythonapi.PyGILState_Ensure()
            self._thread.is_set_up = True
            self._job.runner.set_up_thread()

    # For the supervisor.

    def require_same(self, model_json: str) -> Reply:
        description.require_same(self._job, json.loads(model_json), json.loads(self._model_json))
        return {"value": None}

    def initial_weights(self, weights: int) -> Reply:
        self._job.tensors.write_whole(weights)
        return {"value": self._job.embeddings.initial_rows()}

    def fork_worker(self, files: list[int]) -> Reply:
        return {"value": self._fork(files)}

    # For training.

    def open_training(self, frozen: int) -> Reply:
        self._set_up_thread()
        self._job.tensors.load_frozen(frozen)
        return {"value": None}

    def use_segment(self, listing: str | None) -> Reply:
        self._job.train.use_segment(listing)
        return {"value": None}

    def read(self, slot: int, lane: int, lanes: int, examples: int, cursor: list[int]) -> Reply:
        epoch, window, taken = cursor
        request = Request(lane, lanes, examples, Cursor(epoch, window, taken))
        piece = self._job.train.read(request)
        try:
            self._slots[slot] = piece.examples, piece.load() if piece.examples > 0 else None
        except BaseException as error:
            self._slots[slot] = piece.examples, error

        return {"value": {"examples": piece.examples, "next": piece.next, **vars(piece.omitted)}}

    def compute(
        self,
        slot: int,
        noise: int,
        version: int,
        weights: int,
        are_new: bool,
        gradient: int,
        rows: int,
    ) -> Reply:
        job, (examples, batch) = self._job, self._slots.pop(slot)
        job.embeddings.rows.address = rows
        if are_new or not self._has_held_weights:
            job.tensors.load(weights)
            self._has_held_weights = True
        try:
            if isinstance(batch, BaseException):
                raise batch
            computed = job.runner.compute(batch, examples, noise, gradient)
            if noise % _COMPARE_WEIGHTS_EVERY == 0:
                job.tensors.require_same(weights)
            groups = job.schedule.at(version)
        except NoRows:
            raise
        except BaseException as error:
            job.tensors.zero(gradient)
            self._has_held_weights = False
            exception = user_exceptions.describe(error)
            return {"value": {"failure": exception["summary"]}, "exception": exception}
        if not math.isfinite(computed.loss):
            remedy = "try clip_norm, or a lower learning rate in a new model directory"
            return {"value": {"failure": f"the loss is not finite ({computed.loss}); {remedy}"}}
        return {"value": computed._asdict() | {"groups": groups}}

    # For evaluation.

    def begin_evaluation(
        self,
        weights: int,
        rows: int,
        part: int | None,
        parts: int,
        max_examples: int,
        segment: str | None,
    ) -> Reply:
        self._set_up_thread()
        self._has_held_weights = False
        self._job.tensors.load_whole(weights)
        self._job.embeddings.rows.address = rows
        self._sums = []
        source = self._job.eval if segment is None else self._job.train.to_score(segment)
        assert source is not None
        self._batches = self._evaluate(
            source, range(parts) if part is None else [part], parts, max_examples
        )
        return {"value": None}

    def evaluate_batch(self) -> Reply:
        batch = next(self._batches, None)
        return {"value": batch and {"examples": batch.examples, **vars(batch.omitted)}}

    def end_evaluation(self) -> Reply:
        return {"value": json.dumps(self._sums)}

    def score(self, sums: list[str]) -> Reply:
        return {"value": evaluation.score(sums)}

    def _evaluate(
        self, source: Source, wanted: Iterable[int], parts: int, max_examples: int
    ) -> Iterator[Slice]:
        runner = self._job.runner
        with runner.evaluating():
            for part in wanted:
                sums: evaluation.Sums = {}
                self._sums.append(sums)
                yield from evaluation.evaluate_part(runner, source, part, parts, max_examples, sums)
