"""Trains bench/clicks.toml's model in PyTorch, and prints its speed and held-out loss as JSON.

Both trainers have their examples in memory, and are timed as in timed_training.py.
"""

import argparse
from pathlib import Path

import holdfast
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import TensorDataset

from bench.fit.timed_training import train_with_holdfast, train_with_pytorch
from bench.fit.workloads import Workload
from examples.make_clicks import COUNTS, DEFAULT_IDS, FIELDS, World

WIDTH, BATCH_SIZE, RATE, INIT_RANGE = 16, 1024, 0.01, 0.05
TEST_ROWS = 20_000


class ClickModel(nn.Module):
    """`tables` has one table for all fields, or one for each."""

    def __init__(self, tables: list[nn.Module]) -> None:
        super().__init__()
        self.tables = nn.ModuleList(tables)
        sizes = (FIELDS * WIDTH + COUNTS, 256, 128)
        self.top = nn.Sequential(
            nn.Linear(*sizes[:2]), nn.ReLU(), nn.Linear(*sizes[1:]), nn.ReLU(), nn.Linear(128, 1)
        )

    def forward(self, counts: Tensor, ids: Tensor) -> Tensor:
        columns = ids.chunk(len(self.tables), dim=1)
        vectors = [table(own).flatten(1) for table, own in zip(self.tables, columns, strict=True)]
        return self.top(torch.cat([*vectors, counts], dim=1))[:, 0]


def step(model: nn.Module, batch: list[Tensor]) -> Tensor:
    counts, ids, labels = batch
    return functional.binary_cross_entropy_with_logits(model(counts, ids), labels)


def server_table() -> nn.Module:
    return holdfast.Embedding(
        WIDTH, {"type": "adagrad", "learning_rate": RATE}, init_range=INIT_RANGE
    )


def sparse_table(rows: int) -> nn.Module:
    weights = torch.empty(rows, WIDTH).uniform_(-INIT_RANGE, INIT_RANGE)
    return nn.Embedding.from_pretrained(weights, freeze=False, sparse=True)


def clicks_of(world: World, day: int, rows: int, tables: int) -> TensorDataset:
    chunks = list(world.day(day, rows))
    counts = np.concatenate([chunk.counts for chunk in chunks])
    ids = np.concatenate([chunk.ranks for chunk in chunks])
    ids += DEFAULT_IDS * (np.arange(FIELDS) % (FIELDS // tables))
    return TensorDataset(
        torch.from_numpy(np.sign(counts) * np.log1p(np.abs(counts))).float(),
        torch.from_numpy(ids),
        torch.from_numpy(np.concatenate([chunk.labels for chunk in chunks])).float(),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trainer", choices=("holdfast", "one-process"))
    parser.add_argument("--tables", type=int, choices=(1, FIELDS), required=True)
    parser.add_argument("--steps", type=int, required=True, help="with those of the warm-up")
    parser.add_argument("--scratch", type=Path, required=True, help="an empty folder")
    args = parser.parse_args()

    torch.set_num_threads(1)
    torch.manual_seed(0)
    is_ours, rows = args.trainer == "holdfast", FIELDS * DEFAULT_IDS // args.tables
    model = ClickModel(
        [server_table() if is_ours else sparse_table(rows) for _ in range(args.tables)]
    )
    world = World()
    train = clicks_of(world, 1, args.steps * BATCH_SIZE, args.tables)
    test = clicks_of(world, 0, TEST_ROWS, args.tables)
    optimizer = torch.optim.Adagrad(model.parameters(), RATE)
    work = Workload(model, step, train, test, optimizer, BATCH_SIZE)
    if is_ours:
        train_with_holdfast(work, args.steps, args.scratch)
    else:
        train_with_pytorch(0, 1, work, args.steps, args.scratch)


if __name__ == "__main__":
    main()
