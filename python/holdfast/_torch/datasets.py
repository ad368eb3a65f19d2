"""A map-style dataset as a source."""

from __future__ import annotations

import functools
import pickle
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils import data

from holdfast._torch import seeds
from holdfast._torch.digests import exact_digest, rough_digest
from holdfast._torch.hidden_state import generators_in
from holdfast._torch.loader import Loader
from holdfast._torch.source import Cursor, Request, Slice, Source
from holdfast.errors import InputError

# The order is worked out for this many places at a time.
_ORDER_BLOCK = 1 << 14
# Below this, handing a batch from one process to another costs as much as loading it.
_LOAD_AHEAD_SECONDS = 0.002
_SAMPLED_EXAMPLES = 8
_TRIED_EXAMPLES = 32


class _Run(NamedTuple):
    """Some places in an epoch's order."""

    epoch: int
    start: int
    stop: int


def _length_of(name: str, dataset: Any) -> int:
    if isinstance(dataset, data.DataLoader):
        raise InputError(f"{name} is a DataLoader; give its dataset, and its collate_fn")
    is_indexed = hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")
    if isinstance(dataset, data.IterableDataset | str | Mapping) or not is_indexed:
        raise InputError(
            f"{name} is a {type(dataset).__name__}, but it must give its examples by index, so "
            "that one worker can take over from another; for files that cannot be indexed, use "
            "holdfast.Records"
        )
    if len(dataset) == 0:
        raise InputError(f"{name} is empty")
    return len(dataset)


class DatasetSource(Source):
    """Cuts each epoch's order into batches, as a DataLoader does, and each batch into slices.

    A cursor's `window` counts the lane's slices in its epoch.
    """

    length: int

    def __init__(
        self,
        name: str,
        dataset: Any,
        job: Mapping[str, Any],
        collate_fn: Callable[[list[Any]], Any] | None,
        shuffle: bool,
    ) -> None:
        self.length = _length_of(name, dataset)
        self._dataset = dataset
        self._collate = collate_fn
        self._shuffle = shuffle
        self._key = seeds.key_of(job["seed"], name)
        self._batch_size: int = job["train"]["batch_size"]
        self._job = job
        self._threads: int = job["train"]["threads"]
        self._is_async = job["train"]["mode"] == "async"
        self._example_seeders: list[seeds.Seeder] = []
        self._order_block = functools.lru_cache(maxsize=4)(self._make_order_block)
        self._loads_ahead = False
        self._loader: Loader[_Run] | None = None

    @property
    def _lanes(self) -> int:
        return int(self._job["train"]["slices"])

    def identity(self) -> dict[str, Any]:
        count = min(self.length, _SAMPLED_EXAMPLES)
        indices = np.arange(count, dtype=np.uint64) * np.uint64(self.length // count)
        # Seeding a generator takes longer than loading a simple example, so only those that the
        # dataset is seen to use are seeded for each example. All are seeded for each slice.
        seeds.seed(self._key)
        self._example_seeders = seeds.seeders_used_by(lambda: self._examples(0, indices))
        return {"length": self.length, "content": rough_digest(self._batch(0, indices))}

    def trial_requests(self) -> tuple[Request, Request]:
        # The epoch's last slice is the one whose shape differs.
        last = (self.length - 1) // self._batch_size
        window, lane = divmod(last, self._lanes) if self._is_async else (last, 0)
        if last == 0:
            return self._request(0, Cursor()), self._request(0, Cursor(epoch=1))
        return self._request(0, Cursor()), self._request(lane, Cursor(window=window))

    def hidden_state(self) -> str | None:
        def generators() -> dict[str, str]:
            return dict(
                [
                    *generators_in(self._dataset, "train_data"),
                    *generators_in(self._collate, "collate_fn"),
                ]
            )

        indices = np.arange(min(self.length, self._batch_size, _TRIED_EXAMPLES), dtype=np.uint64)
        before, states = exact_digest(self._batch(1, indices)), generators()
        self._batch(2, indices)
        after = exact_digest(self._batch(1, indices))
        for path, state in generators().items():
            if state != states.get(path):
                return f"the generator {path}"
        if after != before:
            return "a count, a generator of its own, or a change in place to what the dataset holds"
        return None

    def once_and_twice(self) -> list[Slice]:
        few = np.arange(min(self.length, 2), dtype=np.uint64)
        batches = (few, np.tile(few, 2))
        return [Slice(len(each), functools.partial(self._batch, 0, each)) for each in batches]

    def plan_loading(self) -> None:
        began = time.perf_counter()
        batch = self._load(self._run(0, 0, 0))
        if time.perf_counter() - began < _LOAD_AHEAD_SECONDS:
            return
        try:
            pickle.loads(pickle.dumps(batch))
        except Exception:
            return
        self._loads_ahead = True

    def start_worker(self) -> None:
        if self._loads_ahead:
            self._loader = Loader(self._load, self._threads)

    def read(self, request: Request) -> Slice:
        lane, (epoch, window, taken, _) = request.lane, request.cursor
        run, following = self._run(lane, epoch, window), self._run(lane, epoch, window + 1)
        examples = run.stop - run.start
        after = Cursor(epoch, window + 1, taken + examples, dry=following.start == following.stop)
        if self._loader is None:
            return Slice(examples, functools.partial(self._load, run), after)
        if after.dry:
            following = self._run(lane, epoch + 1, 0)
        return Slice(examples, functools.partial(self._loader.take, lane, run, following), after)

    def evaluation(self, part: int, parts: int, max_examples: int) -> Iterator[Slice]:
        count = min(max_examples or self.length, self.length)
        indices = np.arange(part, count, parts, dtype=np.uint64)
        if count < self.length:
            indices = seeds.permute(self._key, self.length, indices)
        # What fits in memory for training fits for evaluation.
        size = self._batch_size if self._is_async else -(-self._batch_size // self._lanes)
        for start in range(0, len(indices), size):
            batch = indices[start : start + size]
            yield Slice(len(batch), functools.partial(self._batch, 0, batch))

    def _request(self, lane: int, cursor: Cursor) -> Request:
        return Request(lane, self._lanes, self._batch_size, cursor)

    def _run(self, lane: int, epoch: int, window: int) -> _Run:
        batch = window * self._lanes + lane if self._is_async else window
        start = min(batch * self._batch_size, self.length)
        size = min(self._batch_size, self.length - start)
        if self._is_async or size == 0:
            return _Run(epoch, start, start + size)
        # A short batch has fewer slices rather than tiny ones, which batch norm cannot take.
        lanes = -(-size * self._lanes // self._batch_size)
        each, extra = divmod(size, lanes)
        first, last = (min(place * each + min(place, extra), size) for place in (lane, lane + 1))
        return _Run(epoch, start + first, start + last)

    def _make_order_block(self, epoch: int, block: int) -> NDArray[np.uint64]:
        start = block * _ORDER_BLOCK
        places = np.arange(start, min(start + _ORDER_BLOCK, self.length), dtype=np.uint64)
        if not self._shuffle:
            return places
        return seeds.permute(seeds.key_of(self._key, "order", epoch), self.length, places)

    def _load(self, run: _Run) -> Any:
        pieces = []
        for block in range(run.start // _ORDER_BLOCK, (run.stop - 1) // _ORDER_BLOCK + 1):
            first = block * _ORDER_BLOCK
            order = self._order_block(run.epoch, block)
            pieces.append(order[max(run.start - first, 0) : run.stop - first])
        return self._batch(run.epoch, np.concatenate(pieces))

    def _batch(self, epoch: int, indices: NDArray[np.uint64]) -> Any:
        if self._collate is None and type(self._dataset) is data.TensorDataset:
            rows = torch.from_numpy(indices.astype(np.int64))
            return [tensor.index_select(0, rows) for tensor in self._dataset.tensors]
        seeds.seed(seeds.key_of(self._key, epoch, int(indices[0])))
        return (self._collate or data.default_collate)(self._examples(epoch, indices))

    def _examples(self, epoch: int, indices: NDArray[np.uint64]) -> Any:
        inner = self._dataset
        while type(inner) is data.Subset:
            inner = inner.dataset
        if getattr(inner, "__getitems__", None):
            return self._dataset.__getitems__(indices.tolist())
        if not self._example_seeders:
            return [self._dataset[index] for index in indices.tolist()]
        keys = seeds.mix(seeds.key_of(self._key, "examples", epoch), indices).tolist()
        examples = []
        for index, key in zip(indices.tolist(), keys, strict=True):
            seeds.seed(key, self._example_seeders)
            examples.append(self._dataset[index])
        return examples
