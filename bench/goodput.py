"""Calm time over disturbed time, with a worker killed every 5 s."""

import json
import statistics

from bench import holdfast
from bench.harness import Context, run, summary, verdict

EVERY_SECONDS = 5
EPOCHS = 40
TARGET = 0.95


def measure(context: Context) -> bool:
    goodputs = []
    for index in range(1, context.rounds + 1):
        settings = [*holdfast.FAULT_SETTINGS, f"train.epochs={EPOCHS}"]
        command = holdfast.job_command(
            "chaos", context.data, context.scratch / str(index), settings
        )
        command += ["--workers", "2", "--roles", "worker", "--faults", "kill", "--json"]
        report = json.loads(run([*command, "--every", str(EVERY_SECONDS), "--seed", str(index)]))
        goodputs.append(report["goodput"])
        paused = sum(fault["paused_seconds"] or 0 for fault in report["faults"])
        print(
            f"  round {index}: {report['calm']['seconds']:.2f} s calm, "
            f"{report['disturbed']['seconds']:.2f} s with {len(report['faults'])} kills, "
            f"which paused it for {paused:.3f} s by its own account"
        )
    print(f"  goodput: {summary(goodputs, '.1%')}")
    return verdict(f"target at least {TARGET:.0%}", statistics.median(goodputs) >= TARGET)
