"""Checks the arguments of `holdfast.Embedding`, and gives them PyTorch's defaults."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from holdfast._native import call
from holdfast.errors import InputError

# Those of torch.optim, where they differ from a job file's.
_DEFAULTS: dict[str, dict[str, float]] = {
    "sgd": {"learning_rate": 1e-3},
    "adagrad": {"learning_rate": 1e-2, "epsilon": 1e-10, "initial_accumulator_value": 0},
    # Its epsilon is under the root.
    "rowwise_adagrad": {"learning_rate": 1e-2, "epsilon": 1e-20, "initial_accumulator_value": 0},
    "adam": {"epsilon": 1e-8},
    "adamw": {"epsilon": 1e-8, "weight_decay": 1e-2},
    "rmsprop": {"learning_rate": 1e-2, "epsilon": 1e-8, "rho": 0.99},
}


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):  # NumPy's and PyTorch's numbers
        return value.tolist()
    raise TypeError(f"it takes numbers and texts, not a {type(value).__name__}")


def settle(optimizer: object, **others: object) -> dict[str, Any]:
    """The keys that python/native/table_keys.cc reads, with every default. Raises InputError."""
    if not isinstance(optimizer, Mapping):
        raise InputError(
            'holdfast.Embedding takes an optimizer such as {"type": "adagrad", "learning_rate": '
            f"0.1}}, not {optimizer!r}"
        )
    keys = {key: value for key, value in others.items() if value is not None}
    keys["optimizer"] = _DEFAULTS.get(str(optimizer.get("type")), {}) | dict(optimizer)
    try:
        keys = json.loads(json.dumps(keys, default=_plain, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise InputError(f"holdfast.Embedding: {error}") from None
    settled: dict[str, Any] = call("settle_table", keys=keys)
    rate = settled["optimizer"]["learning_rate"]
    if rate["type"] == "constant" and not rate["warmup_steps"]:
        settled["optimizer"]["learning_rate"] = rate["initial"]
    return settled
