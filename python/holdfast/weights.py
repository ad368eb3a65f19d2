"""Gives a PyTorch model the weights that `fit` has saved."""

from __future__ import annotations

from typing import Any, TypeVar

import torch

from holdfast._native import StrPath
from holdfast._torch.stored_rows import SavedModule
from holdfast.errors import InputError

Model = TypeVar("Model", bound=torch.nn.Module)


def load_into(model: Model, model_dir: StrPath, weights: str = "final") -> Model:
    """Loads saved weights into `model`, and returns it. Its tables' rows stay in their files.

    Args:
        model: built as it was for `fit`.
        model_dir: a model directory or an export, on disk or in a bucket.
        weights: "final", "best", or a checkpoint: "step-N" or "latest". On a local disk its rows
            stay readable after a running job has removed it.

    Raises:
        InputError: if there are no such weights, or they do not fit the model.
    """
    saved = SavedModule(model_dir, weights)
    state: dict[str, Any] = {f"{table}.rows": saved.rows(table) for table in saved.tables}
    state |= saved.tensors()
    try:
        model.load_state_dict(state)
    except RuntimeError as error:
        reasons = " ".join(str(error).partition("\n")[2].split()) or str(error)
        raise InputError(f"the weights in {model_dir} do not fit the model: {reasons}") from None
    return model
