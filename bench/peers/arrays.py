"""arrays.py JOB DATA FILE.npz: decodes a job's data with TensorFlow, for a peer to hold in memory.

Each split has its inputs and then its target, as "train_0", "train_1", ..., "eval_0", ...
"""

import sys
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from bench.peers.idx import read_idx
from bench.scored_jobs import JOBS

Job = dict[str, Any]


def pixels(job: Job, folder: Path) -> list[Any]:
    image = job["features"]["image"]
    size = image["height"], image["width"]
    pictures = [tf.io.decode_jpeg(file.read_bytes(), 3) for file in sorted(folder.rglob("*.jpg"))]
    resized = np.stack([tf.image.resize(picture, size) for picture in pictures])
    return [resized.reshape(len(pictures), -1) / image["divide_by"]]


def whole_sequences(job: Job, pattern: Path) -> list[Any]:
    """Histories padded with zeros, their lengths, contexts and labels."""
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


def labelled_images(job: Job, files: dict[str, str]) -> list[Any]:
    images = read_idx(Path(files["image"])).astype(np.float32)
    labels = read_idx(Path(files["label"])).astype(np.int64)
    return [images[:, None] / job["features"]["image"]["divide_by"], labels]


READERS: dict[str, Callable[[Job, Any], list[Any]]] = {
    "autoencoder": pixels,
    "forecaster": whole_sequences,
    "fashion": labelled_images,
}


def main() -> None:
    name, data, result = sys.argv[1:]
    job = tomllib.loads(JOBS[name].file.read_text())
    arrays: dict[str, Any] = {}
    for split in ("train", "eval"):
        path = JOBS[name].paths.get(f"data.{split}")
        columns = READERS[name](job, Path(data, path) if path else job["data"][split])
        arrays |= {f"{split}_{number}": column for number, column in enumerate(columns)}
    np.savez(result, **arrays)


if __name__ == "__main__":
    main()
