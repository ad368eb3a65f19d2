"""Carries flat vectors between the host and the GPU of a worker that has parameter servers."""

from __future__ import annotations

import functools

import torch

from holdfast._torch.devices import host_floats_at
from holdfast._torch.tensors import Tensors


class Staging:
    """Vectors are given by their addresses. A copy has ended when its call returns."""

    def __init__(self, tensors: Tensors) -> None:
        self._tensors = tensors

    def upload(self, weights: int) -> int:
        """The weights on the GPU, until the next call."""
        return self._vectors[0].copy_(host_floats_at(weights, self._tensors.size)).data_ptr()

    def gradient(self) -> int:
        """Room for a gradient on the GPU."""
        return self._vectors[1].data_ptr()

    def download(self, gradient: int) -> None:
        host_floats_at(gradient, self._tensors.size).copy_(self._vectors[1])

    @functools.cached_property
    def _vectors(self) -> torch.Tensor:
        return torch.empty(
            2, self._tensors.size, dtype=torch.float32, device=self._tensors.device.place
        )
