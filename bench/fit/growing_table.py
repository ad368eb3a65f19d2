"""Trains the click model on ids that never repeat, until it is stopped."""

import sys

import holdfast
import torch
from torch import Tensor
from torch.utils.data import TensorDataset

from bench.fit import click_training
from bench.scored_jobs import WORKERS
from examples.make_clicks import COUNTS, FIELDS


def step(model: torch.nn.Module, batch: list[Tensor]) -> Tensor:
    counts, labels = batch
    return click_training.step(model, [counts, torch.randint(2**62, (len(labels), FIELDS)), labels])


def main() -> None:
    torch.manual_seed(0)
    model = click_training.ClickModel([click_training.server_table()])
    examples = 16 * click_training.BATCH_SIZE
    holdfast.fit(
        model,
        step,
        TensorDataset(torch.randn(examples, COUNTS), torch.rand(examples).round()),
        optimizer=torch.optim.Adagrad(model.parameters(), click_training.RATE),
        batch_size=click_training.BATCH_SIZE,
        slices=WORKERS,
        steps=10**9,
        model_dir=sys.argv[1],
        workers=WORKERS,
    )


if __name__ == "__main__":
    main()
