"""Reads MovieLens, from https://grouplens.org/datasets/movielens/."""

import csv
from collections import defaultdict
from pathlib import Path


def read_histories(folder: Path) -> dict[int, list[int]]:
    """By user, the films that they rated, oldest first."""
    with (folder / "ratings.csv").open(encoding="utf-8") as file:
        ratings = sorted(csv.DictReader(file), key=lambda rating: int(rating["timestamp"]))
    histories = defaultdict(list)
    for rating in ratings:
        histories[int(rating["userId"])].append(int(rating["movieId"]))
    return dict(sorted(histories.items()))


def read_titles(folder: Path) -> dict[int, str]:
    with (folder / "movies.csv").open(encoding="utf-8") as file:
        return {int(film["movieId"]): film["title"] for film in csv.DictReader(file)}
