"""Tries the optimizers that run on the workers, before step 1."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from holdfast._torch.digests import exact_digest
from holdfast._torch.tensors import Tensors
from holdfast._torch.worker_optimizers import Update, WorkerOptimizers
from holdfast.errors import InputError


def try_optimizers(optimizers: WorkerOptimizers, tensors: Tensors) -> dict[str, Any]:
    """The fields of a ProvidedOptimizer. Raises InputError, or what an optimizer does."""
    weights, gradient = optimizers.made_up_vectors()
    layout = optimizers.layout()
    count = len(tensors.trained)

    def stepped(
        before: Sequence[torch.Tensor], has_state: bool, indices: range
    ) -> tuple[torch.Tensor, torch.Tensor]:
        after, state, spent = (vector.clone() for vector in (*before, gradient))
        flags = [(index in indices, index in indices and has_state) for index in range(count)]
        optimizers.step(Update(0, spent.data_ptr(), after.data_ptr(), state.data_ptr(), flags))
        return after, state

    def digest(vectors: Sequence[torch.Tensor], indices: range) -> str:
        ends = [0, *layout.ends]
        own = tensors.trained_at(vectors[0].data_ptr())[indices.start : indices.stop]
        return exact_digest([own, vectors[1][ends[indices.start] : ends[indices.stop]]])

    everything = range(count)
    first = stepped((weights, weights.new_zeros(layout.size)), False, everything)
    second = stepped(first, True, everything)
    rest = optimizers.digest_of_the_rest()
    repeats = digest(stepped(first, True, everything), everything) == digest(second, everything)
    if not repeats or optimizers.digest_of_the_rest() != rest:
        raise InputError(
            f"{optimizers.name()} keeps state outside of optimizer.state[parameter], such as a "
            "count in its groups, which no checkpoint and no new worker would have"
        )
    halves = range(count // 2), range(count // 2, count)
    return {
        "state_ends": layout.ends + [layout.size] * len(tensors.buffers),
        "is_per_tensor": all(
            digest(stepped(first, True, half), half) == digest(second, half) for half in halves
        ),
    }
