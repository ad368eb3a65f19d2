"""Decodes a file of made-up records with tf.data, as its performance guide advises.

Records are batched before they are parsed, batches are parsed in parallel, and the loop over them
runs inside the graph. Nothing is shuffled or trained, and the clock starts after tracing.
"""

import json
import sys
import time
from typing import Any

import tensorflow as tf

from bench.number_records import BATCH_SIZE, FLOATS, INTEGERS

TYPES = {"label": tf.int64} | dict.fromkeys(FLOATS, tf.float32) | dict.fromkeys(INTEGERS, tf.int64)
BUFFER_BYTES = 8 << 20


def parse_examples(batch: Any) -> Any:
    features = {name: tf.io.FixedLenFeature([], dtype) for name, dtype in TYPES.items()}
    return tf.io.parse_example(batch, features)


def parse_lines(batch: Any) -> Any:
    defaults = [tf.constant(0, dtype) for dtype in TYPES.values()]
    return dict(zip(TYPES, tf.io.decode_csv(batch, defaults), strict=True))


def main(path: str) -> None:
    if path.endswith(".csv"):
        records, parse = (
            tf.data.TextLineDataset(path, buffer_size=BUFFER_BYTES).skip(1),
            parse_lines,
        )
    else:
        records, parse = tf.data.TFRecordDataset(path, buffer_size=BUFFER_BYTES), parse_examples
    batches = records.batch(BATCH_SIZE).map(parse, num_parallel_calls=tf.data.AUTOTUNE)
    batches = batches.prefetch(tf.data.AUTOTUNE)
    count = tf.function(
        lambda: batches.reduce(0, lambda total, batch: total + tf.size(batch["label"]))
    ).get_concrete_function()
    began = time.monotonic()
    total = int(count())
    print(json.dumps({"records": total, "seconds": time.monotonic() - began}))


if __name__ == "__main__":
    main(sys.argv[1])
