"""Tries the user's code before step 1."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch

from holdfast._torch import seeds
from holdfast._torch.digests import exact_digest
from holdfast._torch.evaluation import Sums, evaluate_part
from holdfast._torch.job import FitJob
from holdfast._torch.source import Request
from holdfast.errors import InputError

_GIVE_UP = "; or give up equal bytes with repeatable=False"


class _Outcome(NamedTuple):
    batch: str
    result: str
    # By name, a digest of what the modules hold outside their state dict.
    attributes: dict[str, str]
    unsaved_buffers: dict[str, tuple[torch.Size, str]]


class Trial:
    """Computes a slice, another, and the first again, and evaluates a batch.

    It also leaves PyTorch initialised and the model compiled for the workers that are forked next.
    """

    def __init__(self, job: FitJob) -> None:
        self._job = job
        self._weights = torch.zeros(job.tensors.whole_size, dtype=torch.float32)
        self._gradient = torch.empty(job.tensors.size, dtype=torch.float32)

    def run(self) -> list[str]:
        """The names of the scores. Raises InputError, or what the user's code does."""
        job = self._job
        job.tensors.write_whole(self._weights.data_ptr())
        job.tensors.load(self._weights.data_ptr())
        first, other = job.train.trial_requests()
        before = self._compute(first)
        self._compute(other)
        after = self._compute(first)
        self._require_same_weights()
        if job.repeatable:
            self._require_repeat(before, after)
        job.train.plan_loading()
        sums: Sums = {}
        if job.eval is not None:
            with job.runner.evaluating():
                next(evaluate_part(job.runner, job.eval, 0, 1, 0, sums), None)
            job.eval.end_trial()
        job.train.end_trial()
        job.tensors.restore_buffers()
        return list(sums)

    def _compute(self, request: Request) -> _Outcome:
        job = self._job
        piece = job.train.read(request)
        batch = piece.load()
        digest = exact_digest(batch)
        key = seeds.key_of("trial", request)
        computed = job.runner.compute(batch, piece.examples, key, self._gradient.data_ptr())
        attributes, buffers = {}, {}
        for path, module in job.model.named_modules(prefix="model"):
            for name, value in vars(module).items():
                if name not in ("_parameters", "_buffers", "_modules"):
                    attributes[f"{path}.{name}"] = exact_digest(_state_of(value))
            for name in module._non_persistent_buffers_set:
                if (buffer := module._buffers.get(name)) is not None:
                    buffers[f"{path}.{name}"] = (buffer.shape, exact_digest(buffer))
        return _Outcome(digest, exact_digest((computed, self._gradient)), attributes, buffers)

    def _require_same_weights(self) -> None:
        """Finds writes through `.data` too, which PyTorch does not count."""
        tensors = self._job.tensors
        now = torch.zeros_like(self._weights)
        tensors.write_whole(now.data_ptr())
        differs = now.view(torch.int32) != self._weights.view(torch.int32)
        for entries, is_frozen in ((tensors.trained, False), (tensors.frozen, True)):
            for entry in entries:
                if differs.narrow(0, entry.offset, entry.floats(is_frozen)).any():
                    raise tensors.changed_by_step(entry)

    def _require_repeat(self, before: _Outcome, after: _Outcome) -> None:
        if before.batch != after.batch:
            raise InputError(
                "train_data does not repeat: the same examples gave another batch the second time. "
                "The dataset or collate_fn probably keeps a count or a generator of its own, such "
                "as np.random.default_rng(). Draw from torch's, np.random's or random's global "
                "generator, which are seeded for each example" + _GIVE_UP
            )
        for name, (shape, digest) in before.unsaved_buffers.items():
            now = after.unsaved_buffers.get(name)
            if now is not None and now[0] == shape and now[1] != digest:
                raise InputError(
                    f"step changes {name}, which no checkpoint would keep. Register that buffer "
                    "without persistent=False" + _GIVE_UP
                )
        if before.result == after.result:
            return
        changed = [
            name for name, old in before.attributes.items() if after.attributes.get(name) != old
        ]
        if changed:
            cause = (
                f"The likely cause is {changed[0]}, which changes from call to call. Keep state in "
                "a registered buffer, and draw from torch's global generator"
            )
        else:
            cause = (
                "The likely cause is state outside the model, such as a counter, a clock or a "
                "generator of its own. Keep state in a registered buffer, and draw from torch's "
                "global generator"
            )
            if self._job.keys["train"]["threads"] > 1:
                cause += ", and try train.threads = 1"
        raise InputError(
            f"step does not repeat: the same batch and weights gave another result. {cause}"
            + _GIVE_UP
        )


def _state_of(value: Any) -> Any:
    if isinstance(value, torch.Generator):
        return value.get_state()
    if hasattr(value, "bit_generator"):
        return value.bit_generator.state
    return value
