"""Trains a job on TensorFlow's parameter server, with a graph and a session in each worker.

No coordinator is in the way. Loading, warming up and evaluating are outside the timing.
"""

import functools
import time
from multiprocessing.synchronize import Barrier

import tensorflow as tf

from bench.harness import DEADLINE_SECONDS
from bench.peers import tf_cluster
from bench.peers.tf_models import MODELS, Examples
from bench.peers.workload import Workload
from bench.scored_jobs import WORKERS

v1 = tf.compat.v1


def train(index: int, work: Workload, examples: Examples, barrier: Barrier) -> None:
    v1.disable_eager_execution()
    server = tf_cluster.start_worker(index, work)
    with tf.device(tf_cluster.SERVER_DEVICE):
        model = MODELS[work.name](work)
    with tf.device(f"/job:worker/task:{index}"):
        iterator = v1.data.make_initializable_iterator(examples.dataset())
        number = v1.placeholder(tf.int32, [])
        update = model.train(examples.batch(iterator.get_next(), number), number)
        inputs = [v1.placeholder(column.dtype, column.shape) for column in work.eval]
        outputs = model.predict(inputs)
    session = v1.Session(server.target, config=tf_cluster.settings())
    session.run(iterator.initializer)
    if index == 0:
        session.run(v1.global_variables_initializer())
    step = session.make_callable(update, [number])
    barrier.wait()

    def share(steps: range) -> None:
        for each in steps[index::WORKERS]:
            step(each)
        barrier.wait()

    share(range(work.warm_up_steps))
    began = time.monotonic()
    share(range(work.warm_up_steps, work.steps))
    seconds = time.monotonic() - began

    if index == 0:
        work.report(seconds, session.run(outputs, dict(zip(inputs, work.eval, strict=True))))
    else:
        server.join()


def main() -> None:
    work = Workload.load(Workload.make_parser(__doc__).parse_args())
    barrier = tf_cluster.PROCESSES.Barrier(WORKERS, timeout=DEADLINE_SECONDS)
    examples = Examples(work)
    chief, *others = (
        functools.partial(train, index, work, examples, barrier) for index in range(WORKERS)
    )
    tf_cluster.run_cluster(chief, others)


if __name__ == "__main__":
    main()
