"""`Records` as a source."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

from holdfast._handle import Handle
from holdfast._native import StrPath, call
from holdfast._torch.record_batches import BatchMaker
from holdfast._torch.source import Cursor, Findings, Omissions, Request, Slice, Source
from holdfast.errors import InputError
from holdfast.records import Keys, Records, Survey, followed_keys

# The keys of `[data]` that may change when a job is resumed.
_FREE_KEYS = ("train", "eval", "max_bad_records", "allow_leaks")


class _Reader:
    """One split's Dataset. It has threads until it is closed."""

    def __init__(
        self, survey: Survey, id_lists: set[str], trains: bool, segment: str | None = None
    ) -> None:
        address = survey.handle.address
        self.handle = Handle(call("open_records", records=address, trains=trains, segment=segment))
        self._maker = BatchMaker(survey.found["keys"]["features"], id_lists)

    def read(self, request: Request) -> Slice:
        found = call("read_records", reader=self.handle.address, **request._asdict())
        examples = found["examples"]
        batch = self._maker.make(examples, found["columns"]) if examples > 0 else None
        omitted = Omissions(found["missing"], found["damaged"], found["damage"])
        return Slice(examples, lambda: batch, Cursor(*found["next"]), omitted)

    def has_one_left(self, request: Request) -> bool:
        if request.cursor.dry:
            return False
        one = request._replace(examples=1)
        found = call("read_records", reader=self.handle.address, **one._asdict())
        return Cursor(*found["next"]).dry

    def read_lane(self, lane: int, lanes: int, size: int, most: int | None) -> Iterator[Slice]:
        cursor = Cursor()
        while not cursor.dry and most != 0:
            piece = self.read(Request(lane, lanes, min(size, most or size), cursor))
            yield piece
            cursor = piece.next
            most = None if most is None else most - piece.examples


def in_order(survey: Survey, id_lists: set[str], batch_size: int) -> Iterator[dict[str, Any]]:
    reader = _Reader(survey, id_lists, trains=True)
    allowed = survey.found["keys"]["data"].get("max_bad_records", 0)
    damaged = 0
    with reader.handle:
        for piece in reader.read_lane(0, 1, batch_size, most=None):
            damaged += piece.omitted.damaged
            if damaged > allowed:
                raise InputError(f"{piece.omitted.damage}; max_bad_records is {allowed}")
            if piece.examples > 0:
                yield piece.load()


class RecordSource(Source):
    """The files are surveyed in the supervisor, and each process opens its own reader."""

    def __init__(
        self, survey: Callable[[], Survey], id_lists: set[str], job: Keys, trains: bool
    ) -> None:
        self.length = None
        self._survey = survey
        self._job = job
        self._segment: str | None = None
        self._id_lists = id_lists
        self._trains = trains
        self._opened: _Reader | None = None

    @property
    def _lanes(self) -> int:
        return int(self._job["train"]["slices"])

    @property
    def _slice_size(self) -> int:
        train = self._job["train"]
        return -(-int(train["batch_size"]) // (1 if train["mode"] == "async" else self._lanes))

    def await_data(self) -> None:
        if self._job.get("data", {}).get("follow"):
            # The master checks each segment, and so needs all that has been learnt.
            self._job.update(self._survey().found["keys"])

    def use_segment(self, listing: str | None) -> None:
        self.end_trial()
        self._segment = listing

    def to_score(self, listing: str) -> Source:
        source = RecordSource(self._survey, self._id_lists, self._job, trains=False)
        source.use_segment(listing)
        return source

    def identity(self) -> dict[str, Any]:
        found = self._survey().found
        self.length = found["train_examples" if self._trains else "eval_examples"] or None
        digests = found["train_digests"] if self._trains else [found["eval_digest"]]
        data, features = found["keys"]["data"], found["keys"]["features"]
        if data.get("follow"):
            data = features = {}  # They are the job's own keys, which the core compares.
        return {
            **{key: value for key, value in data.items() if key not in _FREE_KEYS},
            **{f"features.{name}": feature for name, feature in features.items()},
            "lists of ids": sorted(self._id_lists),
            "digest": " ".join(f"{digest:016x}" for digest in digests),
        }

    def findings(self) -> Findings:
        found = self._survey().found
        if not self._trains and found["train_listing"]:
            return Findings()  # The training data has told them.
        return Findings(
            found["notes"],
            found["warnings"],
            found["train_listing"],
            found["likely_train_examples"],
        )

    def trial_requests(self) -> tuple[Request, Request]:
        for lane in range(self._lanes):
            first = Request(lane, self._lanes, self._slice_size, Cursor())
            piece = self.read(first)
            if piece.examples > 0:
                return first, first if piece.next.dry else first._replace(cursor=piece.next)
        raise InputError("train_data has no example")

    def read(self, request: Request) -> Slice:
        reader = self._reader()
        piece = reader.read(request)
        # Batch norm cannot take one example, so a lane's last joins the slice before it.
        if request.examples > 1 and reader.has_one_left(request._replace(cursor=piece.next)):
            return reader.read(request._replace(examples=request.examples + 1))
        return piece

    def evaluation(self, part: int, parts: int, max_examples: int) -> Iterator[Slice]:
        most = len(range(part, max_examples, parts)) if max_examples else None
        return self._reader().read_lane(part, parts, self._slice_size, most)

    def end_trial(self) -> None:
        if self._opened is not None:
            self._opened.handle.close()
        self._opened = None

    def _reader(self) -> _Reader:
        if self._opened is None:
            self._opened = _Reader(self._survey(), self._id_lists, self._trains, self._segment)
        return self._opened


def record_sources(
    train: object, evaluation: object, job: Keys, shuffle: bool, model_dir: StrPath
) -> tuple[Source | None, Source | None]:
    """A source for each of the two that is `Records`, and for a holdout.

    It gives `job` their `max_bad_records`, which the servers and the master enforce.
    """
    given = [records for records in (train, evaluation) if isinstance(records, Records)]
    if not given:
        return None, None
    trains = isinstance(train, Records)
    features, id_lists = given[0]._keys["features"], given[0]._id_lists
    data = dict(given[0]._keys["data"])
    data["shuffle"] &= bool(shuffle)
    if evaluation is not None and any("holdout" in records._keys["data"] for records in given):
        raise InputError("a holdout is a part of train_data that takes the place of eval_data")
    if isinstance(evaluation, Records):
        if followed_keys(evaluation):
            raise InputError("only train_data can follow its files, whose segments are all scored")
        if isinstance(train, Records):
            _require_alike(train, evaluation)
        else:
            _require_nothing_to_learn(features)
        data["eval"] = evaluation._keys["data"]["train"]
    if "max_bad_records" in data and not data.get("follow"):
        job["data"] = {"max_bad_records": data["max_bad_records"]}

    if data.get("follow"):
        given[0]._follow_for(model_dir)
    keys = {"data": data, "features": features}
    survey = functools.cache(lambda: Survey(keys, job, trains, model_dir))
    evaluates = isinstance(evaluation, Records) or "holdout" in data
    return (
        RecordSource(survey, id_lists, job, trains=True) if trains else None,
        RecordSource(survey, id_lists, job, trains=False) if evaluates else None,
    )


def _require_alike(train: Records, evaluation: Records) -> None:
    """One job reads both, so that what it learns and its checks for leaks apply."""

    def keys_of(records: Records) -> Keys:
        keys = {
            key: value
            for key, value in records._keys["data"].items()
            if key not in ("train", "shuffle", "follow", "settle_seconds")
        }
        for name, feature in records._keys["features"].items():
            own = {key: value for key, value in feature.items() if key != "learnt"}
            keys[f"features.{name}"] = own | ({"shape": [-1]} if name in records._id_lists else {})
        return keys

    ours, theirs = keys_of(train), keys_of(evaluation)
    for key in ours | theirs:
        if ours.get(key) != theirs.get(key):
            raise InputError(
                f"{key} is {ours.get(key, 'not set')} in train_data and "
                f"{theirs.get(key, 'not set')} in eval_data; give both Records the same"
            )


def _require_nothing_to_learn(features: dict[str, Keys]) -> None:
    for name, feature in features.items():
        needs_training_data = (
            feature.get("normalize", "none") != "none"
            or feature.get("on_missing") in ("mean", "median")
            or (feature["type"] == "class" and "count" not in feature)
        )
        if needs_training_data and "learnt" not in feature:
            raise InputError(
                f"eval_data's features.{name} needs statistics or classes of the training data, "
                "which is not Records; give it its `learnt`, or its classes"
            )
