"""Finds the rows of a table that best match some queries, without holding the table."""

import math
from collections.abc import Sequence

import holdfast
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


def top_k(table: holdfast.Embedding, queries: Tensor, seen: Sequence[list[int]], k: int) -> Tensor:
    """For each query, the `k` ids with the highest dot product, less those that it has `seen`."""
    known = pad_sequence([torch.tensor(ids) for ids in seen], True, padding_value=-1).sort().values
    best_scores = torch.empty(len(queries), 0)
    best_ids = torch.empty(len(queries), 0, dtype=torch.int64)
    for batch, vectors in table.rows(batch_size=4096):
        ids = batch.repeat(len(queries), 1)
        nearest = torch.searchsorted(known, ids).clamp(max=known.shape[1] - 1)
        scores = (queries @ vectors.T).masked_fill(known.gather(1, nearest) == ids, -math.inf)
        scores, ids = torch.cat([best_scores, scores], 1), torch.cat([best_ids, ids], 1)
        best_scores, places = scores.topk(min(k, scores.shape[1]))
        best_ids = ids.gather(1, places)
    return best_ids


def recall(recommended: Tensor, wanted: Sequence[int]) -> float:
    return float((recommended == torch.tensor(wanted)[:, None]).any(1).float().mean())
