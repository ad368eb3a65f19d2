"""Trains bench/mnist.toml's model with PyTorch DDP over Gloo, and prints the outcome as JSON.

Loading, the first steps and evaluation are outside the timing. All tuning is on by default, and
each piece has a flag that turns it off, to check that it helps on the machine at hand.
"""

import argparse
import dataclasses
import datetime
import gzip
import json
import os
import struct
import time
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

from bench.harness import MNIST_JOB, Mnist, Split, Training

WARM_UP_STEPS = 50
TUNING = {
    "fused": "Adam in one pass over the weights",
    "bucket-view": "gradients live in the buffer that is reduced",
    "static-graph": "DDP may assume that every step has the same graph",
    "flush-denormal": "Adam's moments for rarely lit pixels decay to zero, not to slow denormals",
    "pin": "each rank keeps to its own share of the cores",
}


def read_idx(file: Path) -> torch.Tensor:
    content = file.read_bytes()
    if file.suffix == ".gz":
        content = gzip.decompress(content)
    rank = content[3]
    shape = struct.unpack_from(f">{rank}I", content, 4)
    return torch.frombuffer(bytearray(content), dtype=torch.uint8, offset=4 + 4 * rank).view(shape)


def load(split: Split) -> tuple[torch.Tensor, torch.Tensor]:
    return read_idx(split.images).flatten(1).float().div_(255), read_idx(split.labels).long()


def make_model(job: dict[str, Any], inputs: int) -> nn.Module:
    layers = {layer.get("name"): layer for layer in job["model"]["layers"]}
    hidden = nn.Linear(inputs, layers["hidden"]["units"])
    logits = nn.Linear(layers["hidden"]["units"], layers["logits"]["units"])
    for linear in (hidden, logits):
        nn.init.xavier_uniform_(linear.weight)
        nn.init.zeros_(linear.bias)
    return nn.Sequential(hidden, nn.ReLU(inplace=True), nn.Dropout(layers["drop"]["rate"]), logits)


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


def train(rank: int, args: argparse.Namespace) -> None:
    join_group(rank, args)
    job = tomllib.loads(MNIST_JOB.read_text())
    data = Mnist.find(args.data)
    images, labels = load(data.train)
    torch.manual_seed(job["seed"] + rank)
    model = make_model(job, images.shape[1])
    replica = nn.parallel.DistributedDataParallel(
        model, gradient_as_bucket_view=args.bucket_view, static_graph=args.static_graph
    )
    optimizer = torch.optim.Adam(
        replica.parameters(), lr=job["optimizer"]["learning_rate"], eps=1e-7, fused=args.fused
    )

    started, examples = time.perf_counter(), 0
    for step, batch in enumerate(batches(job, len(labels))):
        if step == WARM_UP_STEPS:
            started, examples = time.perf_counter(), 0
        mine = batch[rank :: args.ranks]
        optimizer.zero_grad()
        logits = replica(images.index_select(0, mine))
        nn.functional.cross_entropy(logits, labels.index_select(0, mine)).backward()
        optimizer.step()
        examples += len(batch)
    seconds = time.perf_counter() - started

    if rank == 0:
        images, labels = load(data.eval)
        with torch.inference_mode():
            accuracy = (model.eval()(images).argmax(1) == labels).float().mean().item()
        print(json.dumps(dataclasses.asdict(Training(examples / seconds, accuracy))), flush=True)
    dist.barrier()
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds the four IDX files")
    parser.add_argument("--scratch", type=Path, required=True, help="an empty folder")
    parser.add_argument("--ranks", type=int, default=2)
    for flag, about in TUNING.items():
        parser.add_argument(
            f"--{flag}", action=argparse.BooleanOptionalAction, default=True, help=about
        )
    args = parser.parse_args()
    torch.multiprocessing.spawn(train, args=(args,), nprocs=args.ranks)


if __name__ == "__main__":
    main()
