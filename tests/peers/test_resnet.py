"""examples/resnet18.toml with the published weights of timm/resnet18.a1_in1k."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

ROOT = Path(__file__).parents[2]
PROGRAM = Path(os.environ.get("HOLDFAST_BUILD", ROOT / "build")) / "holdfast"
EXAMPLE = ROOT / "examples/resnet18.toml"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
PYTHON_WITH_TORCH = CACHE / "holdfast/venv-bench/bin/python"

ARRAYS = """
[data]
train = { image = "images.npy", label = "labels.npy" }
[features]
image = { type = "number", shape = [224, 224, 3] }
label = { type = "class", count = 1000 }
"""


@pytest.fixture
def weights() -> Path:
    hub = Path(os.environ.get("HF_HOME", CACHE / "huggingface")) / "hub"
    for file in hub.glob("models--timm--resnet18.a1_in1k/snapshots/*/model.safetensors"):
        return file
    pytest.skip("it needs the weights: hf download timm/resnet18.a1_in1k model.safetensors")


def train(job: Path, model_dir: Path, *settings: str) -> None:
    options = [word for setting in settings for word in ("--set", setting)]
    command = [str(PROGRAM), "train", str(job), "--model-dir", str(model_dir), *options]
    subprocess.run(command, check=True, timeout=600)


def test_original_head_gives_the_logits_of_pytorch(weights: Path, tmp_path: Path) -> None:
    if not PYTHON_WITH_TORCH.exists():
        pytest.skip(f"it needs the PyTorch that the benchmarks install as {PYTHON_WITH_TORCH}")
    random = np.random.default_rng(1)
    patches = random.uniform(0, 0.8, (4, 7, 7, 3)).repeat(32, axis=1).repeat(32, axis=2)
    images = tmp_path / "images.npy"
    np.save(images, (patches + random.uniform(0, 0.2, patches.shape)).astype(np.float32))
    np.save(tmp_path / "labels.npy", np.arange(4))
    np.savez(tmp_path / "weights.npz", allow_pickle=False, **load_file(weights))
    reference = Path(__file__).with_name("resnet_in_pytorch.py")
    subprocess.run(
        [PYTHON_WITH_TORCH, reference, tmp_path / "weights.npz", images, tmp_path / "logits.npy"],
        check=True,
        timeout=600,
    )

    example = EXAMPLE.read_text()
    (tmp_path / "job.toml").write_text(ARRAYS + example[example.index("[model]") :])
    train(
        tmp_path / "job.toml",
        tmp_path / "out",
        f"init.from={weights}",
        "model.layers.fc.units=1000",
        "model.outputs=fc",
        # A job makes at least one step, and this one is too small to change a weight.
        "train.max_steps=1",
        "optimizer.learning_rate=1e-20",
    )
    lines = subprocess.check_output(
        [PROGRAM, "predict", tmp_path / "out", "--data", images], timeout=600
    ).splitlines()
    ours = np.array([json.loads(line)["fc"] for line in lines])
    theirs = np.load(tmp_path / "logits.npy")
    print("largest difference:", np.abs(ours - theirs).max())
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4)


def test_new_head_sorts_blood_cells(weights: Path, tmp_path: Path) -> None:
    if "HOLDFAST_SHARED" not in os.environ:
        pytest.skip("HOLDFAST_SHARED is not set")
    cells = Path(os.environ["HOLDFAST_SHARED"]) / "data/cells"
    data = [f"data.{part}={cells / part}" for part in ("train", "eval")]
    train(EXAMPLE, tmp_path, f"init.from={weights}", *data)
    assert json.loads((tmp_path / "result.json").read_text())["eval"]["accuracy"] >= 0.95
