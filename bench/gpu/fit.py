"""`holdfast.fit` keeps its bytes when a worker is killed, and keeps up with a plain loop."""

import os
import sys
from pathlib import Path

from bench.gpu.recovery import has_calm_bytes, train_disturbed
from bench.gpu.rig import Rig
from bench.harness import ROOT, verdict

TARGET_RATIO = 0.95
MOST_SECONDS = 75


def command(rig: Rig, folder: Path, steps: int, *options: str) -> list[str | Path]:
    path = ":".join(filter(None, [str(ROOT / "python"), os.environ.get("PYTHONPATH")]))
    script: list[str | Path] = [sys.executable, "-m", "bench.gpu.fit_training", folder]
    script += [f"--device={rig.device}", f"--steps={steps}", *options]
    return ["env", *rig.variables(), f"PYTHONPATH={path}", *script]


def keeps_its_bytes(rig: Rig) -> bool:
    steps, options = 200 if rig.gpus else 24, ("--slices=2", "--muon")
    calm, disturbed = rig.scratch / "fit-calm", rig.scratch / "fit-disturbed"
    rig.run(command(rig, calm, steps, "--workers=1", *options), MOST_SECONDS)
    train = command(rig, disturbed, steps, "--workers=2", *options)
    train_disturbed(rig, train, disturbed, steps // 4)
    return has_calm_bytes("fit and Muon", disturbed, calm)


def steps_a_second(rig: Rig, workers: int) -> float:
    """Over the second half of a run."""
    steps, folder = 400 if rig.gpus else 10, rig.scratch / f"timed-{workers}"
    rig.run(command(rig, folder, steps, f"--workers={workers}"), MOST_SECONDS)
    times = [float(line) for line in folder.with_suffix(".times").read_text().split()]
    return steps // 2 / (times[-1] - times[-1 - steps // 2])


def keeps_up(rig: Rig) -> bool:
    ours, theirs = steps_a_second(rig, workers=1), steps_a_second(rig, workers=0)
    figures = f"fit: {ours:.1f} steps a second, and a plain loop {theirs:.1f}"
    if not rig.gpus:
        return verdict(f"{figures}; both have trained", min(ours, theirs) > 0)
    ratio = ours / theirs
    return verdict(f"{figures}; {ratio:.2f} times, target {TARGET_RATIO:g}", ratio >= TARGET_RATIO)
