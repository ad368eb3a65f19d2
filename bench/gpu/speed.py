"""The autoencoder and ResNet-18 on one GPU, beside PyTorch, on random images."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench import holdfast
from bench.gpu.rig import Rig
from bench.harness import ROOT, verdict

TARGET_RATIO = 1.0
CLASSES = 3


@dataclass(frozen=True)
class Race:
    name: str
    job: Path
    height: int
    width: int
    batch_size: int
    seconds: int
    """That Holdfast trains for. PyTorch, whose start is not timed, takes half."""


def races(rig: Rig) -> list[Race]:
    autoencoder, resnet = ROOT / "bench/autoencoder.toml", ROOT / "examples/resnet18.toml"
    if not rig.gpus:
        return [
            Race("autoencoder", autoencoder, 14, 10, 16, 2),
            Race("resnet", resnet, 32, 32, 8, 3),
        ]
    return [
        Race("autoencoder", autoencoder, 140, 100, 128, 16),
        Race("resnet", resnet, 96, 96, 128, 16),
    ]


def write_job(race: Race, folder: Path) -> Path:
    """The race's job, thawed, and reading arrays as PyTorch does."""
    random = np.random.default_rng(1)
    shape = [race.height, race.width, 3]
    examples = 16 * race.batch_size
    np.save(folder / "image.npy", random.integers(256, size=(examples, *shape), dtype=np.uint8))
    np.save(folder / "label.npy", random.integers(CLASSES, size=examples))
    features = {"image": f'{{ type = "number", shape = {shape}, divide_by = 255 }}'}
    if race.name == "resnet":
        features["label"] = f'{{ type = "class", count = {CLASSES} }}'

    text = race.job.read_text()
    model = text[text.index("[model]") : text.index("[train]")].replace(", frozen = true", "")
    model = model.replace("units = 42000", f"units = {np.prod(shape)}")
    lines = ["[data.train]", *(f'{name} = "{name}.npy"' for name in features)]
    lines += ["[features]", *(f"{name} = {spec}" for name, spec in features.items()), model]
    lines += ["[train]", f"batch_size = {race.batch_size}", "slices = 1", "epochs = 1000000"]
    lines += [f"max_seconds = {race.seconds}", 'on_max_seconds = "finish"']
    (folder / "job.toml").write_text("\n".join(lines))
    return folder / "job.toml"


def compare(rig: Rig, race: Race, job: Path, precision: str) -> bool:
    out = job.with_name("out")
    rig.run(rig.train_command(job, out, 1, 0, [f"train.precision={precision}"]), 60)
    ours = holdfast.read_result(out)["examples_per_second"]
    shutil.rmtree(out)
    peer: list[str | Path] = [sys.executable, "-m", "bench.peers.gpu_models", race.name, job]
    theirs = float(rig.run([*peer, "--device", rig.device, "--precision", precision], 60))
    figures = f"{race.name}, {precision}: {ours:,.0f} examples/s, and PyTorch {theirs:,.0f}"
    if not rig.gpus:
        return verdict(f"{figures}; both have trained", min(ours, theirs) > 0)
    ratio = ours / theirs
    return verdict(f"{figures}; {ratio:.2f} times, target {TARGET_RATIO:g}", ratio >= TARGET_RATIO)


def check_speed(rig: Rig) -> bool:
    verdicts = []
    for race in races(rig):
        folder = rig.scratch / race.name
        folder.mkdir()
        job = write_job(race, folder)
        for precision in ("fp32", "bf16") if rig.gpus else ("fp32",):
            verdicts.append(compare(rig, race, job, precision))
    return all(verdicts)
