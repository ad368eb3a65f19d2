"""From the command to the first step of a local job."""

import statistics
import time

from bench import holdfast
from bench.harness import Context, run, summary, verdict

TARGET_SECONDS = 1.0


def measure(context: Context) -> bool:
    seconds = []
    for index in range(context.rounds):
        model_dir = context.scratch / str(index)
        command = holdfast.train_command(context.data, model_dir, ["train.max_steps=10"])
        started = time.time()
        run(command)
        seconds.append(holdfast.time_of_event(model_dir, "first_step") - started)
    print(f"  seconds: {summary(seconds, '.3f')}")
    return verdict(
        f"target under {TARGET_SECONDS:g} s", statistics.median(seconds) < TARGET_SECONDS
    )
