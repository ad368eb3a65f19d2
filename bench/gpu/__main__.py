"""Checks Holdfast on this machine's GPUs. Exits with 1 if a check fails or misses its target."""

import argparse
import functools
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from bench.gpu.fit import keeps_its_bytes, keeps_up
from bench.gpu.recovery import check_recovery
from bench.gpu.rig import Rig
from bench.gpu.speed import check_speed
from bench.gpu.suites import check_collectives, check_operations
from bench.harness import BenchError, run

MOST_SECONDS = 460
COUNT_GPUS = "import torch; print(torch.cuda.device_count())"


def passes(check: Callable[[Rig], bool], rig: Rig) -> bool:
    try:
        return check(rig)
    except BenchError as error:
        print(error)
        return False


def main() -> int:
    started = time.monotonic()
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument(
        "--least-accuracy", type=float, required=True, help="on the bundle's digits"
    )
    parser.add_argument("--rehearse", action="store_true", help="small, and on the CPU")
    checks: dict[str, Callable[[Rig], bool]] = {
        "operations": check_operations,
        "recovery": lambda rig: check_recovery(rig, args.least_accuracy),
        "fit": keeps_its_bytes,
        "collectives": check_collectives,
        "speed": check_speed,
        "fit_speed": keeps_up,
    }
    parser.add_argument("--only", choices=checks, action="append", help="may be repeated")
    args = parser.parse_args()
    try:
        gpus = 0 if args.rehearse else int(run([sys.executable, "-c", COUNT_GPUS], 60))
    except BenchError as error:
        parser.error(f"{error}\nPYTHON must name a Python with PyTorch")
    if gpus == 0 and not args.rehearse:
        parser.error("PyTorch sees no GPU; --rehearse needs none")

    say = functools.partial(print, flush=True)
    failed = []
    with tempfile.TemporaryDirectory() as scratch:
        rig = Rig(gpus, Path(scratch), started + MOST_SECONDS)
        for name in dict.fromkeys(args.only or checks):
            say(f"==> {name}, after {time.monotonic() - started:.0f} s")
            if not passes(checks[name], rig):
                failed.append(name)
    outcome = f"FAILED: {', '.join(failed)}" if failed else "all passed"
    place = f"on {gpus} GPU(s)" if gpus else "in a rehearsal without a GPU"
    say(f"==> {outcome}, {place}, in {time.monotonic() - started:.0f} s")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
