"""What the peers in PyTorch DDP over Gloo share.

All tuning is on by default, and each piece has a flag that turns it off, to check that it helps on
the machine at hand.
"""

import argparse
import datetime
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

TUNING = {
    "fused": "Adam in one pass over the weights",
    "bucket-view": "gradients live in the buffer that is reduced",
    "static-graph": "DDP may assume that every step has the same graph",
    "flush-denormal": "Adam's moments for rarely lit pixels decay to zero, not to slow denormals",
    "pin": "each rank keeps to its own share of the cores",
}


def add_arguments(parser: argparse.ArgumentParser, tuning: Mapping[str, str]) -> None:
    parser.add_argument("--scratch", type=Path, required=True, help="an empty folder")
    parser.add_argument("--ranks", type=int, default=2)
    for flag, about in tuning.items():
        parser.add_argument(
            f"--{flag}", action=argparse.BooleanOptionalAction, default=True, help=about
        )


def batches(job: dict[str, Any], examples: int) -> Iterator[torch.Tensor]:
    """The indices of each whole batch, the same on every rank."""
    generator = torch.Generator().manual_seed(job["seed"])
    for _ in range(job["train"]["epochs"]):
        yield from torch.randperm(examples, generator=generator).split(job["train"]["batch_size"])


def join_group(rank: int, args: argparse.Namespace) -> None:
    cores = sorted(os.sched_getaffinity(0))
    if args.pin and len(cores) >= args.ranks:
        os.sched_setaffinity(0, cores[rank :: args.ranks])
    torch.set_num_threads(1)
    torch.set_flush_denormal(args.flush_denormal)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group(
        "gloo",
        store=dist.FileStore(str(args.scratch / "rendezvous"), args.ranks),
        rank=rank,
        world_size=args.ranks,
        timeout=datetime.timedelta(seconds=120),
    )


def leave_group() -> None:
    dist.barrier()
    dist.destroy_process_group()
