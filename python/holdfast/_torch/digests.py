"""Digests of batches and of code."""

from __future__ import annotations

import ast
import dataclasses
import hashlib
import inspect
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch


def _digest(parts: Iterator[bytes]) -> str:
    digest = hashlib.blake2b(digest_size=8)
    for part in parts:
        digest.update(part)
    return digest.hexdigest()


def bytes_of(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor's bytes in row-major order, as uint8."""
    return tensor.detach().reshape(-1).contiguous().view(torch.uint8)


def _parts(value: Any, exact: bool) -> Iterator[bytes]:
    if isinstance(value, np.ndarray | np.generic):
        is_numeric = value.dtype.kind in "biuf" and value.dtype.isnative
        value = torch.from_numpy(np.array(value)) if is_numeric else value.tolist()
    if isinstance(value, torch.Tensor) and value.is_nested:
        value = value.unbind()
    if isinstance(value, torch.Tensor):
        tensor = value.detach() if value.layout == torch.strided else value.to_dense()
        yield repr(tuple(tensor.shape)).encode()
        if exact or not tensor.is_floating_point():
            yield bytes_of(tensor).cpu().numpy().tobytes()
        else:
            sizes = tensor.double().nan_to_num(0, 0, 0).abs().reshape(-1)
            for sample in (sizes, sizes[::3], sizes[: len(sizes) // 2]):
                yield f"{sample.sum():.2e}".encode()
    elif isinstance(value, Mapping):
        for name in sorted(value, key=str):
            yield from _parts((name, value[name]), exact)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _parts(item, exact)
    elif isinstance(value, str | bytes | int | float | None):
        yield ascii(value).encode()
    elif dataclasses.is_dataclass(value):
        yield from _parts(
            [getattr(value, field.name) for field in dataclasses.fields(value)], exact
        )


def exact_digest(value: Any) -> str:
    """Of the tensors, numbers and texts in a batch. Other objects are passed over."""
    return _digest(_parts(value, exact=True))


def rough_digest(value: Any) -> str:
    """As `exact_digest`, but blind to the rounding by which two kinds of processor differ."""
    return _digest(_parts(value, exact=False))


def code_digest(function: Any) -> str | None:
    """Of a function's source without its comments and layout. None if that cannot be found."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    except (OSError, SyntaxError, TypeError):
        return None
    return _digest(iter([ast.unparse(tree).encode()]))
