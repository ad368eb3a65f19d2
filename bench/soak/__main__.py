"""Puts toy jobs through many faults, and requires the same bytes, no crash and level memory.

The status is 0 if all of that holds. Otherwise the runs' folders are kept.
"""

import argparse
import contextlib
import shutil
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bench.harness import verdict
from bench.soak.toy_job import write_toy_jobs
from bench.soak.trial import Setup, Trial

SAMPLE_SECONDS = 0.25
LINE_SECONDS = 10
# There is one master, and it must be back before it can be struck again.
EVERYONE = ("worker", "ps", "worker", "ps", "master")
SPARING_FAULTS = 120
FIRST_STEPS = 8000
MOST_ATTEMPTS = 6
# Steps to spare, in case the machine's speed changes. They cost time twice.
MARGIN = 1.4


def run_side_by_side(lengths: Mapping[Setup, int], jobs: Path, seed: int) -> list[Trial]:
    """A disturbed job mostly waits, so several take little longer than one."""
    with contextlib.ExitStack() as stack:
        trials = []
        for setup, steps in lengths.items():
            trial = Trial(setup, jobs, jobs / f"{setup.name}-{seed}", steps, seed)
            trials.append(stack.enter_context(contextlib.closing(trial)))
        line_due = time.monotonic()
        while running := [trial for trial in trials if trial.is_running()]:
            for trial in running:
                trial.sample()
            if time.monotonic() >= line_due:
                line_due += LINE_SECONDS
                print("; ".join(trial.progress() for trial in running))
            time.sleep(SAMPLE_SECONDS)
    return trials


def run_until_all_land(setups: Sequence[Setup], jobs: Path, seed: int) -> list[Trial]:
    """How many steps a fault takes depends on the machine and its load.

    So a job that ends before its last fault is followed by another, for the faults that are left.
    """
    lengths = dict.fromkeys(setups, FIRST_STEPS)
    trials: list[Trial] = []
    for attempt in range(MOST_ATTEMPTS):
        ended = run_side_by_side(lengths, jobs, seed + attempt)
        trials += ended
        lengths = {}
        for trial in ended:
            if 0 < trial.landed() < trial.setup.faults:
                left = max(trial.setup.faults - trial.landed(), SPARING_FAULTS)
                steps = round(MARGIN * trial.steps * left / trial.landed())
                lengths[replace(trial.setup, faults=left)] = steps
    return trials


def judge(setup: Setup, trials: Sequence[Trial]) -> bool:
    print(f"{setup.name}:")
    own = [trial for trial in trials if trial.setup.name == setup.name]
    verdicts = [trial.judge() for trial in own]
    landed = sum(trial.landed() for trial in own)
    verdicts.append(verdict(f"{landed} faults of {setup.faults}", landed >= setup.faults))
    verdicts.append(max(own, key=Trial.landed).judge_memory())
    return all(verdicts)


def soak(jobs: Path, faults: int, seed: int) -> bool:
    # When every role is disturbed only the supervisor lives long, so others are spared in turn.
    sparing = [
        Setup("workers-only", 2, ("worker",), "kill,term", SPARING_FAULTS),
        Setup("all-but-workers", 2, ("ps", "ps", "master"), "kill,term", SPARING_FAULTS),
    ]
    kinds, share = "kill,term,freeze", faults // 5
    no_servers = tuple(role for role in EVERYONE if role != "ps")
    # A host's loss takes seconds, where a replica's takes a tenth of one.
    of_hosts, rest = faults // 50, 2 * share - faults // 50
    groups = (
        [
            Setup("one-copy", 1, EVERYONE, kinds, share),
            Setup("tables-two-copies", 2, EVERYONE, kinds, share, job="tables.toml"),
            Setup("all-reduce", 1, no_servers, kinds, share, servers=0),
            Setup("hosts", 2, EVERYONE, kinds, of_hosts, hosts=3),
        ],
        [
            Setup("pytorch", 2, EVERYONE, kinds, rest // 2, job="fit"),
            Setup("pytorch-all-reduce", 1, no_servers, kinds, rest // 2, job="fit", servers=0),
        ],
        sparing,
    )
    verdicts = []
    for setups in groups:
        trials = run_until_all_land(setups, jobs, seed)
        verdicts += [judge(setup, trials) for setup in setups]
    return all(verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("--faults", type=int, default=10_000, metavar="N", help="in all; 10,000")
    parser.add_argument("--seed", type=int, default=1, metavar="N", help="default: 1")
    args = parser.parse_args()
    if args.faults < 500 or args.seed < 0:
        parser.error("--faults must be at least 500, and --seed at least 0")

    folder = Path(tempfile.mkdtemp(prefix="holdfast-soak-"))
    print(f"The runs are in {folder}")
    began = time.monotonic()
    try:
        write_toy_jobs(folder)
        passed = soak(folder, args.faults, args.seed)
    except KeyboardInterrupt:
        return 130
    print(
        f"{'Passed' if passed else f'FAILED: see {folder};'} after {time.monotonic() - began:.0f} s"
    )
    if passed:
        shutil.rmtree(folder)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
