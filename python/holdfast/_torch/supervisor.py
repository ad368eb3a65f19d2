"""Runs a job in a fork of the user's process, which itself only waits.

The user's process keeps its threads, signal handlers, generators and PyTorch settings, and has the
final weights loaded into its model:

    the user's process
    └── the supervisor: tries the code, and then is launch/train.cc's `train`
        ├── on a host with GPUs, a fork that tries the code in its place
        ├── the master and the servers: the `holdfast` command
        ├── the template
        └── workers and the evaluator: forks of the template
"""

from __future__ import annotations

import ctypes
import faulthandler
import json
import mmap
import os
import signal
import sys
import time
from collections.abc import Mapping
from functools import partial
from typing import Any

import torch

from holdfast import _native, errors
from holdfast._relay import Relay, in_notebook
from holdfast._torch import description, forks, gpu_choice, user_exceptions, watchdog
from holdfast._torch.gpu_choice import GpuChoice
from holdfast._torch.job import FitJob
from holdfast._torch.provider import Provider
from holdfast._torch.template import Template
from holdfast._torch.trial import Tried
from holdfast.result import Result

_OUTAGE_PAUSE_SECONDS = 1


def run_job(job: FitJob, launch: Mapping[str, Any]) -> Result:
    """`launch` has what `options_in` of python/native/fit.cc reads."""
    # The supervisor puts the export's weights here.
    weights = mmap.mmap(-1, 4 * job.tensors.whole_size)
    address = ctypes.addressof(ctypes.c_char.from_buffer(weights))
    arguments = {
        **launch,
        "job": job.keys,
        "command": _native.path_bytes(_native.COMMAND),
        "weights": address,
        "draws_bar": in_notebook(),
        "began": time.time(),
    }
    text = bytearray()
    with weights, Relay() as relay:
        report = relay.pipe(text.extend)
        status = relay.wait(forks.fork(partial(_main, os.getpid(), relay, report, job, arguments)))
        if status != 0:
            raise errors.for_death(status)
        outcome = json.loads(text)
        if outcome.get("result"):
            job.tensors.load_whole(address)
            job.embeddings.attach_export(os.fsdecode(bytes(launch["model_dir"])))
    return _result_of(outcome, job)


def _result_of(outcome: Mapping[str, Any], job: FitJob) -> Result:
    status, line, result = outcome["exit_status"], outcome["line"], outcome.get("result")
    # An evaluation that raises does not end a job, and the last one comes after the export.
    lacks_scores = result and job.eval is not None and not result["eval"]
    for exception in outcome["exceptions"]:
        if lacks_scores or (status != 0 and exception["summary"] in line):
            raise user_exceptions.rebuild(exception)
    if status != 0:
        raise errors.for_status(status, line)
    return Result.of_outcome(outcome)


def _main(user: int, relay: Relay, report: int, job: FitJob, arguments: dict[str, Any]) -> None:
    _leave_users_process(user, relay)
    job.runner.take_over()
    try:
        outcome = _supervise(job, arguments)
    except errors.OutageError as outage:
        outcome = {"exit_status": 143, "line": f"stopped: {outage}", "exceptions": []}
        print(outcome["line"])
    except errors.Error as error:
        outcome = {"exit_status": 2 if isinstance(error, errors.InputError) else 1}
        outcome |= {"line": str(error), "exceptions": []}
    with open(report, "w", encoding="ascii") as file:
        json.dump(outcome, file)


def _leave_users_process(user: int, relay: Relay) -> None:
    os.setpgid(0, 0)
    forks.die_with(user)
    # Python's handlers would never run, since the main thread stays in C++.
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(relay.stdout, 1)
    os.dup2(relay.stderr, 2)
    sys.stdout, sys.stderr = (
        open(descriptor, "w", buffering=1, errors="backslashreplace", closefd=False)  # noqa: SIM115
        for descriptor in (1, 2)
    )
    # A crash in C code then shows where the Python code was.
    faulthandler.enable(all_threads=False)
    forks.reopen_files()
    _native.call("set_up_process")
    torch.set_num_threads(1)
    # A pool of compilers would not serve the forks.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    if inductor := sys.modules.get("torch._inductor.config"):
        inductor.compile_threads = 1  # type: ignore[attr-defined]


def _describe(job: FitJob, found_gpus: dict[str, Any]) -> tuple[dict[str, Any], Tried, GpuChoice]:
    """Waits out an outage of the bucket that holds `Records`, as launch/outages.h does."""
    limit = job.keys["cluster"]["wait_seconds"]
    deadline = time.monotonic() + limit
    while True:
        try:
            job.train.await_data()
            data = watchdog.run(partial(description.identify_data, job), limit)
            gpus = gpu_choice.choose(job, found_gpus)
            return *watchdog.run(partial(description.describe, job, data, gpus.tried), limit), gpus
        except errors.OutageError as outage:
            if time.monotonic() + _OUTAGE_PAUSE_SECONDS > deadline:
                raise
            for source in (job.train, job.eval):
                if source:
                    source.end_trial()
            again = f"trying again until {limit:g} s have passed (cluster.wait_seconds)"
            print(f"warning: {outage}; {again}", file=sys.stderr)
            time.sleep(_OUTAGE_PAUSE_SECONDS)


def _supervise(job: FitJob, arguments: dict[str, Any]) -> dict[str, Any]:
    arguments["found_gpus"] = arguments["usable_gpus"] = {"gpus": [], "reasons": []}
    try:
        arguments["found_gpus"] = gpu_choice.find_gpus(job, arguments)
        described, tried, gpus = _describe(job, arguments["found_gpus"])
    except errors.OutageError:
        raise
    except Exception as error:
        return _refuse(user_exceptions.describe(error), arguments)
    arguments["usable_gpus"] = gpus.usable

    def run_worker(files: list[int]) -> None:
        _keep_freed_memory()
        job.train.start_worker()
        _native.call("run_worker", **arguments, files=files, callback=provider.address)

    def fork_worker(files: list[int]) -> int:
        return template.fork_worker(files)

    provider = Provider(job, described.pop("model"), gpus.ordinal, tried.can_pause, fork_worker)
    template = Template(run_worker)
    try:
        outcome: dict[str, Any] = _native.call(
            "supervise", **arguments, description=described, callback=provider.address
        )
    finally:
        template.close()
    return outcome


def _keep_freed_memory() -> None:
    """Every slice allocates the same tensors again, and fresh pages cost a tenth of its time."""
    trim_threshold, top_pad, mmap_max = -1, -2, -4
    for option, value in ((trim_threshold, 2**31 - 1), (top_pad, 64 << 20), (mmap_max, 0)):
        ctypes.CDLL(None).mallopt(option, value)


def _refuse(exception: Mapping[str, Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Meets the launcher's other processes, so that only one of them raises."""
    try:
        outcome: dict[str, Any] = _native.call(
            "supervise", **arguments, description=None, refusal=exception["summary"], callback=0
        )
    except errors.Error as error:
        return {"exit_status": 2, "line": str(error), "exceptions": [exception]}
    return outcome
