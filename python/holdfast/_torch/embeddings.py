"""The `holdfast.Embedding` modules of a model that is given to `fit`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

from holdfast._handle import Handle
from holdfast._native import StrPath, call
from holdfast._torch.slice_rows import SliceRows
from holdfast._torch.stored_rows import SavedModule
from holdfast.embedding import ROOT_TABLE, Embedding


class Embeddings:
    """Each is a table, under the first name that the state dict has for it."""

    def __init__(self, model: torch.nn.Module) -> None:
        self._modules = [module for module in model.modules() if isinstance(module, Embedding)]
        unnamed = {id(module.placeholder): module for module in self._modules}
        self.tables: dict[str, Embedding] = {}
        for key, tensor in model.state_dict(keep_vars=True).items():
            if id(tensor) in unnamed:
                self.tables[key.rpartition(".")[0] or ROOT_TABLE] = unnamed.pop(id(tensor))
        # By table, as model.json has them.
        self.options = {
            name: module._options() | {"requires_grad": module.placeholder.requires_grad}
            for name, module in self.tables.items()
        }
        self.rows = SliceRows([module.placeholder for module in self.tables.values()])

    def has_trained(self) -> bool:
        return any(options["requires_grad"] for options in self.options.values())

    def describe(self) -> dict[str, dict[str, Any]]:
        """What `torch_tables_in` reads."""
        tables = {}
        for name, options in self.options.items():
            tables[name] = keys = dict(options)
            del keys["padding_idx"]
            if not keys.pop("requires_grad"):
                # A frozen table neither loses rows nor shows any that it will never have.
                keys.pop("expire_after_steps", None)
                keys["init_range"] = 0
        return tables

    def take_over(self) -> None:
        """Readies the modules of a fork of the user's process for training."""
        for module in self._modules:
            module._is_served = True

    def initial_rows(self) -> list[int | None]:
        """By table, the address of the StoredRows that it starts with."""
        return [
            module._stored.address if module._stored else None for module in self.tables.values()
        ]

    def attach_export(self, model_dir: StrPath) -> None:
        if not self.tables:
            return
        saved = SavedModule(model_dir, "final")
        for name, module in self.tables.items():
            module._stored = saved.rows(name)


class TrialRows:
    """Stands in for the servers before step 1."""

    def __init__(self, embeddings: Embeddings, job: Mapping[str, Any]) -> None:
        opened = call("open_trial_rows", job=job, tables=embeddings.describe())
        self._handle = Handle(opened["handle"])
        embeddings.rows.address = opened["rows"]

    def digests(self) -> list[int]:
        """Of the last slice's gradients."""
        hashes: list[int] = call("digest_trial_rows", handle=self._handle.address)
        return hashes
