"""The soak's PyTorch job. Its arguments are the model directory, the steps and the servers."""

import sys

import holdfast
import torch
from torch import nn


def step(model: nn.Module, batch: list[torch.Tensor]) -> torch.Tensor:
    return nn.functional.cross_entropy(model(batch[0]), batch[1])


def main(model_dir: str, steps: str, servers: str) -> None:
    torch.manual_seed(0)
    data = torch.utils.data.TensorDataset(torch.randn(500, 64), torch.randint(10, (500,)))
    model = nn.Sequential(nn.Linear(64, 256), nn.Tanh(), nn.Dropout(0.2), nn.Linear(256, 10))
    holdfast.fit(
        model,
        step,
        data,
        optimizer=torch.optim.Adam(model.parameters()),
        batch_size=24,
        slices=3,
        steps=int(steps),
        model_dir=model_dir,
        workers=3,
        servers=int(servers),
        settings={
            "checkpoint.every_seconds": 0.3,
            "cluster.timeout_seconds": 0.5,
            "cluster.wait_seconds": 60,
        },
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
