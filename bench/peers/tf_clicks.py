"""Trains bench/clicks.toml's model on TensorFlow's parameter server: 2 workers and 1 server.

It is given every advantage. The graph is replicated between the workers, which update
asynchronously, so that none waits and no coordinator is in the way. Examples are arrays in memory,
ids are row numbers already, and a worker pulls and pushes each distinct id of a batch once. The
clock starts after some steps of warming up.

TensorFlow's servers listen on every interface, so this runs in a network namespace of its own:
unshare --map-root-user --net python -m bench.peers.tf_clicks
"""

import argparse
import contextlib
import fcntl
import json
import multiprocessing
import queue
import signal
import socket
import struct
import sys
import time
from dataclasses import dataclass
from multiprocessing.queues import Queue
from multiprocessing.synchronize import Barrier
from typing import Any

import numpy as np
import tensorflow as tf

from examples.make_clicks import COUNTS, DEFAULT_IDS, FIELDS, World

v1 = tf.compat.v1

WORKERS = 2
CLUSTER = {"ps": ["127.0.0.1:2222"], "worker": [f"127.0.0.1:{2223 + i}" for i in range(WORKERS)]}
BATCH_SIZE = 1024
WIDTH = 16
UNITS = (256, 128, 1)
LEARNING_RATE = 0.05
WARM_STEPS = 20
DEADLINE_SECONDS = 600


@dataclass(frozen=True)
class Examples:
    labels: Any
    counts: Any
    ids: Any

    @staticmethod
    def of_day(day: int, rows: int) -> "Examples":
        chunks = list(World().day(day, rows))
        counts = np.concatenate([chunk.counts for chunk in chunks])
        ranks = np.concatenate([chunk.ranks for chunk in chunks])
        return Examples(
            np.concatenate([chunk.labels for chunk in chunks]).astype(np.float32),
            (np.sign(counts) * np.log1p(np.abs(counts))).astype(np.float32),
            (ranks + DEFAULT_IDS * np.arange(FIELDS)).astype(np.int32),
        )

    def batch(self, number: int) -> tuple[Any, Any, Any]:
        rows = slice(number * BATCH_SIZE, (number + 1) * BATCH_SIZE)
        return self.labels[rows], self.counts[rows], self.ids[rows]


class Model:
    def __init__(self, worker: int) -> None:
        self.inputs = [
            v1.placeholder(tf.float32, [None]),
            v1.placeholder(tf.float32, [None, COUNTS]),
            v1.placeholder(tf.int32, [None, FIELDS]),
        ]
        labels, counts, ids = self.inputs
        with tf.device("/job:ps/task:0"):
            start = v1.random_uniform_initializer(-0.05, 0.05)
            table = v1.get_variable("table", [FIELDS * DEFAULT_IDS, WIDTH], initializer=start)
            table_state = tf.Variable(tf.fill(table.shape, 0.1))
            sizes = zip((FIELDS * WIDTH + COUNTS, *UNITS), UNITS, strict=False)
            kernels = [v1.get_variable(f"kernel_{size[1]}", size) for size in sizes]
            biases = [tf.Variable(tf.zeros(units)) for units in UNITS]

        with tf.device(f"/job:worker/task:{worker}"):
            distinct, places = tf.unique(tf.reshape(ids, [-1]))
            with tf.device(table.device):
                rows = table.sparse_read(distinct)
            vectors = tf.gather(rows, places)
            x = tf.concat([tf.reshape(vectors, [-1, FIELDS * WIDTH]), counts], 1)
            for kernel, bias in zip(kernels, biases, strict=True):
                x = tf.nn.bias_add(tf.matmul(x, kernel), bias)
                x = x if kernel is kernels[-1] else tf.nn.relu(x)
            self.logits = tf.reshape(x, [-1])
            loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels, self.logits))
            of_vectors, *of_dense = tf.gradients(loss, [vectors, *kernels, *biases])
            of_rows = tf.math.unsorted_segment_sum(of_vectors, places, tf.size(distinct))

        with tf.device(table.device):
            # The optimizer would look for repeated ids again.
            update_rows = tf.raw_ops.ResourceSparseApplyAdagrad(
                var=table.handle,
                accum=table_state.handle,
                lr=LEARNING_RATE,
                grad=of_rows,
                indices=distinct,
            )
            pairs = zip(of_dense, [*kernels, *biases], strict=True)
            update_dense = v1.train.AdagradOptimizer(LEARNING_RATE).apply_gradients(pairs)
        self.step = tf.group(update_rows, update_dense)


def auc(labels: Any, scores: Any) -> float:
    ranks = np.flatnonzero(labels[np.argsort(scores)])
    return float((ranks.mean() - (len(ranks) - 1) / 2) / (len(labels) - len(ranks)))


def settings(args: argparse.Namespace) -> Any:
    return v1.ConfigProto(
        intra_op_parallelism_threads=args.intra_op, inter_op_parallelism_threads=args.inter_op
    )


def start_server(role: str, index: int, args: argparse.Namespace) -> Any:
    v1.disable_eager_execution()
    return tf.distribute.Server(CLUSTER, role, index, config=settings(args))


def work(index: int, args: argparse.Namespace, barrier: Barrier, results: "Queue[str]") -> None:
    server = start_server("worker", index, args)
    # Day 0 is the test's.
    examples = Examples.of_day(1 + index, args.rows)
    with tf.device(f"/job:worker/task:{index}"):
        model = Model(index)
    session = v1.Session(server.target, config=settings(args))
    if index == 0:
        session.run(v1.global_variables_initializer())
    train = session.make_callable(model.step, model.inputs)

    steps = args.rows // BATCH_SIZE
    barrier.wait()
    for step in range(WARM_STEPS):
        train(*examples.batch(step))
    barrier.wait()
    began = time.monotonic()
    for step in range(WARM_STEPS, steps):
        train(*examples.batch(step))
    barrier.wait()
    speed = WORKERS * (steps - WARM_STEPS) * BATCH_SIZE / (time.monotonic() - began)

    if index == 0:
        test = Examples.of_day(0, args.test_rows)
        logits = session.make_callable(model.logits, model.inputs[1:])(test.counts, test.ids)
        results.put(json.dumps({"examples_per_second": speed, "auc": auc(test.labels, logits)}))
    server.join()


def serve(args: argparse.Namespace) -> None:
    start_server("ps", 0, args).join()


def raise_loopback() -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("this must run in an empty network namespace")
    set_flags, up = 0x8914, 1  # SIOCSIFFLAGS, IFF_UP
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, required=True, help="for each worker")
    parser.add_argument("--test-rows", type=int, required=True)
    parser.add_argument("--intra-op", type=int, default=1, help="threads")
    parser.add_argument("--inter-op", type=int, default=1, help="threads")
    args = parser.parse_args()
    raise_loopback()

    spawn = multiprocessing.get_context("spawn")
    barrier, results = spawn.Barrier(WORKERS, timeout=DEADLINE_SECONDS), spawn.Queue()
    processes = [spawn.Process(target=serve, args=(args,), daemon=True)] + [
        spawn.Process(target=work, args=(index, args, barrier, results), daemon=True)
        for index in range(WORKERS)
    ]
    # Leaving by an exception ends the children too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    for process in processes:
        process.start()
    while all(process.is_alive() for process in processes):
        with contextlib.suppress(queue.Empty):
            print(results.get(timeout=1))
            return
    sys.exit("one of TensorFlow's processes has died")


if __name__ == "__main__":
    main()
