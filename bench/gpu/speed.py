"""The autoencoder and ResNet-18 on one GPU, beside PyTorch, on random images."""

import dataclasses
import shutil
import sys
from pathlib import Path

from bench import holdfast
from bench.gpu.rig import Rig
from bench.harness import verdict
from bench.random_images import AUTOENCODER, RESNET, ImageModel, write_job

TARGET_RATIO = 1.2
SECONDS = 10
"""That Holdfast trains for. PyTorch, whose start is not timed, takes half."""


def models(rig: Rig) -> list[ImageModel]:
    if rig.gpus:
        return [AUTOENCODER, RESNET]
    return [
        dataclasses.replace(AUTOENCODER, height=14, width=10, batch_size=16),
        dataclasses.replace(RESNET, height=32, width=32, batch_size=8),
    ]


def compare(rig: Rig, model: ImageModel, job: Path, precision: str) -> bool:
    out = job.with_name("out")
    rig.run(rig.train_command(job, out, 1, 0, [f"train.precision={precision}"]), 60)
    ours = holdfast.read_result(out)["examples_per_second"]
    shutil.rmtree(out)
    peer: list[str | Path] = [sys.executable, "-m", "bench.peers.gpu_models", model.name, job]
    theirs = float(rig.run([*peer, "--device", rig.device, "--precision", precision], 60))
    figures = f"{model.name}, {precision}: {ours:,.0f} examples/s, and PyTorch {theirs:,.0f}"
    if not rig.gpus:
        return verdict(f"{figures}; both have trained", min(ours, theirs) > 0)
    ratio = ours / theirs
    return verdict(f"{figures}; {ratio:.2f} times, target {TARGET_RATIO:g}", ratio >= TARGET_RATIO)


def check_speed(rig: Rig) -> bool:
    verdicts = []
    length = [f"max_seconds = {SECONDS if rig.gpus else 3}", 'on_max_seconds = "finish"']
    for model in models(rig):
        job = write_job(model, rig.scratch / model.name, ["slices = 1", *length])
        for precision in ("fp32", "bf16") if rig.gpus else ("fp32",):
            verdicts.append(compare(rig, model, job, precision))
    return all(verdicts)
