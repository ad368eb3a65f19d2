"""Trains bench/mnist.toml's model with PyTorch DDP over Gloo, and prints the outcome as JSON.

Loading, the first steps and evaluation are outside the timing.
"""

import argparse
import dataclasses
import json
import time
import tomllib
from pathlib import Path
from typing import Any

import torch
from torch import nn

from bench.harness import MNIST_JOB, Mnist, Split, Training
from bench.peers import ddp
from bench.peers.idx import read_idx

WARM_UP_STEPS = 50


def load(split: Split) -> tuple[torch.Tensor, torch.Tensor]:
    images, labels = (torch.from_numpy(read_idx(file)) for file in (split.images, split.labels))
    return images.flatten(1).float().div_(255), labels.long()


def make_model(job: dict[str, Any], inputs: int) -> nn.Module:
    layers = {layer.get("name"): layer for layer in job["model"]["layers"]}
    hidden = nn.Linear(inputs, layers["hidden"]["units"])
    logits = nn.Linear(layers["hidden"]["units"], layers["logits"]["units"])
    for linear in (hidden, logits):
        nn.init.xavier_uniform_(linear.weight)
        nn.init.zeros_(linear.bias)
    return nn.Sequential(hidden, nn.ReLU(inplace=True), nn.Dropout(layers["drop"]["rate"]), logits)


def train(rank: int, args: argparse.Namespace) -> None:
    ddp.join_group(rank, args)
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
    for step, batch in enumerate(ddp.batches(job, len(labels))):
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
    ddp.leave_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds the four IDX files")
    ddp.add_arguments(parser, ddp.TUNING)
    args = parser.parse_args()
    torch.multiprocessing.spawn(train, args=(args,), nprocs=args.ranks)


if __name__ == "__main__":
    main()
