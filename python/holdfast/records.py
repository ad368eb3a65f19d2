"""Data for `fit` that the built-in readers stream from files."""

from __future__ import annotations

import copy
import functools
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from holdfast._handle import Handle
from holdfast._native import StrPath, call, path_bytes
from holdfast.errors import InputError

Files = StrPath | Sequence[StrPath] | Mapping[str, StrPath]
Keys = dict[str, Any]

_ORIGIN = "holdfast.Records"
_ANY_LENGTH = [-1]


class Records:
    """Files that `fit` reads as a job file's data, and gives to `step` as a dictionary of tensors.

    It checks its keys at once, and reads the files only when something is asked of them.

    Args:
        source: as `data.train` of a job file: a file, a folder, a glob, a list of those, or a file
            for each feature.
        features: as the `[features]` table. An id feature may also have `"shape": [-1]`, for any
            number of ids in an example.
        **data: other keys of `[data]`, such as `holdout`, `follow` or `delimiter`.
    """

    def __init__(self, source: Files, features: Mapping[str, Mapping[str, Any]], **data: Any):
        for key in data.keys() & {"train", "eval"}:
            raise InputError(f"{_ORIGIN} has no {key}: make one Records for each source")
        keys = _as_json({"data": {"train": source, **data}, "features": features})
        declared = _take_list_shapes(keys["features"])
        # With absolute paths and every default.
        self._keys: Keys = call("settle_records", keys=keys, folder=path_bytes(os.getcwd()))
        self._id_lists = declared | _implied_lists(self._keys["features"])
        _require_distinct_names(self._keys["features"], self._id_lists)
        self._model_dir: StrPath | None = None

    def __repr__(self) -> str:
        return f"Records({self._keys['data']['train']!r}, features={list(self._keys['features'])})"

    @property
    def features(self) -> dict[str, Keys]:
        """With every default, and under `learnt` the statistics and classes of these files.

        Records that are given these features learn nothing again.
        """
        features: dict[str, Keys] = copy.deepcopy(self._found["keys"]["features"])
        for name in self._id_lists:
            features[name]["shape"] = list(_ANY_LENGTH)
        return features

    @property
    def classes(self) -> dict[str, list[str]]:
        """For each class feature, the names of classes 0, 1 and so on."""
        return {
            name: found["names"] + [str(n) for n in range(len(found["names"]), found["count"])]
            for name, found in self._found["classes"].items()
        }

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """For each feature that gives a tensor, one example's shape. A padded axis is -1."""
        return shapes_of(self._keys["features"], self._id_lists)

    @property
    def examples(self) -> int | None:
        """The examples in an epoch, unless the files are too large to count them in advance."""
        return self._found["train_examples"] or None

    def batches(self, batch_size: int) -> Iterator[dict[str, Any]]:
        """The examples once, in the order of the files, as `step` would get them."""
        from holdfast._torch.records import in_order

        if batch_size < 1:
            raise InputError(f"batch_size must be at least 1, not {batch_size}")
        keys = self._keys | {"data": self._keys["data"] | {"shuffle": False}}
        return in_order(Survey(keys), self._id_lists, int(batch_size))

    def _follow_for(self, model_dir: StrPath) -> None:
        """From now on the features are what that job has learnt, from a segment that may go."""
        self._model_dir = os.path.abspath(model_dir) if "://" not in str(model_dir) else model_dir
        vars(self).pop("_found", None)

    @functools.cached_property
    def _found(self) -> Keys:
        return Survey(self._keys, model_dir=self._model_dir).found


class Survey:
    """Files that have been listed and checked. It holds no thread, so it may be forked.

    `job` and `model_dir` are those of `fit`. Unless it `trains`, only `data.eval` is looked at.
    """

    def __init__(
        self,
        keys: Keys,
        job: Keys | None = None,
        trains: bool = True,
        model_dir: StrPath | None = None,
    ) -> None:
        place = None if model_dir is None else path_bytes(model_dir)
        self.found: Keys = call(
            "survey_records", keys=keys, folder=[], job=job, trains=trains, model_dir=place
        )
        self.handle = Handle(self.found.pop("handle"))


def followed_keys(data: object) -> Keys:
    """The `data` and `features` of Records that follow their files; for anything else, none."""
    return data._keys if isinstance(data, Records) and data._keys["data"].get("follow") else {}


def shapes_of(features: Mapping[str, Keys], id_lists: set[str]) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {}
    for name, feature in features.items():
        if feature["type"] == "number":
            shapes[name] = tuple(feature["shape"])
        elif feature["type"] == "image":
            shapes[name] = (feature["channels"], feature["height"], feature["width"])
        elif feature["type"] == "class":
            shapes[name] = ()
        elif feature["type"] == "id":
            fields = len(feature.get("from", ()))
            shapes[name] = ((fields,) if fields > 1 else ()) + ((-1,) if name in id_lists else ())
    return shapes


def _as_json(keys: Mapping[str, object]) -> Any:
    def convert(value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, Mapping):
            return dict(value)
        if hasattr(value, "tolist"):  # NumPy's numbers and arrays
            return value.tolist()
        raise TypeError(f"it takes paths, texts, numbers and lists, not a {type(value).__name__}")

    try:
        return json.loads(json.dumps(keys, default=convert, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise InputError(f"{_ORIGIN}: {error}") from None


def _take_list_shapes(features: Any) -> set[str]:
    """A built-in model takes any number of ids, so a job file has no such key."""
    names = set()
    for name, feature in features.items() if isinstance(features, dict) else ():
        if not isinstance(feature, dict) or feature.get("type") != "id" or "shape" not in feature:
            continue
        if feature.pop("shape") not in (_ANY_LENGTH, *_ANY_LENGTH):
            raise InputError(f"{_ORIGIN}: features.{name}.shape can only be [-1] for ids")
        names.add(name)
    return names


def _implied_lists(features: Mapping[str, Keys]) -> set[str]:
    def has_several(feature: Keys) -> bool:
        parts = [features.get(part, {}) for part in feature.get("cross", ())]
        return any("separator" in one or "weights" in one for one in (feature, *parts))

    return {name for name, feature in features.items() if has_several(feature)}


def _require_distinct_names(features: Mapping[str, Keys], id_lists: set[str]) -> None:
    for name, shape in shapes_of(features, id_lists).items():
        suffixes = ["lengths"] * (-1 in shape) + ["weights"] * (name in id_lists)
        for suffix in suffixes:
            if f"{name}_{suffix}" in features:
                raise InputError(
                    f"{_ORIGIN}: features.{name}_{suffix} has the name that a batch gives the "
                    f"{suffix} of features.{name}; rename it, and name its column in `from`"
                )
