"""Speed and memory of an autoencoder, an LSTM and a CNN, against PyTorch and JAX."""

import functools
from pathlib import Path

from bench import holdfast
from bench.harness import Context
from bench.peers.contenders import Peers
from bench.race import Race
from bench.scored_jobs import JOBS, default_data

# An epoch of the autoencoder is two full batches and a small one, which takes nearly as long.
# Holdfast's clock starts after step 1 and DDP's after step 4, so that both time whole epochs.
STEPS = {"autoencoder": 13, "forecaster": 550, "fashion": 200}
MEMORY_SHARE = 0.25
"""Of the steps, after which neither side takes more memory."""
TARGET_RATIO = 1.3


def compare(name: str, data: Path, context: Context) -> bool:
    job, steps = JOBS[name], STEPS[name]
    command = functools.partial(job.command, data, settings=())
    ours = holdfast.contender("Holdfast", command, job.metric, steps)
    peers = Peers.prepare(job.file, data, context.scratch)
    jax = peers.jax(steps, has_long_steps=name != "forecaster")
    theirs = [peers.ddp(steps), peers.compiled(steps), *jax]
    race = Race(context, job.metric, [ours, *theirs])
    race.run()
    race.memory_ratio(ours, peers.ddp(steps, is_thrifty=True), int(MEMORY_SHARE * steps))
    return race.is_faster(ours, theirs, TARGET_RATIO)


def measure(context: Context) -> bool:
    data = default_data()
    verdicts = []
    for name in STEPS:
        if missing := JOBS[name].lacks(data):
            print(f" {name}: not run, as there is no {missing[0]}; see HOLDFAST_SHARED")
        else:
            print(f" {name}")
            verdicts.append(compare(name, data, context))
    return all(verdicts)
