"""Speed of holdfast.fit on an MLP, a GPT and ResNet-18, against the same modules under DDP."""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.harness import Context, Training, run
from bench.peers.contenders import MALLOC, NO_PREEMPTION, OWN_NETWORK
from bench.race import Contender, Race
from bench.scored_jobs import default_data

PROGRAM = (sys.executable, "-P", "-m", "bench.fit.timed_training")


@dataclass(frozen=True)
class Case:
    workload: str
    data: Path
    steps: int
    quick_steps: int
    target_ratio: float


def compare(case: Case, context: Context) -> bool:
    def contender(name: str, trainer: str, launcher: Sequence[str] = ()) -> Contender:
        def train(folder: Path, steps: int) -> Training:
            options = [f"--steps={steps}", f"--scratch={folder}"]
            output = run([*launcher, *PROGRAM, trainer, case.workload, case.data, *options])
            return Training(**json.loads(output.splitlines()[-1]))

        return Contender(name, train, case.quick_steps if context.is_quick else case.steps)

    ours = contender("holdfast.fit", "holdfast")
    ddp = contender("PyTorch DDP", "ddp", ["env", MALLOC, *NO_PREEMPTION, *OWN_NETWORK])
    one_process = contender("one PyTorch process", "one-process", ["env", MALLOC])
    race = Race(context, "loss", [ours, ddp, one_process])
    race.run()
    return race.is_faster(ours, [ddp], case.target_ratio)


def measure(context: Context) -> bool:
    cases = (
        Case("mlp", context.data.folder, steps=700, quick_steps=200, target_ratio=1.3),
        Case("gpt", default_data() / "shakespeare" / "input.txt", 80, 20, target_ratio=1.3),
        Case("resnet18", context.data.folder, steps=10, quick_steps=5, target_ratio=1.0),
    )
    verdicts = []
    for case in cases:
        if case.data.exists():
            print(f" {case.workload}")
            verdicts.append(compare(case, context))
        else:
            print(f" {case.workload}: not run, as there is no {case.data}; see HOLDFAST_SHARED")
    return all(verdicts)
