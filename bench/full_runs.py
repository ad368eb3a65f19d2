"""Trains each model to its end, and prints its score beside its target.

The status is 0 if every target is met, 1 if one is missed, and 2 if a job could not be run.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from bench import holdfast
from bench.harness import BenchError, run, verdict
from bench.scored_jobs import JOBS, ScoredJob, default_data

DEADLINE_SECONDS = 3600


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/full-runs", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {', '.join(JOBS)}")
    parser.add_argument(
        "--data",
        type=Path,
        default=default_data(),
        metavar="FOLDER",
        help="holds the folders cells, rentals and blood (default: %(default)s)",
    )
    args = parser.parse_intermixed_args()
    args.names = args.names or list(JOBS)
    for name in args.names:
        if name not in JOBS:
            parser.error(f"no job is called {name}; there are: {', '.join(JOBS)}")
        if missing := JOBS[name].lacks(args.data):
            parser.error(f"{name} needs {missing[0]}; --data names the folder")
    return args


def download(model: str) -> str:
    """Returns the path of its weights, in the hub's cache."""
    client = Path(sys.executable).with_name("hf")
    return run([client, "download", "--quiet", model, "model.safetensors"]).strip()


def reaches_targets(job: ScoredJob, data: Path, model_dir: Path) -> bool:
    settings = [f"init.from={download(job.pretrained)}"] if job.pretrained else []
    began = time.monotonic()
    run(job.command(data, model_dir, settings), DEADLINE_SECONDS)
    seconds = time.monotonic() - began
    result = holdfast.read_result(model_dir)
    score, examples = result["eval"][job.metric], result["examples"]
    print(f"  {result['steps']:,} steps in {seconds:.0f} s")

    bound = "at most" if job.is_error else "at least"
    is_good = score <= job.target if job.is_error else score >= job.target
    verdicts = [verdict(f"{job.metric} {score:.4g}, target {bound} {job.target:g}", is_good)]
    if job.examples:
        claim = f"{examples:,} examples, target exactly {job.examples:,}"
        verdicts.append(verdict(claim, examples == job.examples))
    if job.most_seconds:
        claim = f"{seconds:.0f} s, target at most {job.most_seconds:.0f} s"
        verdicts.append(verdict(claim, seconds <= job.most_seconds))
    return all(verdicts)


def main() -> int:
    args = parse_arguments()
    status = 0
    for name in args.names:
        print(name)
        try:
            with tempfile.TemporaryDirectory(prefix="holdfast-full-run-") as scratch:
                if not reaches_targets(JOBS[name], args.data, Path(scratch) / "out"):
                    status = max(status, 1)
        except BenchError as error:
            print(f"scripts/full-runs: {error}", file=sys.stderr)
            status = 2
    return status


if __name__ == "__main__":
    sys.exit(main())
