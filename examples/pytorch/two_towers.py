"""Recommends MovieLens's films with two towers, which are trained on in-batch negatives.

Each user's last rating is held out.
"""

import argparse
from pathlib import Path

import holdfast
import torch
from movielens import read_histories, read_titles
from retrieval import recall, top_k
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import TensorDataset

WIDTH, SLICE_SIZE, SLICES, TOP = 32, 512, 2, 50


class TwoTowers(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.users = holdfast.Embedding(WIDTH, {"type": "adagrad", "learning_rate": 0.1})
        self.films = holdfast.Embedding(WIDTH, {"type": "adagrad", "learning_rate": 0.1})


def step(model: TwoTowers, batch: list[Tensor]) -> Tensor:
    """The other films of the slice are each user's negatives."""
    users, films, log_counts = batch
    # A popular film is a negative more often, which the log of its count makes up for.
    logits = model.users(users) @ model.films(films).T - log_counts
    return F.cross_entropy(logits, torch.arange(len(users), device=users.device))


def make_dataset(seen: dict[int, list[int]]) -> TensorDataset:
    users, films = torch.tensor([(user, film) for user in seen for film in seen[user]]).T
    _, places, counts = films.unique(return_inverse=True, return_counts=True)
    return TensorDataset(users, films, counts[places].log())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds ratings.csv and movies.csv")
    parser.add_argument("--model-dir", type=Path, required=True)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--servers", type=int)
    args = parser.parse_args()

    histories = read_histories(args.folder)
    seen = {user: films[:-1] for user, films in histories.items()}
    model = TwoTowers()
    # The tables have their own optimizers, and there is nothing else to train.
    result = holdfast.fit(
        model,
        step,
        make_dataset(seen),
        batch_size=SLICES * SLICE_SIZE,
        slices=SLICES,
        epochs=args.epochs,
        model_dir=args.model_dir,
        workers=args.workers,
        servers=args.servers,
    )

    if result.is_chief:
        # `model` reads the trained rows already. Another program gets them like this.
        trained = holdfast.load_into(TwoTowers(), args.model_dir)
        best = top_k(trained.films, trained.users.lookup(list(seen)), list(seen.values()), TOP)
        titles = read_titles(args.folder)
        print(f"for user {next(iter(seen))}:", "; ".join(titles[f] for f in best[0, :3].tolist()))
        print(f"recall@{TOP} {recall(best, [films[-1] for films in histories.values()]):.4f}")


if __name__ == "__main__":
    main()
