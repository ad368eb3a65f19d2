"""`holdfast.fit`."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from holdfast import _native
from holdfast._native import StrPath
from holdfast.errors import InputError
from holdfast.records import followed_keys
from holdfast.result import Result

if TYPE_CHECKING:
    import torch
    from torch.optim import Optimizer
    from torch.optim.lr_scheduler import LRScheduler

Model = TypeVar("Model", bound="torch.nn.Module")

_RUN_SETTINGS = (
    "seed=",
    "train.",
    "eval.",
    "checkpoint.",
    "cluster.",
    "optimizer.clip_norm=",
    "optimizer.clip_value=",
)


def fit(
    model: Model,
    step: Callable[[Model, Any], torch.Tensor | Mapping[str, Any]],
    train_data: Any,
    *,
    model_dir: StrPath,
    optimizer: Optimizer | Sequence[Optimizer] | None = None,
    scheduler: LRScheduler | Sequence[LRScheduler] | None = None,
    clip_norm: float | None = None,
    batch_size: int = 32,
    slices: int | None = None,
    epochs: int | None = None,
    steps: int | None = None,
    eval_data: Any = None,
    collate_fn: Callable[[list[Any]], Any] | None = None,
    shuffle: bool = True,
    seed: int = 0,
    workers: int | None = None,
    servers: int | None = None,
    settings: Mapping[str, object] | None = None,
    maximize: bool | None = None,
    repeatable: bool = True,
    allow_code_change: bool = False,
    from_step: int | None = None,
    listen: str | None = None,
) -> Result:
    """Trains `model`, or resumes its training in `model_dir`, and gives it the final weights.

    Args:
        model: on the CPU, with float32 parameters or `holdfast.Embedding` modules to train.
            On a host with GPUs, each worker moves it and its batches to its own.
        step: takes the model and a batch. It returns the mean loss, or a dictionary with `loss`,
            other scalars as metrics, and optionally the `weight` that these are means over. Any
            worker may call it, and more than once for a batch, so it must keep no state.
        train_data: a map-style dataset, or `Records`.
        model_dir: a folder, or a gs:// or s3:// URL, for checkpoints, logs and the export.
        optimizer: a new one, or a list of them. It is read, and not changed. Any but SGD, Adam,
            AdamW, Adagrad and RMSprop runs on every worker, under all-reduce. Tables have their
            own, so a model that trains nothing else has none.
        scheduler: one or a list, stepped after every update. It too is not changed.
        clip_norm: as `clip_grad_norm_`, on the whole batch's gradient.
        batch_size: the examples in one update, however many workers there are.
        slices: the micro-batches of a batch. `step` gets one at a time, and they are shared among
            the workers.
        epochs: the job ends after these, or after `steps`, whichever comes first.
        steps: a number of updates.
        eval_data: a dataset to score with `step`, at the end and as `eval.*` settings ask.
        collate_fn: makes a batch from a list of examples, as for a DataLoader.
        shuffle: whether each epoch has an order of its own, rather than the dataset's.
        seed: decides that order, and all that `step` and the dataset draw at random.
        workers: worker processes. Under a launcher, that decides.
        servers: parameter servers, or 0 for all-reduce.
        settings: keys of a job file's train, eval, checkpoint and cluster tables.
        maximize: whether a higher `eval.monitor` is better, where its name does not say.
        repeatable: False accepts code that does not repeat, and gives up equal bytes.
        allow_code_change: True resumes although a module's `forward` or attributes have changed.
        from_step: goes back to the checkpoint of this step, or with 0 starts again.
        listen: where to serve the job's page: "[HOST:]PORT" or "none".

    Raises:
        InputError: for what is found wrong before step 1.
        Error: if the job fails.
        Stopped: if the job is stopped. Ctrl-C raises KeyboardInterrupt. Both save it first.
        Exception: whatever `step`, the model or the dataset has raised in a worker.
    """
    if importlib.util.find_spec("torch") is None:
        raise ModuleNotFoundError("holdfast.fit needs PyTorch: pip install torch", name="torch")
    from holdfast._torch.job import FitJob
    from holdfast._torch.supervisor import run_job

    given = {
        "seed": seed,
        "optimizer.clip_norm": clip_norm,
        "train.batch_size": batch_size,
        "train.slices": slices,
        "train.epochs": epochs,
        "train.max_steps": steps,
    }
    overrides = _native.overrides({key: value for key, value in given.items() if value is not None})
    overrides += _native.overrides(settings)
    job = FitJob(
        _settle(overrides, train_data),
        model=model,
        step=step,
        optimizer=optimizer,
        scheduler=scheduler,
        train_data=train_data,
        eval_data=eval_data,
        collate_fn=collate_fn,
        shuffle=shuffle,
        maximize=maximize,
        repeatable=repeatable,
        allow_code_change=allow_code_change,
        model_dir=model_dir,
    )
    launch = {
        "model_dir": _native.path_bytes(model_dir),
        "workers": _native.count("workers", workers, least=1, most=4096),
        "servers": _native.count("servers", servers, least=0, most=4096),
        "from_step": _native.count("from_step", from_step, least=0, most=2**63),
        "listen": None if listen is None else str(listen),
        "has_default_slices": not any(each.startswith("train.slices=") for each in overrides),
    }
    if launch["servers"] == 0 and job.embeddings.tables:
        raise InputError(
            f"servers=0 leaves no server for the table {next(iter(job.embeddings.tables))}; the "
            'setting "train.strategy": "allreduce" all-reduces the rest, with tables on servers'
        )
    return run_job(job, launch)


def _settle(overrides: list[str], train_data: object) -> dict[str, Any]:
    """The job as the core reads it, with every default."""
    for override in overrides:
        if not override.startswith(_RUN_SETTINGS):
            raise InputError(
                f"{override.partition('=')[0]} is not a setting of holdfast.fit, which takes those "
                "of train, eval, checkpoint and cluster"
            )
    try:
        job: dict[str, Any] = _native.call(
            "settle_job",
            job={"provider": "pytorch", **followed_keys(train_data)},
            overrides=overrides,
        )
    except InputError as error:
        raise InputError(str(error).removeprefix("--set ")) from None
    if job["eval"].get("images"):
        raise InputError("eval.images is for built-in models")
    return job
