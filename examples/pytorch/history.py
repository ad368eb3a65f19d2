"""Predicts a MovieLens user's next film from their last ones, in order, by self-attention.

Each user's last rating is held out.
"""

import argparse
from pathlib import Path

import holdfast
import torch
from movielens import read_histories
from retrieval import recall, top_k
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import TensorDataset

WIDTH, CONTEXT, NEGATIVES, TOP = 32, 20, 256, 50
# No film has this id.
PADDING = 0


class NextFilm(nn.Module):
    def __init__(self, catalogue: Tensor) -> None:
        super().__init__()
        # One table has the films that were seen and those that may come next.
        self.films = holdfast.Embedding(WIDTH, padding_idx=PADDING)
        self.positions = nn.Parameter(torch.zeros(CONTEXT, WIDTH))
        self.attention = nn.TransformerEncoderLayer(WIDTH, 2, 2 * WIDTH, 0.2, batch_first=True)
        self.register_buffer("catalogue", catalogue, persistent=False)

    def forward(self, films: Tensor) -> Tensor:
        """For each place in each history, a query for the film after it."""
        length = films.shape[1]
        mask = nn.Transformer.generate_square_subsequent_mask(length, films.device)
        return self.attention(self.films(films) + self.positions[:length], mask, is_causal=True)


def step(model: NextFilm, batch: list[Tensor]) -> dict[str, Tensor]:
    """A softmax over the next film and some that are drawn at random."""
    (films,) = batch
    is_real = films[:, 1:] != PADDING
    queries, targets = model(films[:, :-1])[is_real], films[:, 1:][is_real]
    negatives = model.catalogue[torch.randint(len(model.catalogue), (NEGATIVES,))]
    right = (queries * model.films(targets)).sum(1, keepdim=True)
    logits = torch.cat([right, queries @ model.films(negatives).T], 1)
    return {"loss": F.cross_entropy(logits, torch.zeros_like(targets)), "weight": is_real.sum()}


def padded(runs: list[list[int]]) -> Tensor:
    return pad_sequence([torch.tensor(run) for run in runs], True, padding_value=PADDING)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds ratings.csv")
    parser.add_argument("--model-dir", type=Path, required=True)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--servers", type=int)
    args = parser.parse_args()

    histories = list(read_histories(args.folder).values())
    seen = [films[:-1] for films in histories]
    runs = [
        films[max(end - CONTEXT - 1, 0) : end]
        for films in seen
        for end in range(len(films), 1, -CONTEXT)
    ]
    torch.manual_seed(0)
    model = NextFilm(torch.tensor(sorted({film for films in seen for film in films})))
    result = holdfast.fit(
        model,
        step,
        TensorDataset(padded(runs)),
        optimizer=torch.optim.Adam(model.parameters(), lr=3e-3),
        batch_size=64,
        slices=2,
        epochs=args.epochs,
        model_dir=args.model_dir,
        workers=args.workers,
        servers=args.servers,
    )

    if result.is_chief:
        recent = [films[-CONTEXT:] for films in seen]
        with torch.no_grad():
            queries = model.eval()(padded(recent))
        last = queries[torch.arange(len(recent)), [len(films) - 1 for films in recent]]
        best = top_k(model.films, last, seen, TOP)
        print(f"recall@{TOP} {recall(best, [films[-1] for films in histories]):.4f}")


if __name__ == "__main__":
    main()
