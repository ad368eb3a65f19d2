"""Trains a job of bench/gpu/speed.py with PyTorch on one device, and prints its examples a second.

The data waits on the device, and the first steps are outside the timing. As in Holdfast, fp32 is
not TF32. Unlike there, cuDNN may take whichever algorithm it times as the fastest.
"""

import argparse
import itertools
import time
import tomllib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from bench.peers.torch_models import dense_layers, make_optimizer, schedule
from bench.peers.workload import Job

WARM_UP_STEPS = 3


def normed(inputs: int, filters: int, size: int, stride: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, filters, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(filters))


class Residual(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, filters: int) -> None:
        super().__init__()
        stride = filters // inputs
        self.long_way = nn.Sequential(
            normed(inputs, filters, 3, stride),
            nn.ReLU(inplace=True),
            normed(filters, filters, 3, 1),
        )
        self.shortcut = nn.Identity() if stride == 1 else normed(inputs, filters, 1, stride)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return functional.relu(self.long_way(x) + self.shortcut(x), inplace=True)


def resnet18(classes: int) -> nn.Module:
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    return nn.Sequential(
        normed(3, 64, 7, 2),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, 1),
        *itertools.starmap(Residual, itertools.pairwise(widths)),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(widths[-1], classes),
    ).to(memory_format=torch.channels_last)


def make_step(job: Job, args: argparse.Namespace) -> Callable[[], torch.Tensor]:
    images, labels = (
        torch.from_numpy(np.load(args.job.with_name(name))).to(args.device)
        for name in ("image.npy", "label.npy")
    )
    is_resnet = args.name == "resnet"
    if is_resnet:
        model = resnet18(job["features"]["label"]["count"])
    else:
        model = nn.Sequential(*dense_layers(job, images[0].numel()))
    optimizer = make_optimizer(job, model.to(args.device))
    schedule(optimizer, job, 0)

    def step() -> torch.Tensor:
        batch = torch.randint(len(images), [job["train"]["batch_size"]], device=args.device)
        x = images[batch] / 255
        optimizer.zero_grad()
        with torch.autocast(args.device, torch.bfloat16, enabled=args.precision == "bf16"):
            if is_resnet:
                loss = functional.cross_entropy(model(x.permute(0, 3, 1, 2)), labels[batch])
            else:
                loss = functional.mse_loss(model(x.flatten(1)), x.flatten(1))
        loss.backward()
        optimizer.step()
        return loss

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["autoencoder", "resnet"])
    parser.add_argument("job", type=Path)
    parser.add_argument("--device", choices=["cpu", "cuda"], required=True)
    parser.add_argument("--precision", choices=["fp32", "bf16"], required=True)
    args = parser.parse_args()
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    job = tomllib.loads(args.job.read_text())
    step = make_step(job, args)

    # Reading a loss waits for the device.
    for _ in range(WARM_UP_STEPS):
        step().item()
    started, steps = time.perf_counter(), 1
    while time.perf_counter() - started < job["train"]["max_seconds"] / 2:
        step()
        steps += 1
    step().item()
    print(steps * job["train"]["batch_size"] / (time.perf_counter() - started))


if __name__ == "__main__":
    main()
