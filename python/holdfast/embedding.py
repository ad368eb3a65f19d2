"""Modules whose rows live on the parameter servers."""

from __future__ import annotations

import numbers
import weakref
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from holdfast._native import StrPath
from holdfast._torch import table_options
from holdfast._torch.slice_rows import CURRENT_ROWS
from holdfast._torch.stored_rows import SavedModule, StoredRows
from holdfast.errors import InputError

_ADAGRAD = MappingProxyType({"type": "adagrad", "learning_rate": 0.1})
# The name of a table that is the whole model.
ROOT_TABLE = "embedding"


def _as_ids(ids: Any) -> Tensor:
    if not isinstance(ids, Tensor):
        try:
            ids = torch.as_tensor(ids)
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(
                f"ids must be int64 ({error}); holdfast.hash_ids makes them of texts"
            ) from None
    if ids.numel() > 0 and (ids.is_floating_point() or ids.is_complex() or ids.dtype == torch.bool):
        raise InputError(f"ids must be integers, and not {ids.dtype}")
    converted: Tensor = ids.to(torch.int64)
    return converted


class Embedding(torch.nn.Module):
    """A vector for any int64 id, from a table that grows on the servers of `holdfast.fit`.

    `step` may call it any number of times. After `fit`, or `load_into`, it reads the saved rows
    from their file. An id without a row then reads as zeros.

    Args:
        dim: the length of a vector.
        optimizer: the table's own, with the keys of a job file's `[optimizer]`. A type has the rule
            and the defaults of its class in `torch.optim`, and changes only the rows that a batch
            uses.
        min_count: an id gets a row once it has occurred so often.
        expire_after_steps: an id that goes unused for so many steps is forgotten.
        padding_idx: an id that reads as zeros, and never gets a row. `Records` pad with 0.
        init_range: a new row is drawn uniformly from ± this.
    """

    def __init__(
        self,
        dim: int,
        optimizer: Mapping[str, Any] = _ADAGRAD,
        min_count: int = 1,
        expire_after_steps: int | None = None,
        *,
        padding_idx: int | None = None,
        init_range: float = 0.05,
    ) -> None:
        super().__init__()
        self.dim = dim
        self.optimizer = optimizer
        self.min_count = min_count
        self.expire_after_steps = expire_after_steps
        self.padding_idx = padding_idx
        self.init_range = init_range
        for name, value in self._options().items():
            setattr(self, name, value)
        # It stands for the rows when a model is frozen, cast or moved.
        self.placeholder = torch.nn.Parameter(torch.empty(0))
        self._stored: StoredRows | None = None
        # True in the forks of `fit`, where the rows are the servers'.
        self._is_served = False
        # These tell a shared module that a state dict has its rows under another name already.
        self._last_saved: weakref.ref[Tensor] | None = None
        self._last_load: object = None

    @classmethod
    def load(cls, model_dir: StrPath, name: str, weights: str = "final") -> Embedding:
        """The table `name` of a model that `fit` has trained, without the model or its code.

        `model_dir` and `weights` are as for `load_into`.
        """
        saved = SavedModule(model_dir, weights)
        stored = saved.rows(name)
        module = cls(**{key: v for key, v in saved.tables[name].items() if key != "requires_grad"})
        module._stored = stored
        return module

    def forward(self, input: Tensor) -> Tensor:
        """Ids of any shape give vectors of the shape `[*input.shape, dim]`."""
        return self.lookup(input)

    def lookup(self, ids: Any) -> Tensor:
        """The vector of each of `ids`: a tensor, an array, a list or one integer."""
        vectors = self._vectors(ids)
        # PyTorch forbids changing a leaf in place.
        return vectors.clone() if vectors.requires_grad else vectors

    def rows(self, batch_size: int = 65536) -> Iterator[tuple[Tensor, Tensor]]:
        """Every id once, with its vector, in batches of at most `batch_size`."""
        if self._is_served:
            raise InputError("during fit a worker has only the rows that step looks up by id")
        if batch_size < 1:
            raise InputError(f"batch_size must be at least 1, not {batch_size}")
        return (
            (
                ids[start : start + batch_size],
                vectors[start : start + batch_size].to(self.placeholder),
            )
            for ids, vectors in (self._stored.parts() if self._stored else ())
            for start in range(0, len(ids), batch_size)
        )

    def extra_repr(self) -> str:
        shown = {
            "optimizer": self.optimizer["type"],
            "min_count": self.min_count,
            "expire_after_steps": self.expire_after_steps,
            "padding_idx": self.padding_idx,
        }
        return ", ".join([str(self.dim), *(f"{k}={v}" for k, v in shown.items() if v is not None)])

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()  # type: ignore[no-untyped-call]
        return state | {"_last_saved": None, "_last_load": None}

    def _options(self) -> dict[str, Any]:
        """The arguments as they are now, checked and with every default."""
        padding = self.padding_idx
        is_int64 = isinstance(padding, numbers.Integral) and -(2**63) <= int(padding) < 2**63
        if padding is not None and not is_int64:
            raise InputError(f"padding_idx must be an int64 id, not {padding!r}")
        return table_options.settle(
            self.optimizer,
            dim=self.dim,
            min_count=self.min_count,
            expire_after_steps=self.expire_after_steps,
            init_range=self.init_range,
        ) | {"padding_idx": None if padding is None else int(padding)}

    def _vectors(self, ids: Any) -> Tensor:
        if torch.compiler.is_compiling():
            # Decorating `_fetch` would import the compiler in every process.
            fetch = torch.compiler.disable(self._fetch)  # type: ignore[no-untyped-call]
            vectors: Tensor = fetch(ids)
            return vectors
        return self._fetch(ids)

    def _fetch(self, given: Any) -> Tensor:
        ids, placeholder, current = _as_ids(given), self.placeholder, CURRENT_ROWS.get()
        vectors = torch.empty((*ids.shape, self.dim), dtype=torch.float32, device="cpu")
        if current is not None and current.has(placeholder):
            current.look_up(placeholder, ids, self.padding_idx, vectors)
        elif self._is_served:
            raise InputError(
                "during fit only step may call a holdfast.Embedding of the model, on its own "
                "thread and without copying it"
            )
        elif self._stored is not None:
            if self._stored.dim != self.dim:
                raise InputError(f"dim is {self.dim}, but the rows are {self._stored.dim} wide")
            self._stored.look_up(ids.cpu(), self.padding_idx, vectors)
        elif current is not None:
            raise InputError(
                "step calls a holdfast.Embedding that is not among the model's modules, and so has "
                "no table; make it an attribute of one, or put it in an nn.ModuleList"
            )
        else:
            vectors.zero_()
        return vectors.to(placeholder)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        # That asks for the module's own tensors, as `fit` does, and the rows are not among them.
        if keep_vars:
            return
        del destination[f"{prefix}placeholder"]
        if self._is_served:
            raise InputError("during fit a worker has only the rows that step looks up by id")
        earlier = self._last_saved and self._last_saved()
        if earlier is not None and any(tensor is earlier for tensor in destination.values()):
            return
        empty = torch.empty(0, dtype=torch.int64), torch.empty(0, self.dim, dtype=torch.float32)
        ids, vectors = self._stored.whole() if self._stored else empty
        name = prefix or f"{ROOT_TABLE}."
        destination[f"{name}ids"], destination[f"{name}rows"] = ids, vectors
        self._last_saved = weakref.ref(ids)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: Any,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        name = prefix or f"{ROOT_TABLE}."
        ids, vectors = state_dict.pop(f"{name}ids", None), state_dict.pop(f"{name}rows", None)
        if ids is None and vectors is None:
            if self._last_load is not missing_keys:
                missing_keys += [f"{name}ids", f"{name}rows"]
        else:
            try:
                self._stored = self._checked_rows(ids, vectors)
            except InputError as error:
                error_msgs.append(f"the table {name[:-1]}: {error}")
        self._last_load = missing_keys
        state_dict[f"{prefix}placeholder"] = self.placeholder.new_empty(0, device="cpu")
        super()._load_from_state_dict(
            state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs
        )

    def _checked_rows(self, ids: Any, vectors: Any) -> StoredRows | None:
        if not isinstance(vectors, StoredRows):
            are_tensors = isinstance(ids, Tensor) and isinstance(vectors, Tensor)
            if not are_tensors or vectors.dim() != 2 or ids.shape != vectors.shape[:1]:
                raise InputError("it needs ids of the shape [n] and rows of the shape [n, dim]")
        width = vectors.dim if isinstance(vectors, StoredRows) else vectors.shape[1]
        if width != self.dim:
            raise InputError(f"its rows are {width} wide there, and {self.dim} here")
        if isinstance(vectors, StoredRows):
            return vectors
        return StoredRows.copy_of(_as_ids(ids), vectors) if len(ids) > 0 else None


class EmbeddingBag(Embedding):
    """The sum, mean or maximum of each bag's vectors, as of `nn.EmbeddingBag`.

    It has the arguments and methods of `Embedding`, so `lookup` gives single vectors of the same
    table. `padding_idx` is left out of its bag.

    Args:
        mode: "sum", "mean" or "max".
        include_last_offset: whether `offsets` ends with the number of ids.
    """

    def __init__(
        self,
        dim: int,
        optimizer: Mapping[str, Any] = _ADAGRAD,
        min_count: int = 1,
        expire_after_steps: int | None = None,
        *,
        mode: str = "mean",
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        init_range: float = 0.05,
    ) -> None:
        if mode not in ("sum", "mean", "max"):
            raise InputError(f'mode must be "sum", "mean" or "max", not {mode!r}')
        super().__init__(
            dim,
            optimizer,
            min_count,
            expire_after_steps,
            padding_idx=padding_idx,
            init_range=init_range,
        )
        self.mode = mode
        self.include_last_offset = include_last_offset

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        """The bags are 1-D ids cut at `offsets`, or else the last axis of ids with more axes.

        `per_sample_weights` have the shape of `input`, and need the mode "sum".
        """
        if (
            getattr(input, "is_padded", False)
            and self.padding_idx != 0
            and per_sample_weights is None
        ):
            raise InputError(
                "Records have padded these ids with zeros, which would count in their bags; give "
                "the EmbeddingBag padding_idx=0"
            )
        ids, weights = _as_ids(input), per_sample_weights
        vectors = self._vectors(ids).view(-1, self.dim)
        places = torch.arange(ids.numel(), device=ids.device).view(ids.shape)
        spare = None
        if self.padding_idx is not None:
            spare = len(vectors)
            vectors = functional.pad(vectors, (0, 0, 0, 1))
            places = places.masked_fill(ids == self.padding_idx, spare)
        if ids.dim() > 2:
            places = places.flatten(end_dim=-2)
            # Weights of another shape are left for PyTorch to refuse.
            if weights is not None and weights.shape == ids.shape:
                weights = weights.flatten(end_dim=-2)
        # On a GPU, the backward pass of a maximum does not repeat.
        device = torch.device("cpu") if self.mode == "max" else vectors.device
        pooled = functional.embedding_bag(
            places.to(device),
            vectors.to(device),
            offsets if offsets is None else offsets.to(device),
            mode=self.mode,
            per_sample_weights=weights,
            include_last_offset=self.include_last_offset,
            padding_idx=spare,
        ).to(vectors.device)
        return pooled.view(*ids.shape[:-1], self.dim) if ids.dim() > 2 else pooled

    def extra_repr(self) -> str:
        last = ", include_last_offset=True" * bool(self.include_last_offset)
        return f"{super().extra_repr()}, mode={self.mode}{last}"
