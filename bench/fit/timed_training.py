"""Trains a workload with one trainer, and prints its speed and held-out loss as JSON.

Every trainer is timed by the same clock, in the step function, from the end of a warm-up.
"""

import argparse
import dataclasses
import itertools
import json
import struct
import sys
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

import holdfast
import torch
import torch.distributed as dist
from torch import Tensor, nn

from bench.fit.workloads import WORKLOADS, Workload
from bench.harness import Training
from bench.peers.loopback import raise_loopback
from bench.peers.torch_training import replicate
from bench.peers.workload import take_cores
from bench.scored_jobs import WORKERS

# DDP rearranges its buckets in the second step.
LEAST_WARM_UP_STEPS = 2
MARK = struct.Struct("dI")


class TimedStep:
    """The workload's step function. It notes in a file when any process saw which weights."""

    def __init__(self, work: Workload, scratch: Path) -> None:
        self._work, self._path = work, scratch / "marks"
        self._file = self._path.open("ab", buffering=0)
        *_, self._last_weight = work.model.parameters()

    def __call__(self, model: nn.Module, batch: list[Tensor]) -> Tensor:
        digest = zlib.crc32(self._last_weight.detach().numpy().tobytes())
        self._file.write(MARK.pack(time.monotonic(), digest))
        return self._work.step(model, batch)

    def report(self, steps: int) -> None:
        first_seen: dict[int, float] = {}
        for moment, digest in sorted(MARK.iter_unpack(self._path.read_bytes())):
            first_seen.setdefault(digest, moment)
        if len(first_seen) != steps:
            sys.exit(f"{steps} steps saw {len(first_seen)} versions of the weights")
        starts = list(first_seen.values())[max(steps // 10, LEAST_WARM_UP_STEPS) :]
        speed = self._work.batch_size * (len(starts) - 1) / (starts[-1] - starts[0])
        with torch.no_grad():
            loss = self._work.step(self._work.model.eval(), list(self._work.eval.tensors))
        print(json.dumps(dataclasses.asdict(Training(speed, float(loss)))), flush=True)


def train_with_holdfast(work: Workload, steps: int, scratch: Path) -> None:
    step = TimedStep(work, scratch)
    holdfast.fit(
        work.model,
        step,
        work.train,
        optimizer=work.optimizer,
        scheduler=work.scheduler,
        clip_norm=work.clip_norm,
        batch_size=work.batch_size,
        slices=WORKERS,
        steps=steps,
        model_dir=scratch / "model",
        workers=WORKERS,
    )
    step.report(steps)


def shuffled_batches(work: Workload) -> Iterator[Tensor]:
    generator = torch.Generator().manual_seed(0)
    while True:
        yield from torch.randperm(len(work.train), generator=generator).split(work.batch_size)


def train_with_pytorch(rank: int, ranks: int, work: Workload, steps: int, scratch: Path) -> None:
    # Before any thread starts, so that all inherit it: Adam's moments decay to slow denormals.
    torch.set_flush_denormal(True)
    torch.set_num_threads(take_cores(rank, ranks))
    replica = replicate(work.model, scratch, rank, ranks) if ranks > 1 else work.model
    parameters = list(work.model.parameters())
    step = TimedStep(work, scratch)
    for batch in itertools.islice(shuffled_batches(work), steps):
        examples = [column.index_select(0, batch[rank::ranks]) for column in work.train.tensors]
        work.optimizer.zero_grad()
        step(replica, examples).backward()
        if work.clip_norm:
            nn.utils.clip_grad_norm_(parameters, work.clip_norm, foreach=True)
        work.optimizer.step()
        if work.scheduler:
            work.scheduler.step()

    if rank == 0:
        step.report(steps)
    if ranks > 1:
        dist.barrier()
        dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trainer", choices=("holdfast", "ddp", "one-process"))
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("data", type=Path)
    parser.add_argument("--steps", type=int, required=True, help="with those of the warm-up")
    parser.add_argument("--scratch", type=Path, required=True, help="an empty folder")
    args = parser.parse_args()

    # A forked rank would hang if this process had started OpenMP's threads.
    torch.set_num_threads(1)
    torch.manual_seed(0)
    arguments = (WORKLOADS[args.workload](args.data, args.steps), args.steps, args.scratch)
    if args.trainer == "holdfast":
        train_with_holdfast(*arguments)
    elif args.trainer == "one-process":
        train_with_pytorch(0, 1, *arguments)
    else:
        raise_loopback()
        torch.multiprocessing.start_processes(
            train_with_pytorch, (WORKERS, *arguments), WORKERS, start_method="fork"
        )


if __name__ == "__main__":
    main()
