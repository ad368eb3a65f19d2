"""arrays.py JOB DATA FILE.npz: decodes a job's data, for a peer to hold in memory.

Each split has its inputs and then its target, as "train_0", "train_1", ..., "eval_0", ...
TensorFlow takes seconds to import, so only the readers that need it do.
"""

import sys
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bench import clicks
from bench.harness import Mnist, Split
from bench.peers.idx import read_idx
from bench.peers.workload import SPLITS, Job
from bench.scored_jobs import CENSUS_FILES, JOBS
from examples.make_clicks import DEFAULT_IDS, FIELDS, World


def pixels(job: Job, data: Path, split: str) -> list[Any]:
    import tensorflow as tf

    folder = data / JOBS["autoencoder"].paths[f"data.{split}"]
    image = job["features"]["image"]
    size = image["height"], image["width"]
    pictures = [tf.io.decode_jpeg(file.read_bytes(), 3) for file in sorted(folder.rglob("*.jpg"))]
    resized = np.stack([tf.image.resize(picture, size) for picture in pictures])
    return [resized.reshape(len(pictures), -1) / image["divide_by"]]


def whole_sequences(job: Job, data: Path, split: str) -> list[Any]:
    """Histories padded with zeros, their lengths, contexts and labels."""
    import tensorflow as tf

    pattern = data / JOBS["forecaster"].paths[f"data.{split}"]
    rows = []
    for file in sorted(pattern.parent.glob(pattern.name)):
        compression = "GZIP" if file.read_bytes().startswith(b"\x1f\x8b") else ""
        for record in tf.data.TFRecordDataset(str(file), compression).as_numpy_iterator():
            example = tf.train.SequenceExample.FromString(record)
            steps = example.feature_lists.feature_list["time_series"].feature
            history = np.array([step.float_list.value for step in steps], np.float32)
            context, label = (
                np.array(example.context.feature[key].float_list.value, np.float32)
                for key in ("context", "label")
            )
            if all(part.size and np.isfinite(part).all() for part in (history, label)):
                rows.append((history, len(history), context, label))
    histories, lengths, contexts, labels = zip(*rows, strict=True)
    padded = [np.pad(each, ((0, max(lengths) - len(each)), (0, 0))) for each in histories]
    return [np.array(column) for column in (padded, lengths, contexts, labels)]


def labelled_images(job: Job, files: Split) -> list[Any]:
    images = read_idx(files.images).astype(np.float32) / job["features"]["image"]["divide_by"]
    return [images, read_idx(files.labels).astype(np.int64)]


def flat_digits(job: Job, data: Path, split: str) -> list[Any]:
    images, labels = labelled_images(job, getattr(Mnist.find(data), split))
    return [images.reshape(len(images), -1), labels]


def clothes(job: Job, _: Path, split: str) -> list[Any]:
    files = job["data"][split]
    images, labels = labelled_images(job, Split(Path(files["image"]), Path(files["label"])))
    return [images[:, None], labels]


def flat_clothes(job: Job, data: Path, split: str) -> list[Any]:
    images, labels = clothes(job, data, split)
    return [images.reshape(len(images), -1), labels]


def census(job: Job, data: Path, split: str) -> list[Any]:
    """The wide part's ids, the deep part's, the numbers and the labels."""
    texts = [(data / name).read_text().splitlines() for name in CENSUS_FILES.values()]
    files = [np.array([line.split(",") for line in lines if "," in line]) for lines in texts]
    cells = np.char.strip(np.concatenate(files))
    column = dict(zip(job["data"]["columns"], cells.T, strict=True))
    features = job["features"]

    def ids_of(fields: list[Any]) -> Any:
        named = [np.char.add(f"{place} ", field) for place, field in enumerate(fields)]
        return np.unique(np.stack(named, 1), return_inverse=True)[1].astype(np.int32)

    ages = np.digitize(column["age"].astype(int), features["age_group"]["boundaries"]).astype(str)
    person = [column[name] for name in features["person"]["from"]]
    crosses = [np.char.add(part, column["occupation"]) for part in (column["education"], ages)]
    numbers = np.stack([column[name] for name in features["numbers"]["from"]], 1).astype(np.float32)
    train = slice(len(files[0]))
    arrays = [
        ids_of([*person, ages, *crosses]),
        ids_of(person),
        (numbers - numbers[train].mean(0)) / numbers[train].std(0),
        np.char.startswith(column["income"], ">").astype(np.float32)[:, None],
    ]
    return [array[train if split == "train" else slice(train.stop, None)] for array in arrays]


def made_up_clicks(_: Job, __: Path, split: str) -> list[Any]:
    """The rows of the benchmark's files, from their generator. An id is its row in the table."""
    world = World()
    if split == "eval":
        chunks = list(world.day(0, clicks.TEST_ROWS))
    else:
        days = range(1, clicks.DAYS + 1)
        chunks = [chunk for day in days for chunk in world.day(day, clicks.DAY_ROWS)]
    ranks = np.concatenate([chunk.ranks for chunk in chunks])
    counts = np.concatenate([chunk.counts for chunk in chunks]).astype(np.float32)
    return [
        (ranks + DEFAULT_IDS * np.arange(FIELDS)).astype(np.int32),
        np.sign(counts) * np.log1p(np.abs(counts)),
        np.concatenate([chunk.labels for chunk in chunks]).astype(np.float32)[:, None],
    ]


READERS: dict[str, Callable[[Job, Path, str], list[Any]]] = {
    "mnist": flat_digits,
    "fashion-mnist": flat_clothes,
    "wide-and-deep": census,
    "clicks": made_up_clicks,
    "autoencoder": pixels,
    "forecaster": whole_sequences,
    "fashion-cnn": clothes,
}


def main() -> None:
    file, data, result = map(Path, sys.argv[1:])
    job = tomllib.loads(file.read_text())
    arrays: dict[str, Any] = {}
    for split in SPLITS:
        columns = READERS[file.stem](job, data, split)
        arrays |= {f"{split}_{number}": column for number, column in enumerate(columns)}
    np.savez(result, **arrays)


if __name__ == "__main__":
    main()
