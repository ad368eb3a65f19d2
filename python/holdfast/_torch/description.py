"""What the core is told of a job, and what a resumed job must agree with."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch

from holdfast._torch.digests import code_digest
from holdfast._torch.job import FitJob
from holdfast._torch.optimizers import names_of
from holdfast._torch.trial import Trial, Tried
from holdfast.errors import InputError

_LOWER_IS_BETTER = re.compile(r"loss|err|nll|mse|mae|mape|perplexity|ppl|entropy|^[wc]er$")
_HIGHER_IS_BETTER = re.compile(r"acc|auc|f1|precision|recall|iou|dice|psnr|top_?\d|hit|ndcg")
# An upgrade may rewrite their modules, which show their options in `extra_repr`.
_LIBRARIES = ("torch.", "holdfast.")
# Below this share of its peak, a rate moves no float32 weight.
_NEGLIGIBLE_RATE = 1e-12
# A job that ends by early stopping may be given any length. Workers replay the steps after these.
_MOST_REPLAYED_STEPS = 1 << 20


class Data(NamedTuple):
    """The identities of a job's sources."""

    train: dict[str, Any]
    eval: dict[str, Any] | None


def identify_data(job: FitJob) -> Data:
    """Comes before any trial."""
    job.runner.set_up_thread()
    data = Data(job.train.identity(), job.eval.identity() if job.eval else None)
    if not job.repeatable:
        data.train.pop("content", None)
    return data


def describe(job: FitJob, data: Data, tried: Tried | None) -> tuple[dict[str, Any], Tried]:
    """What `torch_description` and `prepare_fit` read, with `settle`.

    It tries the job's code, unless a fork has.
    """
    job.runner.set_up_thread()
    model = _model_json(job, data.train)
    findings = [source.findings() for source in (job.train, job.eval) if source]
    notes = [
        *(note for found in findings for note in found.notes),
        f"PyTorch {torch.__version__} with {torch.backends.cpu.get_cpu_capability()}, "
        f"{_counted(job.keys['train']['threads'], 'thread')} in each worker",
        *_check_schedule(job),
    ]
    tried = tried or Trial(job).run()
    job.train.plan_loading()
    for source in filter(None, (job.train, job.eval)):
        source.end_trial()
    if job.worker_optimizers and tried.provided_optimizer:
        notes.append(f"every worker runs {names_of(job.optimizers.all)} itself")
        # Hosts must agree on these, and they compare their model.json.
        model["optimizer_on_workers"] = {
            "is_per_tensor": tried.provided_optimizer["is_per_tensor"],
            "first_state": job.worker_optimizers.digest_of_first_state(),
        }
    if not job.repeatable:
        notes.append("repeatable=False, so a failure may change the model")
    if "features" in job.keys:
        notes.append("following train_data: each segment is scored, trained on once, and saved")
    elif job.eval is None:
        notes.append("no eval_data, so the model will not be evaluated")
    groups = job.optimizers.torch_groups(job.schedule.first)
    described = job.tensors.describe(has_torch_groups=bool(groups)) | {
        "tables": job.embeddings.describe(),
        "groups": groups,
        "code": [model["modules"], model["optimizer"]],
        "model": model,
        "train_data": data.train,
        "train_examples": job.train.length or 0,
        "likely_train_examples": job.train.length or findings[0].likely_length,
        "train_listing": findings[0].listing,
        "eval_data": data.eval,
        "metrics": [tried.scores, code_digest(job.step)],
        "maximize": _maximizes(job, tried.scores),
        "notes": notes,
        "warnings": [warning for found in findings for warning in found.warnings] + tried.warnings,
    }
    if tried.provided_optimizer is not None:
        described["provided_optimizer"] = tried.provided_optimizer
    return described, tried


def settle(job: FitJob, model: dict[str, Any]) -> dict[str, str]:
    """The rest of the description, once the launcher has settled the job's slices."""
    model["batching"]["slices"] = job.keys["train"]["slices"]
    return {"model_json": json.dumps(model, indent=2) + "\n", "summary": _summary(job)}


def require_same(job: FitJob, saved: Mapping[str, Any], wanted: Mapping[str, Any]) -> None:
    """Raises InputError, naming the change, unless the saved model.json fits the wanted one."""
    remedy = "Undo it, or use a new model directory"
    for change in _changes(saved, wanted):
        raise InputError(f"cannot resume with this change: {change}. {remedy}")
    for name, before in saved["code"].items():
        now = wanted["code"].get(name)
        if None not in (before, now) and now != before and not job.allow_code_change:
            raise InputError(
                f"cannot resume with this change: {name} is not the same. {remedy}; "
                "if it computes what it did, pass allow_code_change=True"
            )


def _changes(saved: Mapping[str, Any], wanted: Mapping[str, Any]) -> Iterator[str]:
    def differences(subject: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
        for key in {**old, **new}:
            if old.get(key) != new.get(key):
                before, after = old.get(key, "not there"), new.get(key, "not there")
                yield f"{subject.format(key)} was {before} and is now {after}"

    old_data, new_data = dict(saved["train_data"]), dict(wanted["train_data"])
    contents = {old_data.pop("content", None), new_data.pop("content", None)} - {None}
    yield from differences("train_data's {}", old_data, new_data)
    if len(contents) > 1:
        yield (
            "train_data's examples are not the same (if they are drawn or split at random, seed "
            "that)"
        )
    yield from differences("{}", saved["batching"], wanted["batching"])
    old_tables, new_tables = saved.get("tables", {}), wanted.get("tables", {})
    for name in filter(new_tables.__contains__, old_tables):
        options = (_table_options(name, tables[name]) for tables in (old_tables, new_tables))
        yield from differences("{}", *options)
    yield from differences("{}", saved["modules"], wanted["modules"])

    old, new = saved["optimizer"], wanted["optimizer"]
    for key, subject in (("type", "the optimizer"), ("scheduler", "the scheduler")):
        yield from differences(subject, {key: old[key]}, {key: new[key]})
    yield from differences("the optimizer's group of {}", old["parameters"], new["parameters"])
    for number, (before, after) in enumerate(zip(old["groups"], new["groups"], strict=False)):
        yield from differences(f"the optimizer's {{}} in group {number}", before, after)
    # A job may be lengthened, or shortened, under the same schedule.
    for step, rates in saved["rates"].items():
        now = wanted["rates"].get(step, rates)
        if now != rates:
            yield f"the scheduler's rates for step {step} were {rates} and are now {now}"


def _table_options(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    flat = {f"optimizer.{key}": value for key, value in options["optimizer"].items()}
    flat |= {key: value for key, value in options.items() if key != "optimizer"}
    # Another type has other keys, which would hide it.
    first = {"optimizer.type": flat["optimizer.type"]}
    return {f"{key} of the table {name}": value for key, value in (first | flat).items()}


def _model_json(job: FitJob, train_data: Mapping[str, Any]) -> dict[str, Any]:
    modules = dict(job.model.named_modules(prefix="model"))
    classes = {type(module) for module in modules.values()}
    code: dict[str, object] = {
        f"{kind.__qualname__}.forward": code_digest(kind.forward)
        for kind in sorted(classes, key=lambda kind: (kind.__qualname__, kind.__module__))
        if not kind.__module__.startswith(_LIBRARIES)
    }
    code |= {
        f"{type(each).__qualname__}.step": code_digest(type(each).step)
        for each in job.optimizers.all
        if not type(each).__module__.startswith(_LIBRARIES)
    }
    # The user's own modules seldom show their options, such as a rate of dropout, in `extra_repr`.
    code |= {
        f"{path}.{name}": repr(value)
        for path, module in modules.items()
        for name, value in vars(module).items()
        if not type(module).__module__.startswith(_LIBRARIES)
        and type(value) in (bool, int, float)
        and not name.startswith(("_", "training"))
    }
    train = job.keys["train"]
    replayed = min(job.steps() or 1024, _MOST_REPLAYED_STEPS)
    sampled_steps = [1 << power for power in range(replayed.bit_length())]
    return {
        "provider": "pytorch",
        "torch": torch.__version__,
        "modules": {name: _signature(module) for name, module in modules.items()},
        "code": code,
        **({"tables": job.embeddings.options} if job.embeddings.tables else {}),
        "optimizer": {
            "type": names_of(job.optimizers.all),
            "scheduler": names_of(job.optimizers.schedulers),
            "groups": job.schedule.first,
            "parameters": {entry.name: entry.group for entry in job.tensors.trained},
        },
        # Rounded, since hosts' cosines may differ in the last bit.
        "rates": {
            str(step): [float(f"{rate:.6g}") for rate in job.schedule.rates_at(step - 1)]
            for step in (sampled_steps if job.optimizers.schedulers else [])
        },
        "batching": {
            "batch_size": train["batch_size"],
            "slices": train["slices"],
            "shuffle": job.shuffle,
        },
        "train_data": train_data,
    }


def _signature(module: torch.nn.Module) -> str:
    options = re.sub(r" at 0x[0-9a-f]+", "", module.extra_repr())
    return f"{type(module).__name__}({options})"


def _check_schedule(job: FitJob) -> Iterator[str]:
    """Steps the scheduler through the whole job, so that it fails now if it ever will."""
    steps = job.steps()
    if steps is None or not job.optimizers.schedulers:
        return
    if steps > _MOST_REPLAYED_STEPS:
        job.schedule.at(_MOST_REPLAYED_STEPS)
        return
    rates = [max(job.schedule.rates_at(version)) for version in range(steps)]

    peak = max(rates)
    # Such an optimizer may work out a rate of its own, which a scheduler only reports.
    if peak == 0 and not job.optimizers.are_pytorchs:
        return
    yield f"the learning rate goes from {rates[0]:.3g} to {rates[-1]:.3g}, and peaks at {peak:.3g}"
    idle = sum(rate <= peak * _NEGLIGIBLE_RATE for rate in rates)
    if idle > max(steps // 2, 1) and not job.keys["eval"].get("patience"):
        raise InputError(
            f"the learning rate is next to 0 for {idle:,} of the job's {steps:,} steps; the "
            "scheduler is stepped after every update, so its lengths must be in steps, not epochs"
        )


def _maximizes(job: FitJob, scores: list[str]) -> bool:
    monitor: str = job.keys["eval"]["monitor"]
    if job.eval is None:
        if job.keys["eval"].get("patience"):
            raise InputError("eval.patience needs eval_data")
        return False
    if monitor not in scores:
        raise InputError(f"eval.monitor is {monitor}, but step returns {', '.join(scores)}")
    if job.maximize is not None:
        return bool(job.maximize)
    lower, higher = (
        words.search(monitor.lower()) for words in (_LOWER_IS_BETTER, _HIGHER_IS_BETTER)
    )
    if bool(lower) == bool(higher):
        raise InputError(f"say whether a higher {monitor} is better, with maximize=True or False")
    return bool(higher)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _summary(job: FitJob) -> str:
    train = job.keys["train"]
    parts = [_counted(sum(entry.tensor.numel() for entry in job.tensors.trained), "parameter")]
    if job.embeddings.tables:
        parts[0] += f" and {_counted(len(job.embeddings.tables), 'table')}"
    if job.train.length is not None:
        parts.append(_counted(job.train.length, "example"))
    if train["mode"] == "async":
        parts.append(
            f"async batches of {train['batch_size']} from {_counted(train['slices'], 'lane')}"
        )
    else:
        parts.append(f"batches of {train['batch_size']} in {_counted(train['slices'], 'slice')}")
    return ", ".join(parts)
