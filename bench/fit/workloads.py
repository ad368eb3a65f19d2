"""The modules, data and optimizers that every trainer gets."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import TensorDataset

from bench.harness import Mnist, Split
from bench.peers.idx import read_idx
from examples.pytorch import gpt

RESNET_PIXELS = 96
"""As in examples/pytorch/resnet.py."""


@dataclass(frozen=True)
class Workload:
    model: nn.Module
    step: Callable[[nn.Module, list[Tensor]], Tensor]
    train: TensorDataset
    """No run may reach a short batch."""
    eval: TensorDataset
    optimizer: torch.optim.Optimizer
    batch_size: int
    scheduler: torch.optim.lr_scheduler.LRScheduler | None = None
    clip_norm: float | None = None


def read_images(split: Split, count: int | None = None) -> tuple[Tensor, Tensor]:
    images, labels = (torch.from_numpy(read_idx(f)[:count]) for f in (split.images, split.labels))
    return images / 255, labels.long()


def classify(model: nn.Module, batch: list[Tensor]) -> Tensor:
    images, labels = batch
    return functional.cross_entropy(model(images), labels)


def make_mlp() -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 10))


def mlp(data: Path, steps: int) -> Workload:
    mnist, model = Mnist.find(data), make_mlp()
    train = TensorDataset(*read_images(mnist.train, 234 * 256))
    test = TensorDataset(*read_images(mnist.eval))
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    return Workload(model, classify, train, test, optimizer, batch_size=256)


def character_gpt(data: Path, steps: int) -> Workload:
    text = data.read_text(encoding="utf-8")
    alphabet = sorted(set(text))
    train, test = gpt.make_datasets(text, alphabet)
    model = gpt.GPT(len(alphabet))
    optimizer = gpt.make_optimizer(model)
    return Workload(
        model,
        gpt.step,
        train,
        TensorDataset(*test[:96]),
        optimizer,
        gpt.BATCH_SIZE,
        gpt.make_scheduler(optimizer, steps),
        clip_norm=1.0,
    )


def resnet(data: Path, steps: int) -> Workload:
    # Importing it takes a second, which the other workloads are spared.
    from torchvision.models import resnet18

    def enlarged(split: Split, count: int) -> TensorDataset:
        images, labels = read_images(split, count)
        large = functional.interpolate(images[:, None], RESNET_PIXELS)
        return TensorDataset(large.repeat(1, 3, 1, 1), labels)

    mnist = Mnist.find(data)
    model = resnet18(num_classes=10).to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    train, test = enlarged(mnist.train, 512), enlarged(mnist.eval, 32)
    return Workload(model, classify, train, test, optimizer, batch_size=32)


WORKLOADS = {"mlp": mlp, "gpt": character_gpt, "resnet18": resnet}
