"""Trains ResNet-18 on random images, with `holdfast.fit` or in a plain loop.

Both take their batches from the host's memory. The time of each call of `step` goes to the file
FOLDER.times.
"""

import argparse
import time
from pathlib import Path

import holdfast
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import TensorDataset

from bench.peers.gpu_models import resnet18

CLASSES = 10
BATCHES = 16


def make_optimizers(model: nn.Module, with_muon: bool) -> list[torch.optim.Optimizer]:
    if not with_muon:
        return [torch.optim.AdamW(model.parameters(), fused=True)]
    matrices = [tensor for tensor in model.parameters() if tensor.dim() == 2]
    others = [tensor for tensor in model.parameters() if tensor.dim() != 2]
    return [torch.optim.Muon(matrices), torch.optim.AdamW(others)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--device", choices=["cpu", "cuda"], required=True)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--workers", type=int, default=0, help="0 for the plain loop")
    parser.add_argument("--slices", type=int, default=1)
    parser.add_argument("--muon", action="store_true")
    args = parser.parse_args()
    has_gpu = args.device == "cuda"
    batch_size, pixels = (128, 96) if has_gpu else (8, 32)

    torch.manual_seed(0)
    count = BATCHES * batch_size
    images = torch.randint(256, (count, pixels, pixels, 3), dtype=torch.uint8)
    data = TensorDataset(images, torch.randint(CLASSES, (count,)))
    model = nn.Sequential(nn.Dropout(0.1), resnet18(CLASSES))

    def step(model: nn.Module, batch: list[Tensor]) -> Tensor:
        with args.folder.with_suffix(".times").open("a") as times:
            print(time.monotonic(), file=times)
        with torch.autocast(args.device, torch.bfloat16, enabled=has_gpu):
            return functional.cross_entropy(model(batch[0].permute(0, 3, 1, 2) / 255), batch[1])

    if args.workers > 0:
        holdfast.fit(
            model,
            step,
            data,
            optimizer=make_optimizers(model, args.muon),
            batch_size=batch_size,
            slices=args.slices,
            steps=args.steps,
            workers=args.workers,
            servers=0,
            model_dir=args.folder,
            settings={"train.device": args.device},
        )
        return

    optimizers = make_optimizers(model.to(args.device), args.muon)
    for _ in range(args.steps):
        rows = torch.randint(count, (batch_size,))
        batch = [tensor.index_select(0, rows) for tensor in data.tensors]
        if has_gpu:
            batch = [tensor.pin_memory().cuda(non_blocking=True) for tensor in batch]
        model.zero_grad()
        step(model, batch).backward()
        for optimizer in optimizers:
            optimizer.step()


if __name__ == "__main__":
    main()
