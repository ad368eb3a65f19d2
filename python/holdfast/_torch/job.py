"""What `fit` was given."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from holdfast._native import StrPath
from holdfast._torch.datasets import DatasetSource
from holdfast._torch.embeddings import Embeddings
from holdfast._torch.optimizers import Optimizers, names_of
from holdfast._torch.records import record_sources
from holdfast._torch.schedule import Schedule
from holdfast._torch.source import Source
from holdfast._torch.step import StepRunner
from holdfast._torch.tensors import Tensors
from holdfast._torch.worker_optimizers import WorkerOptimizers
from holdfast.errors import InputError


def _choose_all_reduce(train: dict[str, Any], optimizers: str | None) -> None:
    for key, with_servers in (("strategy", "parameter_server"), ("mode", "async")):
        if train.get(key) == with_servers:
            raise InputError(
                f'train.{key} is "{with_servers}", but {optimizers} can run only on all-reduce '
                "workers; servers have torch.optim's SGD, Adam, AdamW, Adagrad and RMSprop"
            )
    train["strategy"] = "allreduce"


class FitJob:
    """Made in the user's process, where it changes nothing and runs none of their code."""

    def __init__(
        self,
        keys: dict[str, Any],
        *,
        model: torch.nn.Module,
        step: Callable[[Any, Any], Any],
        optimizer: Any,
        scheduler: Any,
        train_data: Any,
        eval_data: Any,
        collate_fn: Callable[[list[Any]], Any] | None,
        shuffle: bool,
        maximize: bool | None,
        repeatable: bool,
        allow_code_change: bool,
        model_dir: StrPath,
    ) -> None:
        if not isinstance(model, torch.nn.Module):
            raise InputError(f"the model is a {type(model).__name__}, not a torch.nn.Module")
        if not callable(step):
            raise InputError("step must be a function of the model and a batch")
        if eval_data is train_data:
            raise InputError("eval_data is train_data, so its scores would say nothing")
        self.optimizers = Optimizers(optimizer, scheduler)

        # The job file's keys, with every default.
        self.keys = keys
        self.model = model
        self.step = step
        self.shuffle = bool(shuffle)
        self.maximize = maximize
        self.repeatable = repeatable
        self.allow_code_change = allow_code_change
        self.schedule = Schedule(self.optimizers)
        self.embeddings = Embeddings(model)
        if self.embeddings.tables:
            keys["has_tables"] = True
        self.tensors = Tensors(model, self.optimizers.groups, self.embeddings)
        self.worker_optimizers: WorkerOptimizers | None = None
        if self.optimizers.run_on_workers:
            _choose_all_reduce(keys["train"], names_of(self.optimizers.all))
            self.worker_optimizers = WorkerOptimizers(self.optimizers, self.schedule, self.tensors)
        self.runner = StepRunner(
            model, step, self.tensors, self.embeddings, keys["train"], repeatable
        )
        train, evaluation = record_sources(train_data, eval_data, keys, shuffle, model_dir)
        if collate_fn is not None and train is not None and (evaluation or eval_data is None):
            raise InputError("collate_fn does not apply to Records, which make their own batches")
        if train is None:
            train = DatasetSource("train_data", train_data, keys, collate_fn, shuffle)
        if evaluation is None and eval_data is not None:
            evaluation = DatasetSource("eval_data", eval_data, keys, collate_fn, shuffle=False)
        self.train: Source = train
        self.eval: Source | None = evaluation

    def steps(self) -> int | None:
        """The number of updates in the whole job, if it is known."""
        train = self.keys["train"]
        limits = [train["max_steps"]] if train.get("max_steps") else []
        if train.get("epochs") and self.train.length is not None:
            limits.append(train["epochs"] * -(-self.train.length // train["batch_size"]))
        return min(limits, default=None)
