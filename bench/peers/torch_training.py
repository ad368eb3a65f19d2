"""Trains a job with PyTorch, in one process or with DDP over Gloo, and prints the outcome as JSON.

The ranks share the cores and each batch. Loading, warming up and evaluating are outside the timing.
"""

import contextlib
import datetime
import os
import time
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

from bench.peers.loopback import raise_loopback
from bench.peers.torch_models import (
    LOSSES,
    MODELS,
    ClickModel,
    Forecaster,
    make_optimizer,
    schedule,
)
from bench.peers.workload import Workload, take_cores

DEADLINE = datetime.timedelta(seconds=120)


def replicate(model: nn.Module, scratch: Path, rank: int, ranks: int) -> nn.Module:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    store = dist.FileStore(str(scratch / "rendezvous"), ranks)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=ranks, timeout=DEADLINE)
    return nn.parallel.DistributedDataParallel(
        model, broadcast_buffers=False, gradient_as_bucket_view=True, static_graph=True
    )


def predict(model: nn.Module, work: Workload) -> Any:
    columns = (torch.from_numpy(column).split(work.batch_size) for column in work.eval)
    model.eval()
    with torch.no_grad(), torch.compiler.set_stance("force_eager"):
        return torch.cat([model(batch) for batch in zip(*columns, strict=True)]).numpy()


def compile_parts(model: nn.Module) -> None:
    """Leaves out the table, which is updated by hand, and the LSTM, which has a fused kernel."""
    part = model.head if isinstance(model, ClickModel | Forecaster) else model
    part.compile(dynamic=False, options={"cpp_wrapper": True})


def train(rank: int, ranks: int, work: Workload, compiles: bool) -> None:
    # Before any thread starts, so that all inherit it: Adam's moments decay to slow denormals.
    torch.set_flush_denormal(True)
    torch.set_num_threads(take_cores(rank, ranks))
    job, columns = work.job, [torch.from_numpy(column) for column in work.train]
    torch.manual_seed(job["seed"] + rank)
    model: nn.Module = MODELS[work.name](job, columns)
    if compiles:
        compile_parts(model)
    replica = replicate(model, work.scratch, rank, ranks) if ranks > 1 else model
    optimizer, loss = make_optimizer(job, model), LOSSES[job["model"]["loss"]["type"]]

    began = time.monotonic()
    for step, batch in enumerate(map(torch.from_numpy, work.batches())):
        if step == work.warm_up_steps:
            began = time.monotonic()
        mine = slice(rank, None, ranks)
        examples = [column.index_select(0, batch[mine]) for column in columns]
        optimizer.zero_grad()
        # An epoch's short last batch would be compiled while the clock runs.
        is_short = compiles and len(batch) < work.batch_size
        with torch.compiler.set_stance("force_eager") if is_short else contextlib.nullcontext():
            loss(replica(examples), examples[-1]).backward()
        if limit := job["optimizer"].get("clip_norm"):
            nn.utils.clip_grad_norm_(model.parameters(), limit, foreach=True)
        schedule(optimizer, job, step)
        optimizer.step()
        if isinstance(model, ClickModel):
            model.table.update(batch, mine)
    seconds = time.monotonic() - began

    if rank == 0:
        work.report(seconds, predict(model, work))
    if ranks > 1:
        dist.barrier()
        dist.destroy_process_group()


def main() -> None:
    parser = Workload.make_parser(__doc__)
    parser.add_argument("--ranks", type=int, required=True, help="1 trains without DDP")
    parser.add_argument("--compile", action="store_true", help="use torch.compile")
    args = parser.parse_args()
    if args.ranks > 1:
        raise_loopback()
    # Forked ranks share the data and PyTorch's own pages.
    torch.multiprocessing.start_processes(
        train, (args.ranks, Workload.load(args), args.compile), args.ranks, start_method="fork"
    )


if __name__ == "__main__":
    main()
