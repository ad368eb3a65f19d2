"""The autoencoder and ResNet-18 as jobs on random images, which need no data set."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.harness import ROOT

CLASSES = 3
BATCHES = 16


@dataclass(frozen=True)
class ImageModel:
    name: str
    job: Path
    height: int
    width: int
    batch_size: int


AUTOENCODER = ImageModel("autoencoder", ROOT / "bench/autoencoder.toml", 140, 100, 128)
RESNET = ImageModel("resnet", ROOT / "examples/resnet18.toml", 96, 96, 128)


def write_job(model: ImageModel, folder: Path, train: Sequence[str]) -> Path:
    """The model's job, thawed, and reading arrays. `train` has more lines for its [train] table."""
    random = np.random.default_rng(1)
    shape = [model.height, model.width, 3]
    examples = BATCHES * model.batch_size
    folder.mkdir(exist_ok=True)
    np.save(folder / "image.npy", random.integers(256, size=(examples, *shape), dtype=np.uint8))
    np.save(folder / "label.npy", random.integers(CLASSES, size=examples))
    features = {"image": f'{{ type = "number", shape = {shape}, divide_by = 255 }}'}
    if model.name == "resnet":
        features["label"] = f'{{ type = "class", count = {CLASSES} }}'

    text = model.job.read_text()
    layers = text[text.index("[model]") : text.index("[train]")].replace(", frozen = true", "")
    layers = layers.replace("units = 42000", f"units = {np.prod(shape)}")
    lines = ["[data.train]", *(f'{name} = "{name}.npy"' for name in features)]
    lines += ["[features]", *(f"{name} = {spec}" for name, spec in features.items()), layers]
    lines += ["[train]", f"batch_size = {model.batch_size}", "epochs = 1000000", *train]
    (folder / "job.toml").write_text("\n".join(lines))
    return folder / "job.toml"
