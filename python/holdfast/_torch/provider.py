"""The Python half of python/native/torch_provider.cc."""

from __future__ import annotations

import ctypes
import json
import math
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from holdfast import _native
from holdfast._torch import description, evaluation, user_exceptions
from holdfast._torch.devices import Gpu
from holdfast._torch.gradient import Pauses
from holdfast._torch.job import FitJob
from holdfast._torch.pausing import PausingThread
from holdfast._torch.slice_rows import NoRows
from holdfast._torch.source import Cursor, Request, Slice, Source
from holdfast._torch.staging import Staging
from holdfast._torch.worker_optimizers import Update
from holdfast.errors import Error, InputError

_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p)

# Slices. Comparing the module with its version costs as much as loading it.
_COMPARE_WEIGHTS_EVERY = 16

Reply = dict[str, Any]


class Provider:
    """Its public methods are the ones that the core calls, from one thread at a time.

    Each returns a reply as python/native/callback.h has it.
    """

    def __init__(
        self,
        job: FitJob,
        model: dict[str, Any],
        ordinal: int | None,
        can_pause: bool,
        fork: Callable[[list[int]], int],
    ) -> None:
        """`model` is model.json. `ordinal` is of the GPU that has passed the trial, if one has."""
        self._job = job
        self._model = model
        self._gpu = None if ordinal is None else Gpu(ordinal)
        self._can_pause = can_pause
        self._pausing: PausingThread[Reply] | None = None
        # Set if the model is on a GPU, and the core's weights and gradients are not.
        self._staging: Staging | None = None
        self._fork = fork
        self._callback = _CALLBACK(self._dispatch)
        self.address = ctypes.cast(self._callback, ctypes.c_void_p).value
        self._thread = threading.local()
        # By slot: the number of examples, and their batch or what loading it has raised.
        self._slots: dict[int, tuple[int, Any]] = {}
        # Whether the model has the weights that the core last held. An evaluation replaces them.
        self._has_held_weights = False
        # Their address on the device.
        self._loaded = 0
        self._batches: Iterator[Slice] = iter(())
        self._sums: list[evaluation.Sums] = []

    def _dispatch(self, method: bytes, arguments: bytes, destination: int) -> None:
        try:
            # Anything else would change the model in the middle of a backward pass.
            if self._pausing is not None and method != b"resume":
                self._pausing.resume(0)
            reply = getattr(self, method.decode())(**json.loads(arguments))
        except NoRows:
            reply = {"value": None}
        except Error as error:
            reply = {"error": str(error), "is_input": isinstance(error, InputError)}
        except BaseException as error:
            exception = user_exceptions.describe(error)
            is_input = not self._job.tensors.device.has_failed(error)
            reply = {"error": exception["summary"], "is_input": is_input, "exception": exception}
        _native.reply(destination, reply)

    def _set_up_thread(self) -> None:
        if not hasattr(self._thread, "is_set_up"):
            # ctypes would make and destroy the thread's Python state for each call.
            ctypes.pythonapi.PyGILState_Ensure()
            self._thread.is_set_up = True
            if self._gpu is not None and self._job.tensors.device is not self._gpu:
                self._job.runner.move_to(self._gpu)
            self._job.runner.set_up_thread()

    # For the supervisor.

    def settle(self, slices: int) -> Reply:
        self._job.keys["train"]["slices"] = slices
        return {"value": description.settle(self._job, self._model)}

    def require_same(self, model_json: str) -> Reply:
        description.require_same(self._job, json.loads(model_json), self._model)
        return {"value": None}

    def initial_weights(self, weights: int) -> Reply:
        self._job.tensors.write_whole(weights)
        return {"value": self._job.embeddings.initial_rows()}

    def fork_worker(self, files: list[int]) -> Reply:
        return {"value": self._fork(files)}

    # For workers and the evaluator, before all else.

    def place_replica(self, slices: int, gpu: dict[str, Any] | None = None) -> Reply:
        self._job.keys["train"]["slices"] = slices
        if gpu is not None:
            self._gpu = Gpu(gpu["ordinal"], gpu["stream"])
            if not gpu["holds_weights"]:
                self._staging = Staging(self._job.tensors)
            elif self._can_pause:
                self._pausing = PausingThread(self._job.runner.set_up_thread)
        return {"value": None}

    # For training.

    def open_training(self, frozen: int) -> Reply:
        self._set_up_thread()
        self._job.tensors.load_frozen(frozen)
        if self._job.worker_optimizers is not None:
            self._job.worker_optimizers.layout()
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

    def compute(self, offset: int, **arguments: Any) -> Reply:
        """It may pause once the gradient is final from `offset` on, and `resume` then goes on."""
        if self._pausing is None or offset == 0:
            return self._compute(None, **arguments)
        work = partial(self._compute, self._pausing, **arguments)
        return self._paused_at(self._pausing.start(work, offset))

    def resume(self, offset: int) -> Reply:
        assert self._pausing is not None
        return self._paused_at(self._pausing.resume(offset))

    def update(self, **arguments: Any) -> Reply:
        assert self._job.worker_optimizers is not None
        # PyTorch counts the optimizer's writes as the module's.
        self._has_held_weights = False
        try:
            self._job.worker_optimizers.step(Update(**arguments))
        except BaseException as error:
            exception = self._describe_failure(error)
            return {"value": exception["summary"], "exception": exception}
        return {"value": None}

    def _paused_at(self, offset: int) -> Reply:
        assert self._pausing is not None
        return {"value": {"final_from": offset}} if offset > 0 else self._pausing.result()

    def _describe_failure(self, error: BaseException) -> dict[str, Any]:
        """Raises `error` again if it is to end this worker, and not the job."""
        if self._job.tensors.device.has_failed(error):
            raise error
        return user_exceptions.describe(error)

    def _compute(
        self,
        pauses: Pauses | None,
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
            self._loaded = self._staging.upload(weights) if self._staging else weights
            job.tensors.load(self._loaded)
            self._has_held_weights = True
        written = self._staging.gradient() if self._staging else gradient
        try:
            if isinstance(batch, BaseException):
                raise batch
            computed = job.runner.compute(batch, examples, noise, written, pauses)
            if noise % _COMPARE_WEIGHTS_EVERY == 0:
                job.tensors.require_same(self._loaded)
            reply: Reply = {"value": computed._asdict() | {"groups": job.schedule.at(version)}}
            if not math.isfinite(computed.loss):
                remedy = "try clip_norm, or a lower learning rate in a new model directory"
                reply["value"] = {"failure": f"the loss is not finite ({computed.loss}); {remedy}"}
        except NoRows:
            raise
        except BaseException as error:
            exception = self._describe_failure(error)
            job.tensors.whole_at(written).zero_()
            self._has_held_weights = False
            reply = {"value": {"failure": exception["summary"]}, "exception": exception}
        if self._staging:
            self._staging.download(gradient)
        return reply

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
