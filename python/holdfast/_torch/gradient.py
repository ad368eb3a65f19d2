"""Runs a slice's backward pass, and writes its gradient to the core's flat vector."""

from __future__ import annotations

import functools
from typing import Protocol

import torch

from holdfast._torch.tensors import Tensors
from holdfast.errors import InputError


class Pauses(Protocol):
    """Takes the end of a gradient while the backward pass has yet to reach the rest."""

    # The next pause comes once the flat vector is final from this offset on.
    wanted: int

    def pause(self, final_from: int) -> None: ...


class LateGradient(InputError):
    """A tensor has had more of a gradient after its end had been given away."""


class Gradient:
    """A slice is `begin`, any `backward`, and `finish`."""

    def __init__(self, tensors: Tensors) -> None:
        self._tensors = tensors
        self._address = 0
        self._weight = 0.0
        self._unused: list[int] = []
        # These count the trained tensors that are not written yet, and those before the final ones.
        self._unwritten = self._open = 0
        self._accumulated: set[int] = set()
        self._has_hooks = False
        self._pauses: Pauses | None = None

    def drop(self) -> None:
        for entry in self._tensors.trained:
            entry.tensor.grad = None

    def begin(self, address: int, weight: float) -> None:
        """The vector at `address` will get `weight` times the gradients and the buffers' fall."""
        self._address, self._weight, self._unused = address, weight, []
        self._unwritten = self._open = len(self._tensors.trained)
        self._accumulated.clear()

    def backward(self, loss: torch.Tensor, pauses: Pauses | None) -> None:
        if pauses is not None and not self._has_hooks:
            for index, entry in enumerate(self._tensors.trained):
                hook = functools.partial(self._on_accumulated, index)
                entry.tensor.register_post_accumulate_grad_hook(hook)  # type: ignore[no-untyped-call]
            self._has_hooks = True
        self._pauses = pauses
        try:
            loss.backward()  # type: ignore[no-untyped-call]
        finally:
            self._pauses = None

    def finish(self) -> list[int]:
        """Clears the gradients, and returns the indices of the tensors that had none."""
        for entry in self._tensors.trained[self._unwritten :]:
            if entry.tensor.grad is not None:
                raise LateGradient(
                    f"{entry.name} gets its gradient in several parts, but did not before step 1; "
                    "if it is shared among checkpointed blocks, give them use_reentrant=False"
                )
        self._write_from(0)
        return sorted(self._unused)

    def _on_accumulated(self, index: int, _tensor: torch.Tensor) -> None:
        if self._pauses is None:
            return
        self._accumulated.add(index)
        while self._open - 1 in self._accumulated:
            self._open -= 1
        if 0 < self._open < self._unwritten:
            offset = self._tensors.trained[self._open].offset
            if offset <= self._pauses.wanted:
                self._write_from(self._open)
                self._pauses.pause(offset)

    @torch.no_grad()
    def _write_from(self, first: int) -> None:
        tensors, end = self._tensors, self._unwritten
        if end == len(tensors.trained):
            tensors.zero_gaps(self._address)
            tensors.write_fall_of_buffers(self._address, self._weight)
        views, parts, sources = tensors.trained_at(self._address), [], []
        for index in range(first, end):
            tensor = tensors.trained[index].tensor
            gradient, tensor.grad = tensor.grad, None
            if gradient is None:
                self._unused.append(index)
                views[index].zero_()
            else:
                parts.append(views[index])
                sources.append(gradient.to_dense() if gradient.is_sparse else gradient)
        if parts:
            last = tensors.trained[end - 1]
            span = slice(tensors.trained[first].offset, last.offset + last.tensor.numel())
            run = tensors.whole_at(self._address)[span]
            tensors.device.write_scaled(run, parts, sources, self._weight)
        self._unwritten = first
