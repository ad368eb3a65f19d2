"""Trains a job with TensorFlow's ParameterServerStrategy, in a loop that a coordinator schedules.

Loading, tracing, warming up and evaluating are outside the timing.
"""

import functools
import time
from typing import Any

import tensorflow as tf

from bench.peers import tf_cluster
from bench.peers.tf_models import MODELS, Examples
from bench.peers.workload import Workload
from bench.scored_jobs import WORKERS

STEPS_IN_CALL = 5
"""Unrolled, which is faster than a loop in the graph."""


def serve(index: int, work: Workload) -> None:
    tf_cluster.start_worker(index, work).join()


def coordinate(work: Workload, examples: Examples) -> None:
    # The workers and the server take these from the coordinator.
    tf.config.threading.set_intra_op_parallelism_threads(tf_cluster.THREADS_IN_OPERATION)
    tf.config.threading.set_inter_op_parallelism_threads(tf_cluster.THREADS_BETWEEN_OPERATIONS)
    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
        tf.train.ClusterSpec(tf_cluster.CLUSTER), rpc_layer="grpc"
    )
    strategy = tf.distribute.ParameterServerStrategy(resolver)
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    with strategy.scope():
        model = MODELS[work.name](work)
    iterators = iter(coordinator.create_per_worker_dataset(examples.dataset))

    def train(iterator: Any, first: Any) -> None:
        element = next(iterator)
        for offset in range(STEPS_IN_CALL):
            model.train(examples.batch(element, first + offset), first + offset)

    traced = tf.function(train)

    def share(steps: range) -> None:
        for first in steps[::STEPS_IN_CALL]:
            coordinator.schedule(traced, (iterators, tf.constant(first)))
        coordinator.join()

    share(range(work.warm_up_steps))
    began = time.monotonic()
    share(range(work.warm_up_steps, work.steps))
    seconds = time.monotonic() - began
    work.report(seconds, model.predict(work.eval).numpy())


def main() -> None:
    parser = Workload.make_parser(__doc__)
    work = Workload.load(parser.parse_args())
    if work.steps % STEPS_IN_CALL or work.warm_up_steps % STEPS_IN_CALL:
        parser.error(f"the steps, and those of the warm-up, must be multiples of {STEPS_IN_CALL}")
    workers = [functools.partial(serve, index, work) for index in range(WORKERS)]
    tf_cluster.run_cluster(functools.partial(coordinate, work, Examples(work)), workers)


if __name__ == "__main__":
    main()
