"""Speed and memory on a 784-512-10 network, against JAX, PyTorch and TensorFlow."""

from collections.abc import Sequence
from pathlib import Path

from bench import holdfast
from bench.harness import MNIST_JOB, Context, Mnist, verdict
from bench.peers.contenders import Peers
from bench.race import Contender, Race
from bench.scored_jobs import WORKERS

STEPS = 1175
"""The job's five epochs of 60,000 examples."""
TENSORFLOW_STEPS = 480
TARGET_MEMORY = 0.25
ALL_REDUCE = "train.strategy=allreduce"
ASYNC = "train.mode=async"


def holdfast_contender(
    name: str, data: Mnist, settings: Sequence[str] = (), under_mpirun: bool = False
) -> Contender:
    def command(model_dir: Path) -> list[str | Path]:
        train = holdfast.train_command(data, model_dir, settings)
        if under_mpirun:
            return ["mpirun", "-np", str(WORKERS), *train]
        return [*train, "--workers", str(WORKERS), "--ps", "1"]

    return holdfast.contender(name, command, "accuracy", STEPS)


def measure(context: Context) -> bool:
    data = context.data
    ours = holdfast_contender("Holdfast", data)
    over_tcp = holdfast_contender("Holdfast over TCP", data, ["cluster.transport=tcp"])
    all_reduce = holdfast_contender("Holdfast's all-reduce", data, [ALL_REDUCE], under_mpirun=True)
    asynchronous = holdfast_contender("Holdfast, async", data, [ASYNC])
    peers = Peers.prepare(MNIST_JOB, data.folder, context.scratch)
    ddp = peers.ddp(STEPS)
    alone = [*peers.jax(STEPS), peers.compiled(STEPS), peers.one_process(STEPS)]
    tensorflow = peers.tensorflow(TENSORFLOW_STEPS)
    race = Race(
        context, "accuracy", [ours, over_tcp, all_reduce, asynchronous, ddp, *alone, *tensorflow]
    )
    race.run()
    memory = race.memory_ratio(ours, peers.ddp(STEPS, is_thrifty=True), STEPS)
    verdicts = [
        race.is_faster(ours, [ddp, *alone, *tensorflow], 1.8),
        race.is_faster(ours, [ddp], 2.5),
        race.is_faster(ours, tensorflow, 3),
        race.is_faster(over_tcp, [ddp], 1.7),
        race.is_faster(all_reduce, [ddp], 2.5),
        verdict(
            f"{ours.name}: {memory:.3f} times the memory of {ddp.name}, "
            f"target at most {TARGET_MEMORY}",
            memory <= TARGET_MEMORY,
        ),
    ]
    return all(verdicts)
