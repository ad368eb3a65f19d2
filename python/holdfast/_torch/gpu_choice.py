"""Decides whether a host's workers use its GPUs.

A process that has started CUDA passes none of it to its forks. So the supervisor, from which all
workers descend, looks for GPUs and tries one in forks of its own.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import torch

from holdfast import _native
from holdfast._torch import forks, user_exceptions, watchdog
from holdfast._torch.devices import Gpu
from holdfast._torch.job import FitJob
from holdfast._torch.trial import Trial, Tried
from holdfast.errors import OutageError

# CUDA's words in a fork of a process that has used it.
_AFTER_FORK = "initialization error"


class GpuChoice(NamedTuple):
    # The fields of a GpuCensus.
    usable: dict[str, Any]
    # The GPU that has passed the trial, if one has. The evaluator takes it.
    ordinal: int | None = None
    # None if the supervisor is to try the job itself.
    tried: Tried | None = None


def _no_gpus(*reasons: str) -> dict[str, Any]:
    return {"gpus": [], "reasons": list(reasons)}


def find_gpus(job: FitJob, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """As `holdfast_find_gpus`."""
    if job.keys["train"].get("device") == "cpu":
        return _no_gpus()
    if torch.version.cuda is None:
        return _no_gpus("this PyTorch was built without CUDA")
    found: dict[str, Any] = forks.call(partial(_native.call, "find_gpus", **arguments))
    if any(_AFTER_FORK in reason for reason in found["reasons"]):
        found["reasons"].append("workers are forks, so the script must not use CUDA before fit")
    return found


def choose(job: FitJob, found: dict[str, Any]) -> GpuChoice:
    """With train.device = "cuda", it raises whatever the trial does."""
    if not found["gpus"]:
        return _on_the_cpu(job, found)
    try:
        tried = Tried(*forks.call(partial(_try_gpu, job, found["own"], found["slices"])))
    except OutageError:
        raise
    except Exception as error:
        if job.keys["train"].get("device") == "cuda":
            raise
        cause = user_exceptions.describe(error)["summary"]
        if "deterministic" in cause:
            cause += " (repeatable=False accepts that)"
        # It comes now, since the trial on the CPU may fail for another reason.
        print(f"warning: the job failed its trial on GPU {found['own']}: {cause}", file=sys.stderr)
        return _on_the_cpu(job, _no_gpus("the job failed its trial on a GPU"))
    return GpuChoice(found, found["own"], tried)


def _on_the_cpu(job: FitJob, census: dict[str, Any]) -> GpuChoice:
    # Autograd starts a thread for each GPU that it sees, and then refuses to work in a fork.
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    if torch.cuda._is_in_bad_fork() and torch._C._cuda_getDeviceCount() > 0:
        # The script has counted the GPUs, so they cannot be hidden.
        return GpuChoice(census, tried=Tried(*forks.call(partial(_try, job))))
    return GpuChoice(census)


def _try(job: FitJob, gpu: Gpu | None = None) -> Tried:
    def run() -> Tried:
        if gpu is not None:
            job.runner.move_to(gpu)
        job.runner.set_up_thread()
        return Trial(job).run()

    return watchdog.run(run, job.keys["cluster"]["wait_seconds"])


def _try_gpu(job: FitJob, ordinal: int, slices: int) -> Tried:
    job.keys["train"]["slices"] = slices
    return _try(job, Gpu(ordinal))
