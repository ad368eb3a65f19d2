"""Tries the user's code before step 1."""

from __future__ import annotations

import contextlib
import math
from typing import Any, NamedTuple

import torch

from holdfast._torch import hidden_state, seeds
from holdfast._torch.devices import Gpu
from holdfast._torch.digests import exact_digest
from holdfast._torch.embeddings import TrialRows
from holdfast._torch.evaluation import Sums, evaluate_part
from holdfast._torch.gradient import LateGradient, Pauses
from holdfast._torch.job import FitJob
from holdfast._torch.optimizer_trial import try_optimizers
from holdfast._torch.source import Request
from holdfast._torch.step import Computed, uncompiled
from holdfast.errors import InputError

_GIVE_UP = "; or give up equal bytes with repeatable=False"
_OWN_STATE = "Keep state in a persistent buffer, and draw from torch's global generator"


class _Outcome(NamedTuple):
    batch: str
    result: str
    attributes: dict[str, str]


class Tried(NamedTuple):
    """What a trial has found, as JSON."""

    scores: list[str]
    warnings: list[str]
    # The fields of a ProvidedOptimizer, for optimizers that run on the workers.
    provided_optimizer: dict[str, Any] | None
    # The end of a gradient may be given away before the backward pass has ended.
    can_pause: bool


class _EveryPause:
    wanted = 1 << 62

    def pause(self, final_from: int) -> None:
        pass


class Trial:
    """Computes a slice, another, and the first again, and evaluates a batch.

    On the CPU it also leaves PyTorch initialised and the model compiled for the workers that are
    forked next.
    """

    def __init__(self, job: FitJob) -> None:
        self._job = job
        self._gradient = torch.empty(
            job.tensors.size, dtype=torch.float32, device=job.tensors.device.place
        )
        self._rows = TrialRows(job.embeddings, job.keys)

    def run(self) -> Tried:
        """Raises InputError, or what the user's code does."""
        job = self._job
        weights = torch.zeros(job.tensors.whole_size, dtype=torch.float32)
        job.tensors.write_whole(weights.data_ptr())
        job.tensors.load_whole(weights.data_ptr())
        first, other = job.train.trial_requests()
        # After this, a cache that grows with the input has seen both slices by the first outcome.
        self._require_no_writes(other)
        before = self._outcome(first)
        self._outcome(other)
        after = self._outcome(first)
        if job.repeatable:
            self._require_repeat(before, after)
        # Only a GPU has anything to do while its gradient's end travels.
        can_pause = isinstance(job.tensors.device, Gpu) and self._can_pause(first, after)
        sums: Sums = {}
        with job.runner.evaluating():
            warnings = self._warnings_of_a_sum()
            if job.eval is not None:
                next(evaluate_part(job.runner, job.eval, 0, 1, 0, sums), None)
        job.tensors.restore_buffers()
        return Tried(list(sums), warnings, try_optimizers(job), can_pause)

    def _can_pause(self, request: Request, unpaused: _Outcome) -> bool:
        """False if the backward pass changes a buffer, or comes to a tensor twice."""
        try:
            return (
                self._outcome(request, _EveryPause()).result == unpaused.result
                or not self._job.repeatable
            )
        except LateGradient:
            return False

    def _compute(
        self, request: Request, batch: object, examples: int, pauses: Pauses | None = None
    ) -> Computed:
        key = seeds.key_of("trial", request)
        computed = self._job.runner.compute(batch, examples, key, self._gradient.data_ptr(), pauses)
        trains_tensors = len(computed.unused) < len(self._job.tensors.trained)
        if computed.weight > 0 and not trains_tensors and not computed.trains_rows:
            raise InputError(
                "the loss depends on none of the optimizer's parameters; step must compute it "
                "with the model that it is given"
            )
        return computed

    def _outcome(self, request: Request, pauses: Pauses | None = None) -> _Outcome:
        piece = self._job.train.read(request)
        batch = piece.load()
        digest = exact_digest(batch)
        self._job.embeddings.rows.learn_calls_again()
        computed = self._compute(request, batch, piece.examples, pauses)
        result = exact_digest((computed, self._gradient, self._rows.digests()))
        return _Outcome(digest, result, hidden_state.attributes_of(self._job.model))

    def _require_no_writes(self, request: Request) -> None:
        """Finds writes through `.data`, which PyTorch does not count, such as a clamp."""
        tensors = self._job.tensors
        piece = self._job.train.read(request)
        batch = piece.load()
        with uncompiled(), hidden_state.WriteWatch() as watch:
            self._compute(request, batch, piece.examples)
        for entry in tensors.trained + tensors.frozen:
            if entry.tensor.numel() and entry.tensor.untyped_storage().data_ptr() in watch.written:
                raise tensors.changed_by_step(entry)

    def _require_repeat(self, before: _Outcome, after: _Outcome) -> None:
        cause = self._job.train.hidden_state()
        if cause or before.batch != after.batch:
            cause = cause or "a count, or a generator such as np.random.default_rng()"
            raise InputError(
                "train_data does not repeat: a batch depends on those before it. The likely cause "
                f"is {cause}. Draw from torch's, np.random's or random's global generator, which "
                f"are seeded for each example, and change only copies{_GIVE_UP}"
            )
        # Such state may matter only later, as the count of a warm-up does.
        for name, digest in after.attributes.items():
            if digest != before.attributes.get(name):
                raise InputError(
                    f"step does not repeat. The likely cause is {name}, which changes from call "
                    f"to call, and would differ among workers. {_OWN_STATE}{_GIVE_UP}"
                )
        if before.result != after.result:
            threads = ", and try train.threads = 1" * (self._job.keys["train"]["threads"] > 1)
            raise InputError(
                "step does not repeat: the same batch and weights gave another result. The likely "
                "cause is state outside the model, such as a counter, a clock or a generator of "
                f"its own. {_OWN_STATE}{threads}{_GIVE_UP}"
            )

    def _warnings_of_a_sum(self) -> list[str]:
        # The user's code need not be able to take these batches.
        with contextlib.suppress(Exception):
            once, twice = (
                self._job.runner.evaluate(piece.load(), piece.examples, 0)[1]["loss"]
                for piece in self._job.train.once_and_twice()
            )
            if once != 0 and math.isclose(twice, 2 * once, rel_tol=1e-4):
                return [
                    "step returns a sum over its examples, but its loss is taken for their mean, "
                    "so the updates and the scores depend on the size of a slice"
                ]
        return []
