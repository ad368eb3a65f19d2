"""Calls the user's step function."""

from __future__ import annotations

import contextlib
import math
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import torch

from holdfast._torch.devices import Device
from holdfast._torch.embeddings import Embeddings
from holdfast._torch.gradient import Gradient, Pauses
from holdfast._torch.tensors import Tensors
from holdfast.errors import InputError


class Computed(NamedTuple):
    # The sum over the slice: its mean loss times its weight.
    loss: float
    weight: float
    unused: list[int]
    trains_rows: bool


def _one_number(name: str, value: torch.Tensor) -> torch.Tensor:
    if value.numel() != 1:
        raise InputError(
            f"step returns a {name} of shape {list(value.shape)}, but it must be one number: "
            "the mean over the batch"
        )
    return value.detach()


def _scalar(name: str, value: Any) -> float:
    if isinstance(value, torch.Tensor):
        return float(_one_number(name, value))
    try:
        return float(value)
    except (TypeError, ValueError):
        raise InputError(f"step returns a {type(value).__name__} as {name}, not a number") from None


def _split(output: Any, examples: int) -> tuple[Any, float, dict[str, Any]]:
    """The loss, the weight and the metrics in what `step` has returned."""
    if not isinstance(output, Mapping):
        return output, examples, {}
    if "loss" not in output:
        raise InputError(f"step returns {', '.join(map(str, output))}, but no loss")
    weight = _scalar("weight", output.get("weight", examples))
    if not 0 <= weight < math.inf:
        raise InputError(f"step returns a weight of {weight}")
    # A model's own output class, as Hugging Face has, holds logits and caches rather than metrics.
    others = output if type(output) is dict else {}
    metrics = {str(name): others[name] for name in others if name not in ("loss", "weight")}
    return output["loss"], weight, metrics


@contextlib.contextmanager
def uncompiled() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield


class StepRunner:
    """Gives equal results for equal batches, keys and weights, whatever it has done before."""

    def __init__(
        self,
        model: torch.nn.Module,
        step: Callable[[Any, Any], Any],
        tensors: Tensors,
        embeddings: Embeddings,
        train: Mapping[str, Any],
        repeatable: bool,
    ) -> None:
        self._model = model
        self._step = step
        self._tensors = tensors
        self._gradient = Gradient(tensors)
        self._embeddings = embeddings
        self._threads: int = train["threads"]
        self._repeatable = repeatable
        # Autocast belongs to a thread, so a worker's is entered anew if `fit` was called in one.
        self._autocast = torch.bfloat16 if train.get("precision") == "bf16" else None
        if torch.is_autocast_enabled("cpu"):
            self._autocast = torch.get_autocast_dtype("cpu")

    def take_over(self) -> None:
        """Readies the model of a fork of the user's process for training."""
        # Layers that were put in eval mode one by one, such as a frozen batch norm, stay so.
        if not self._model.training:
            self._model.train()
        self._tensors.take_over()
        self._embeddings.take_over()
        self._tensors.device.set_up_process(self._repeatable)

    def move_to(self, device: Device) -> None:
        """Comes after `take_over`, and before any thread is set up."""
        device.set_up_process(self._repeatable)
        device.set_up_thread()
        self._tensors.move_to(device)

    def set_up_thread(self) -> None:
        torch.set_num_threads(self._threads)
        self._tensors.device.set_up_thread()
        if dynamo := sys.modules.get("torch._dynamo"):
            # Otherwise the code that computes a slice depends on the shapes that came before it.
            dynamo.config.automatic_dynamic_shapes = False
            dynamo.config.cache_size_limit = dynamo.config.accumulated_cache_size_limit = 1 << 30

    def compute(
        self, batch: Any, examples: int, key: int, gradient: int, pauses: Pauses | None = None
    ) -> Computed:
        """Writes the sum of the batch's gradients to the address `gradient`, and to its rows."""
        self._gradient.drop()
        moved = self._tensors.device.take(batch)
        with self._embeddings.rows.in_slice(batch, moved):
            loss, weight, _ = self._call(moved, examples, key)
            self._gradient.begin(gradient, weight)
            # A mean over nothing, such as a batch of padding, is not a number.
            read_loss = self._backward(loss, pauses) if weight > 0 else lambda: 0.0
            trains_rows = self._embeddings.rows.take_gradient(weight)
        self._tensors.require_unwritten()
        unused = self._gradient.finish()
        return Computed(read_loss() * weight, weight, unused, trains_rows)

    def _backward(self, loss: Any, pauses: Pauses | None) -> Callable[[], float]:
        """Returns what reads the loss, which a GPU has long before it ends the backward pass."""
        if not getattr(loss, "requires_grad", False):
            _scalar("loss", loss)
            raise InputError(
                "step returns a loss that depends on no trained parameter; it must be the "
                "tensor itself, without .item() or .detach()"
            )
        read_loss = self._tensors.device.read_later(_one_number("loss", loss))
        self._gradient.backward(loss, pauses)
        return read_loss

    def evaluate(self, batch: Any, examples: int, key: int) -> tuple[float, dict[str, float]]:
        """The batch's weight, and its mean loss and metrics. Call it within `evaluating`."""
        moved = self._tensors.device.take(batch)
        with self._embeddings.rows.in_slice(batch, moved):
            loss, weight, metrics = self._call(moved, examples, key)
        return weight, {name: _scalar(name, v) for name, v in ({"loss": loss} | metrics).items()}

    @contextlib.contextmanager
    def evaluating(self) -> Iterator[None]:
        modes = [(module, module.training) for module in self._model.modules()]
        # Compiling for the shape of each part's last batch would outlast the scoring.
        with torch.no_grad(), uncompiled():
            self._model.eval()
            try:
                yield
            finally:
                self._model.train()
                for module, was_training in modes:
                    module.training = was_training

    def _call(self, batch: Any, examples: int, key: int) -> tuple[Any, float, dict[str, Any]]:
        self._tensors.restore_buffers()
        device = self._tensors.device
        device.seed(key)
        if self._autocast is None:
            return _split(self._step(self._model, batch), examples)
        with torch.autocast(device.place.type, self._autocast):
            return _split(self._step(self._model, batch), examples)
