"""Holdfast trains a model on many processes. Any may die, and the model comes out the same."""

import importlib
import os
from typing import TYPE_CHECKING

from holdfast._fit import fit
from holdfast._train import train
from holdfast.errors import Error, InputError, Stopped
from holdfast.model import Model, load
from holdfast.records import Records
from holdfast.result import Result

__all__ = ["Error", "InputError", "Model", "Records", "Result", "Stopped", "fit", "load", "train"]

# Otherwise torch.cuda.is_available() starts CUDA, and the workers that `fit` forks cannot use it.
os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")

if TYPE_CHECKING:
    from holdfast.embedding import Embedding as Embedding
    from holdfast.embedding import EmbeddingBag as EmbeddingBag
    from holdfast.ids import hash_ids as hash_ids
    from holdfast.weights import load_into as load_into
else:
    # These need PyTorch, which takes seconds to import and may not be installed.
    _MODULES = {
        "Embedding": "embedding",
        "EmbeddingBag": "embedding",
        "hash_ids": "ids",
        "load_into": "weights",
    }

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module 'holdfast' has no attribute {name!r}")
        return getattr(importlib.import_module(f"holdfast.{_MODULES[name]}"), name)

    def __dir__():
        return [*globals(), *_MODULES]
