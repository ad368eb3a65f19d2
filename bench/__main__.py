"""Runs benchmarks. The status is 0 if every target is met, 1 if one is missed, 2 on an error."""

import argparse
import os
import platform
import re
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from bench import (
    arithmetic,
    checkpoint,
    clicks,
    decoding,
    drift,
    exchange,
    freshness,
    goodput,
    growth,
    idling,
    logistic,
    many_files,
    models,
    parquet,
    pauses,
    scaling,
    serving,
    serving_race,
    small_jobs,
    startup,
    tables,
    takeover,
    throughput,
    wire,
)
from bench.fit import pauses as fit_pauses
from bench.fit import speed as fit_speed
from bench.fit import tables as fit_tables
from bench.harness import FASHION_MNIST, BenchError, Context, Mnist

# A benchmark prints its figures and returns whether it met its target.
BENCHMARKS: dict[str, tuple[str | None, Callable[[Context], bool]]] = {
    "arithmetic": (arithmetic.__doc__, arithmetic.measure),
    "throughput": (throughput.__doc__, throughput.measure),
    "startup": (startup.__doc__, startup.measure),
    "pauses": (pauses.__doc__, pauses.measure),
    "takeover": (takeover.__doc__, takeover.measure),
    "fit_speed": (fit_speed.__doc__, fit_speed.measure),
    "fit_pauses": (fit_pauses.__doc__, fit_pauses.measure),
    "fit_tables": (fit_tables.__doc__, fit_tables.measure),
    "exchange": (exchange.__doc__, exchange.measure),
    "goodput": (goodput.__doc__, goodput.measure),
    "checkpoint": (checkpoint.__doc__, checkpoint.measure),
    "many_files": (many_files.__doc__, many_files.measure),
    "decoding": (decoding.__doc__, decoding.measure),
    "parquet": (parquet.__doc__, parquet.measure),
    "models": (models.__doc__, models.measure),
    "clicks": (clicks.__doc__, clicks.measure),
    "logistic": (logistic.__doc__, logistic.measure),
    "small_jobs": (small_jobs.__doc__, small_jobs.measure),
    "tables": (tables.__doc__, tables.measure),
    "serving": (serving.__doc__, serving.measure),
    "serving_race": (serving_race.__doc__, serving_race.measure),
    "freshness": (freshness.__doc__, freshness.measure),
    "drift": (drift.__doc__, drift.measure),
    "wire": (wire.__doc__, wire.measure),
    "idling": (idling.__doc__, idling.measure),
    "scaling": (scaling.__doc__, scaling.measure),
    "growth": (growth.__doc__, growth.measure),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description=__doc__,
        epilog="\n".join(f"{name:<14}{about}" for name, (about, _) in BENCHMARKS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all of them")
    parser.add_argument(
        "--data",
        type=Path,
        default=FASHION_MNIST,
        metavar="FOLDER",
        help="holds four IDX files, named as MNIST's (default: %(default)s)",
    )
    parser.add_argument(
        "--rounds", type=int, default=5, metavar="N", help="runs of each (default: %(default)s)"
    )
    parser.add_argument(
        "--quick",
        action="store_true",
        help="one round, and a short one where a benchmark has that",
    )
    parser.add_argument(
        "--table-rows",
        type=int,
        metavar="N",
        help=f"freshness takes tables of N and 10 N rows (default: {freshness.ROWS:,})",
    )
    args = parser.parse_intermixed_args()
    for name in args.names:
        if name not in BENCHMARKS:
            parser.error(f"no benchmark is called {name}; there are: {', '.join(BENCHMARKS)}")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if args.table_rows is not None and args.table_rows < 1:
        parser.error("--table-rows must be at least 1")
    if args.quick:
        args.rounds = 1
    return args


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    processor = model[1] if model else platform.machine()
    return f"{processor}, {len(os.sched_getaffinity(0))} cores, load {os.getloadavg()[0]:.1f}"


def cpu_seconds_of_others() -> float:
    """The machine's busy time, less that of this process and of the children that it has reaped."""
    user, nice, system, _, _, irq, softirq, steal = Path("/proc/stat").read_text().split()[1:9]
    busy = sum(map(int, (user, nice, system, irq, softirq, steal))) / os.sysconf("SC_CLK_TCK")
    return busy - sum(os.times()[:4])


def main() -> int:
    args = parse_arguments()
    verdicts = []
    try:
        data = Mnist.find(args.data)
        print(f"{describe_machine()}; data from {data.folder}")
        for name in args.names or BENCHMARKS:
            about, measure = BENCHMARKS[name]
            print(f"\n{name}: {about}")
            began, others = time.monotonic(), cpu_seconds_of_others()
            with tempfile.TemporaryDirectory(prefix="holdfast-bench-") as scratch:
                context = Context(data, args.rounds, Path(scratch), args.quick, args.table_rows)
                verdicts.append(measure(context))
            # One busy stranger has halved a peer's speed, and flattered Holdfast.
            cores = max(0, cpu_seconds_of_others() - others) / (time.monotonic() - began)
            print(f"  other processes used {cores:.2f} cores meanwhile")
    except BenchError as error:
        print(f"bench/run: {error}", file=sys.stderr)
        return 2
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
