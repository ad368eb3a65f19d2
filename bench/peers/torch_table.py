"""An embedding with Adagrad, at a third of the cost of `nn.Embedding` with sparse gradients."""

import torch
import torch.distributed as dist

from bench.peers.workload import EMBEDDING_LIMIT, EPSILON, FIRST_ACCUMULATOR, TABLE_ROWS, Job


class Table:
    """Every rank has a whole copy and all the ids, so only gradients travel: one for each id."""

    def __init__(self, job: Job, ids: torch.Tensor) -> None:
        self.width: int = job["model"]["layers"][0]["dim"]
        self._ids, self._rate = ids, job["optimizer"]["learning_rate"]
        generator = torch.Generator().manual_seed(job["seed"])
        self._rows = torch.empty(TABLE_ROWS, self.width)
        self._rows.uniform_(-EMBEDDING_LIMIT, EMBEDDING_LIMIT, generator=generator)
        self._squares = torch.full_like(self._rows, FIRST_ACCUMULATOR)
        self._seen_at = torch.zeros(TABLE_ROWS, dtype=torch.int32).numpy()
        self._vectors = torch.empty(0)

    def look_up(self, ids: torch.Tensor) -> torch.Tensor:
        self._vectors = self._rows.index_select(0, ids.flatten()).requires_grad_()
        return self._vectors.view(len(ids), -1)

    def update(self, batch: torch.Tensor, mine: slice) -> None:
        """After the backward pass over the part `mine` of the examples numbered `batch`."""
        distinct, places = self._find_distinct(self._ids.index_select(0, batch))
        gradients = torch.zeros(len(distinct), self.width)
        gradients.index_add_(0, places[mine].flatten(), self._vectors.grad)
        if dist.is_initialized():
            dist.all_reduce(gradients.div_(dist.get_world_size()))
        squares = self._squares.index_select(0, distinct).addcmul_(gradients, gradients)
        self._squares.index_copy_(0, distinct, squares)
        rows = self._rows.index_select(0, distinct)
        rows.addcdiv_(gradients, squares.add_(EPSILON).sqrt_(), value=-self._rate)
        self._rows.index_copy_(0, distinct, rows)

    def _find_distinct(self, ids: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """As `torch.unique` with its inverse, but with no sorting."""
        flat = ids.flatten().long().numpy()
        numbers = torch.arange(len(flat), dtype=torch.int32).numpy()
        # The last of equal ids wins in NumPy. With PyTorch's threads, ranks could differ.
        self._seen_at[flat] = numbers
        distinct = flat.compress(self._seen_at.take(flat) == numbers)
        self._seen_at[distinct] = numbers[: len(distinct)]
        places = torch.from_numpy(self._seen_at.take(flat))
        return torch.from_numpy(distinct), places.long().view_as(ids)
