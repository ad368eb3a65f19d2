"""The benchmarks' models as TensorFlow graphs, for both ways to use its parameter server.

A step is one worker's update from a whole batch, and waits for no other worker's. The optimizers
are TensorFlow's fused kernels, run on the server.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from bench.peers.tf_cluster import SERVER_DEVICE
from bench.peers.workload import (
    ADAM_BETAS,
    EMBEDDING_LIMIT,
    EPSILON,
    FIRST_ACCUMULATOR,
    TABLE_ROWS,
    Job,
    Workload,
)


class Examples:
    """Hands the arrays to the workers through files, as a graph is no place for so much."""

    def __init__(self, work: Workload) -> None:
        batches = work.batches()
        starts = np.cumsum([0, *map(len, batches)])
        self._files = {}
        for number, array in enumerate([np.concatenate(batches), starts, *work.train]):
            array.tofile(file := work.scratch / f"array-{number}")
            self._files[str(file)] = array.dtype, array.shape

    def dataset(self) -> Any:
        """Each element is all of the arrays, which it reads once and never copies."""

        def read(_: Any) -> tuple[Any, ...]:
            return tuple(
                tf.reshape(tf.io.decode_raw(tf.io.read_file(file), dtype), shape)
                for file, (dtype, shape) in self._files.items()
            )

        return tf.data.Dataset.range(1).map(read).cache().repeat()

    @staticmethod
    def batch(element: Sequence[Any], step: Any) -> list[Any]:
        order, starts, *columns = element
        rows = order[starts[step] : starts[step + 1]]
        return [tf.gather(column, rows) for column in columns]


def uniform(shape: Sequence[int], limit: float) -> Any:
    return tf.Variable(lambda: tf.random.uniform(shape, -limit, limit))


def filled(shape: Sequence[int], value: float) -> Any:
    return tf.Variable(lambda: tf.fill(shape, value))


class DenseLayers:
    """The job's, with their activations and dropout."""

    def __init__(self, job: Job, width: int) -> None:
        self._layers = job["model"]["layers"]
        units = [layer["units"] for layer in self._layers if layer["type"] == "dense"]
        self.weights = []
        for shape in itertools.pairwise([width, *units]):
            self.weights += [uniform(shape, math.sqrt(6 / sum(shape))), filled(shape[1:], 0.0)]

    def read(self) -> list[Any]:
        return [each.read_value() for each in self.weights]

    def apply(self, values: Sequence[Any], x: Any, is_training: bool) -> Any:
        rest = iter(values)
        for layer in self._layers:
            if layer["type"] == "dropout" and is_training:
                x = tf.nn.dropout(x, layer["rate"])
            elif layer["type"] == "dense":
                x = tf.nn.bias_add(tf.matmul(x, next(rest)), next(rest))
                if activation := layer.get("activation"):
                    x = getattr(tf.nn, activation)(x)
        return x


class Perceptron:
    def __init__(self, work: Workload) -> None:
        self._rate = work.job["optimizer"]["learning_rate"]
        self._dense = DenseLayers(work.job, work.train[0].shape[1])
        self._moments = [
            (filled(each.shape, 0.0), filled(each.shape, 0.0)) for each in self._dense.weights
        ]

    def predict(self, columns: Sequence[Any]) -> Any:
        return self._dense.apply(self._dense.read(), columns[0], is_training=False)

    def train(self, columns: Sequence[Any], step: Any) -> Any:
        images, labels = columns
        values = self._dense.read()
        logits = self._dense.apply(values, images, is_training=True)
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        gradients = tf.gradients(loss, values)
        beta1, beta2 = ADAM_BETAS
        with tf.device(SERVER_DEVICE):
            count = tf.cast(step + 1, tf.float32)
            adam = functools.partial(
                tf.raw_ops.ResourceApplyAdam,
                lr=self._rate,
                beta1=beta1,
                beta2=beta2,
                beta1_power=beta1**count,
                beta2_power=beta2**count,
                epsilon=EPSILON,
            )
            updates = [
                adam(var=weight.handle, m=mean.handle, v=variance.handle, grad=gradient)
                for weight, (mean, variance), gradient in zip(
                    self._dense.weights, self._moments, gradients, strict=True
                )
            ]
            return tf.group(updates)


class ClickModel:
    """A worker pulls and pushes each distinct id of a batch once."""

    def __init__(self, work: Workload) -> None:
        ids, counts, _ = work.train
        width = work.job["model"]["layers"][0]["dim"]
        self._rate = work.job["optimizer"]["learning_rate"]
        self._flat_width = ids.shape[1] * width
        self._table = uniform([TABLE_ROWS, width], EMBEDDING_LIMIT)
        self._table_squares = filled(self._table.shape, FIRST_ACCUMULATOR)
        self._dense = DenseLayers(work.job, self._flat_width + counts.shape[1])
        self._squares = [filled(each.shape, FIRST_ACCUMULATOR) for each in self._dense.weights]

    def predict(self, columns: Sequence[Any]) -> Any:
        ids, counts, _ = columns
        return self._logits(self._dense.read(), self._pull(ids), counts)

    def train(self, columns: Sequence[Any], step: Any) -> Any:
        ids, counts, labels = columns
        distinct, places = tf.unique(tf.reshape(ids, [-1]))
        values, vectors = self._dense.read(), tf.gather(self._pull(distinct), places)
        logits = self._logits(values, vectors, counts)
        loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels, logits))
        of_vectors, *of_dense = tf.gradients(loss, [vectors, *values])
        of_rows = tf.math.unsorted_segment_sum(of_vectors, places, tf.size(distinct))
        with tf.device(SERVER_DEVICE):
            # An optimizer would look for repeated ids again.
            update_rows = tf.raw_ops.ResourceSparseApplyAdagrad(
                var=self._table.handle,
                accum=self._table_squares.handle,
                lr=self._rate,
                grad=of_rows,
                indices=distinct,
            )
            update_dense = [
                tf.raw_ops.ResourceApplyAdagrad(
                    var=weight.handle, accum=squares.handle, lr=self._rate, grad=gradient
                )
                for weight, squares, gradient in zip(
                    self._dense.weights, self._squares, of_dense, strict=True
                )
            ]
            return tf.group(update_rows, update_dense)

    def _pull(self, ids: Any) -> Any:
        with tf.device(SERVER_DEVICE):
            return self._table.sparse_read(ids)

    def _logits(self, values: Sequence[Any], vectors: Any, counts: Any) -> Any:
        x = tf.concat([tf.reshape(vectors, [-1, self._flat_width]), counts], 1)
        return self._dense.apply(values, x, is_training=False)


MODELS: dict[str, type[Perceptron | ClickModel]] = {"mnist": Perceptron, "clicks": ClickModel}
