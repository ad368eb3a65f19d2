"""The tensors of a module's state dict, and which of them can be trained."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import torch

from holdfast._torch.dtypes import DTYPE_NAMES
from holdfast._torch.embeddings import Embeddings
from holdfast.errors import InputError

# The flat vector holds a count as a float, which is exact up to 2**24.
_LARGEST_COUNT = 1 << 23


@dataclass
class Entry:
    """One tensor of the state dict, under all of its names."""

    names: list[str]
    tensor: torch.Tensor
    # The optimizer's group that trains it.
    group: int | None = None
    # For a buffer: each module that has it, and under what name. `forward` may assign another.
    owners: list[tuple[torch.nn.Module, str]] = field(default_factory=list)
    # In floats, from the start of the flat vector.
    offset: int = 0

    @property
    def name(self) -> str:
        return self.names[0]

    def current(self) -> Any:
        return self.owners[0][0]._buffers[self.owners[0][1]] if self.owners else self.tensor

    def mark(self) -> tuple[int, int]:
        """Changes when the tensor is written to, or given other memory."""
        return self.tensor._version, self.tensor.data_ptr()

    def floats(self, is_frozen: bool) -> int:
        return -(-self.tensor.nbytes // 4) if is_frozen else self.tensor.numel()


def _require_storable(name: str, tensor: Any) -> None:
    if not isinstance(tensor, torch.Tensor):
        raise InputError(f"the model's state has {name}, which is no tensor and cannot be exported")
    if torch.nn.parameter.is_lazy(tensor):
        raise InputError(f"{name} is lazy and has no shape yet; call the model once before fit")
    if tensor.device.type != "cpu":
        raise InputError(
            f"{name} is on {tensor.device}; give holdfast.fit the model on the CPU, and each "
            "worker moves it and its batches to its own GPU"
        )
    if tensor.layout != torch.strided or tensor.dtype not in DTYPE_NAMES:
        raise InputError(f"{name} is {tensor.layout} {tensor.dtype}, which cannot be exported")


def entries_of(
    model: torch.nn.Module, groups: list[dict[str, Any]], embeddings: Embeddings
) -> list[Entry]:
    own = {id(tensor) for tensor in (*model.parameters(), *model.buffers())}
    entries: dict[int, Entry] = {}
    for name, tensor in model.state_dict(keep_vars=True).items():
        if embeddings.rows.has(tensor):
            continue
        _require_storable(name, tensor)
        if not groups and tensor.requires_grad and tensor.numel() > 0:
            raise InputError(f"fit needs an optimizer for {name}, unless that is frozen")
        if id(tensor) not in own:
            raise InputError(f"a state_dict hook makes {name}, which is no parameter or buffer")
        entries.setdefault(id(tensor), Entry([], tensor)).names.append(name)
    for module in model.modules():
        for name, tensor in module._buffers.items():
            if id(tensor) in entries:
                entries[id(tensor)].owners.append((module, name))
    for number, group in enumerate(groups):
        for tensor in group["params"]:
            if embeddings.rows.has(tensor):
                continue
            if id(tensor) not in entries:
                raise InputError(
                    f"the optimizer's group {number} has a tensor of shape {list(tensor.shape)} "
                    "that is not in the model's state_dict; all that is trained must be"
                )
            entry = entries[id(tensor)]
            if entry.group is not None:
                raise InputError(f"the optimizer has {entry.name} twice")
            if tensor.requires_grad and tensor.numel() > 0:
                entry.group = number
    return list(entries.values())


def require_trainable(trained: list[Entry], has_optimizer: bool, has_tables: bool) -> None:
    if has_optimizer and not trained:
        advice = "; leave it out, since each holdfast.Embedding has its own" * has_tables
        raise InputError(f"the optimizer has no parameter that requires a gradient{advice}")
    if not has_optimizer and not has_tables:
        raise InputError("the model has no parameter and no holdfast.Embedding to train")
    by_address: dict[int, Entry] = {}
    for entry in trained:
        if entry.tensor.dtype != torch.float32:
            raise InputError(
                f"{entry.name} is {entry.tensor.dtype}, but trained weights are float32; call "
                'model.float(), and for bf16 arithmetic set train.precision to "bf16"'
            )
        if not entry.tensor.isfinite().all():
            raise InputError(f"{entry.name} is not finite before the first step")
        other = by_address.setdefault(entry.tensor.data_ptr(), entry)
        if other is not entry:
            raise InputError(
                f"{other.name} and {entry.name} share memory, but are two parameters; tie them by "
                "assigning the Parameter itself"
            )


def may_change(entry: Entry) -> bool:
    """Whether it is a buffer whose changes can be averaged."""
    tensor = entry.tensor
    if not entry.owners or entry.group is not None or tensor.numel() == 0:
        return False
    # An expanded tensor cannot be written to.
    if any(
        stride == 0 and size > 1 for stride, size in zip(tensor.stride(), tensor.shape, strict=True)
    ):
        return False
    if tensor.dtype == torch.int64:
        return bool(tensor.abs().max() < _LARGEST_COUNT)
    return tensor.dtype == torch.float32 and bool(tensor.isfinite().all())
