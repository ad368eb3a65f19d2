"""Runs the processes of a TensorFlow cluster with 2 workers and 1 parameter server.

TensorFlow's servers listen on every interface, so a cluster refuses to start outside an empty
network namespace, such as `unshare --map-root-user --net` makes.
"""

import multiprocessing
import signal
import sys
from collections.abc import Callable, Sequence
from multiprocessing import connection
from typing import Any

import tensorflow as tf

from bench.harness import DEADLINE_SECONDS
from bench.peers.loopback import raise_loopback
from bench.peers.workload import Workload, take_cores
from bench.scored_jobs import WORKERS

CLUSTER = {"ps": ["127.0.0.1:2222"], "worker": [f"127.0.0.1:{2223 + i}" for i in range(WORKERS)]}
SERVER_DEVICE = "/job:ps/task:0"
# Forked processes spare each other the import of TensorFlow, which has started nothing yet.
PROCESSES = multiprocessing.get_context("fork")
# With one thread between operations, ParameterServerStrategy hangs.
THREADS_IN_OPERATION, THREADS_BETWEEN_OPERATIONS = 1, 2
PINNED = {"mnist"}
"""The jobs that are faster if each worker keeps to its own cores."""


def settings() -> Any:
    return tf.compat.v1.ConfigProto(
        intra_op_parallelism_threads=THREADS_IN_OPERATION,
        inter_op_parallelism_threads=THREADS_BETWEEN_OPERATIONS,
    )


def start_server(role: str, index: int) -> Any:
    return tf.distribute.Server(CLUSTER, role, index, protocol="grpc", config=settings())


def start_worker(index: int, work: Workload) -> Any:
    if work.name in PINNED:
        take_cores(index, WORKERS)
    return start_server("worker", index)


def run_cluster(chief: Callable[[], None], others: Sequence[Callable[[], None]]) -> None:
    """Runs each in a process, beside the parameter server, until the chief returns."""
    raise_loopback()
    done, tell_done = PROCESSES.Pipe(duplex=False)

    # A process that holds a server or a coordinator may never get through its exit.
    def lead() -> None:
        chief()
        tell_done.send(None)

    tasks = (lambda: start_server("ps", 0).join(), lead, *others)
    processes = [PROCESSES.Process(target=task, daemon=True) for task in tasks]
    for process in processes:
        process.start()
    # Leaving by an exception ends the children too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    ready = connection.wait([done, *(each.sentinel for each in processes)], DEADLINE_SECONDS)
    if done not in ready:
        sys.exit("one of TensorFlow's processes has died" if ready else "TensorFlow is stuck")
