"""Tries the optimizers that run on the workers, before step 1."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from holdfast._torch.digests import exact_digest
from holdfast._torch.job import FitJob
from holdfast._torch.optimizers import names_of
from holdfast._torch.worker_optimizers import Update
from holdfast.errors import InputError


def try_optimizers(job: FitJob) -> dict[str, Any] | None:
    """The fields of a ProvidedOptimizer, if the job has one.

    Raises InputError, or what an optimizer does.
    """
    optimizers, tensors = job.worker_optimizers, job.tensors
    if optimizers is None:
        return None
    weights, gradient = optimizers.made_up_vectors()
    layout = optimizers.layout()
    everything = range(len(tensors.trained))

    def stepped(before: Sequence[torch.Tensor], indices: range) -> Sequence[torch.Tensor]:
        after, state, spent = (vector.clone() for vector in (*before, gradient))
        has_gradient = [index in indices for index in everything]
        optimizers.step(
            Update(0, spent.data_ptr(), after.data_ptr(), state.data_ptr(), has_gradient)
        )
        return after, state

    def digest(vectors: Sequence[torch.Tensor], indices: range) -> str:
        own = tensors.trained_at(vectors[0].data_ptr())[: len(indices)]
        return exact_digest([own, vectors[1][: [0, *layout.ends][len(indices)]]])

    first = stepped((weights, weights.new_zeros(layout.size)), everything)
    second = stepped(first, everything)

    def repeats(indices: range) -> bool:
        return digest(stepped(first, indices), indices) == digest(second, indices)

    if not repeats(everything):
        raise InputError(
            f"{names_of(job.optimizers.all)} does not repeat: the same weights, gradient and "
            "optimizer.state gave another result. The likely cause is state that is kept elsewhere"
        )
    return {
        "state_ends": layout.ends + [layout.size] * len(tensors.buffers),
        # No trial could show it of other code, whose tensors may meet only now and then.
        "is_per_tensor": job.optimizers.are_pytorchs
        and repeats(everything[: len(everything) // 2]),
    }
