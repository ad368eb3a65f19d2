"""Trains one model of the benchmark `models` with PyTorch DDP, and prints the outcome as JSON.

Loading, the first steps and evaluation are outside the timing.
"""

import argparse
import ctypes
import dataclasses
import itertools
import json
import math
import time
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from bench.models import Training
from bench.peers import ddp
from bench.scored_jobs import JOBS

Job = dict[str, Any]
Columns = Sequence[torch.Tensor]
"""The inputs, and last the target. An autoencoder has one column, which is both."""

WARM_UP_SHARE = 0.25
TUNING = ddp.TUNING | {
    "channels-last": "images keep the layout at which oneDNN is fastest",
    "keep-memory": "malloc keeps what is freed, so that no step faults its tensors in afresh",
}


def dense_layers(job: Job, width: int) -> list[nn.Module]:
    """The job's, with their activations and dropout."""
    modules: list[nn.Module] = []
    for layer in job["model"]["layers"]:
        if layer["type"] == "dropout":
            modules.append(nn.Dropout(layer["rate"]))
        elif layer["type"] == "dense":
            modules.append(linear := nn.Linear(width, width := layer["units"]))
            nn.init.xavier_uniform_(linear.weight)
            nn.init.zeros_(linear.bias)
            if activation := layer.get("activation"):
                modules.append({"relu": nn.ReLU(inplace=True), "sigmoid": nn.Sigmoid()}[activation])
    return modules


class Autoencoder(nn.Module):  # type: ignore[misc]
    def __init__(self, job: Job, columns: Columns) -> None:
        super().__init__()
        self.layers = nn.Sequential(*dense_layers(job, columns[0].shape[1]))

    def forward(self, columns: Columns) -> torch.Tensor:
        return self.layers(columns[0])


class Forecaster(nn.Module):  # type: ignore[misc]
    def __init__(self, job: Job, columns: Columns) -> None:
        super().__init__()
        histories, _, contexts, _ = columns
        units = job["model"]["layers"][0]["units"]
        self.lstm = nn.LSTM(histories.shape[2], units, batch_first=True)
        self.head = nn.Sequential(*dense_layers(job, units + contexts.shape[1]))

    def forward(self, columns: Columns) -> torch.Tensor:
        histories, lengths, contexts, _ = columns
        # Packed sequences would spare the padding, but only padded ones get oneDNN's fused LSTM.
        last = self.lstm(histories)[0][torch.arange(len(lengths)), lengths - 1]
        return self.head(torch.cat([last, contexts], 1))


class Classifier(nn.Module):  # type: ignore[misc]
    def __init__(self, job: Job, columns: Columns) -> None:
        super().__init__()
        _, channels, height, width = columns[0].shape
        conv, norm, *_ = job["model"]["blocks"]["stage"]["layers"]
        self.stages = nn.Sequential()
        for layer in job["model"]["layers"]:
            if layer["type"] != "stage":
                continue
            filters, size = layer["filters"], conv["kernel_size"]
            self.stages += nn.Sequential(
                nn.Conv2d(channels, filters, size, padding=size // 2, bias=False),
                nn.BatchNorm2d(filters, eps=1e-3, momentum=1 - norm["momentum"]),
                nn.ReLU(inplace=True),
                nn.MaxPool2d(2),
            )
            channels, height, width = filters, height // 2, width // 2
        self.head = nn.Sequential(*dense_layers(job, channels * height * width))

    def forward(self, columns: Columns) -> torch.Tensor:
        # With the channels last, flattening in that order copies nothing.
        return self.head(self.stages(columns[0]).permute(0, 2, 3, 1).flatten(1))


MODELS = {"autoencoder": Autoencoder, "forecaster": Forecaster, "fashion": Classifier}
LOSSES = {
    "mean_squared_error": functional.mse_loss,
    "softmax_cross_entropy": functional.cross_entropy,
}
METRICS = {
    "mse": functional.mse_loss,
    "mae": functional.l1_loss,
    "accuracy": lambda logits, labels: (logits.argmax(1) == labels).float().mean(),
}


def learning_rate(job: Job, step: int) -> float:
    rate = job["optimizer"]["learning_rate"]
    if isinstance(rate, float):
        return rate
    return float(rate["initial"] * (1 + math.cos(math.pi * step / rate["decay_steps"])) / 2)


def make_optimizer(job: Job, model: nn.Module, args: argparse.Namespace) -> torch.optim.Adam:
    # Keras's penalty is l2·Σw², on kernels alone.
    decay = 2 * job["model"].get("l2", 0)
    groups = [
        {"params": [each for each in model.parameters() if each.dim() > 1], "weight_decay": decay},
        {"params": [each for each in model.parameters() if each.dim() == 1]},
    ]
    return torch.optim.Adam(groups, eps=1e-7, fused=args.fused)


def evaluate(model: nn.Module, columns: Columns, metric: str) -> float:
    batches = zip(*(column.split(64) for column in columns), strict=True)
    with torch.inference_mode():
        outputs = torch.cat([model.eval()(batch) for batch in batches])
    return float(METRICS[metric](outputs, columns[-1]))


def train(rank: int, args: argparse.Namespace, data: dict[str, Columns]) -> None:
    ddp.join_group(rank, args)
    job = tomllib.loads(JOBS[args.name].file.read_text())
    torch.manual_seed(job["seed"] + rank)
    model: nn.Module = MODELS[args.name](job, data["train"])
    if args.channels_last:
        model.to(memory_format=torch.channels_last)
    replica = nn.parallel.DistributedDataParallel(
        model,
        broadcast_buffers=False,
        gradient_as_bucket_view=args.bucket_view,
        static_graph=args.static_graph,
    )
    optimizer = make_optimizer(job, model, args)
    loss = LOSSES[job["model"]["loss"]["type"]]

    started, examples = time.perf_counter(), 0
    for step, batch in enumerate(
        itertools.islice(ddp.batches(job, len(data["train"][0])), args.steps)
    ):
        if step == int(WARM_UP_SHARE * args.steps):
            started, examples = time.perf_counter(), 0
        mine = [column.index_select(0, batch[rank :: args.ranks]) for column in data["train"]]
        optimizer.zero_grad()
        loss(replica(mine), mine[-1]).backward()
        if limit := job["optimizer"].get("clip_norm"):
            nn.utils.clip_grad_norm_(model.parameters(), limit, foreach=True)
        for group in optimizer.param_groups:
            group["lr"] = learning_rate(job, step)
        optimizer.step()
        examples += len(batch)
    seconds = time.perf_counter() - started

    if rank == 0:
        training = Training(
            examples / seconds, evaluate(model, data["eval"], JOBS[args.name].metric)
        )
        print(json.dumps(dataclasses.asdict(training)), flush=True)
    ddp.leave_group()


def keep_memory() -> None:
    trim_threshold, most_mappings = -1, -4  # M_TRIM_THRESHOLD and M_MMAP_MAX of <malloc.h>
    libc = ctypes.CDLL(None)
    libc.mallopt(trim_threshold, -1)
    libc.mallopt(most_mappings, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=MODELS)
    parser.add_argument("arrays", type=Path, help="what bench.peers.arrays wrote")
    parser.add_argument("--steps", type=int, required=True)
    ddp.add_arguments(parser, TUNING)
    args = parser.parse_args()
    if args.keep_memory:
        keep_memory()
    arrays = np.load(args.arrays)
    data = {
        split: [torch.from_numpy(arrays[name]) for name in sorted(arrays) if name.startswith(split)]
        for split in ("train", "eval")
    }
    # Forked ranks share the data and PyTorch's own pages.
    torch.multiprocessing.start_processes(train, (args, data), args.ranks, start_method="fork")


if __name__ == "__main__":
    main()
