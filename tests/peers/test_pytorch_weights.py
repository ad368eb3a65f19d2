"""init.from PyTorch's files: a random network, and the published timm/resnet18.a1_in1k."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

ROOT = Path(__file__).parents[2]
PROGRAM = Path(os.environ.get("HOLDFAST_BUILD", ROOT / "build")) / "holdfast"
EXAMPLE = ROOT / "examples/resnet18.toml"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
PYTHON_WITH_TORCH = CACHE / "holdfast/venv-python/bin/python"

ARRAYS = """
[data]
train = { image = "images.npy", label = "labels.npy" }
[features]
image = { type = "number", shape = [224, 224, 3] }
label = { type = "class", count = 1000 }
"""

SMALL_NET = """
[data]
train = { image = "images.npy", label = "labels.npy" }
[features]
image = { type = "number", shape = [5, 4, 3] }
label = { type = "class", count = 3 }
[model]
loss = { type = "softmax_cross_entropy", target = "label" }
layers = [
{type="depthwise_conv2d", name="each", input="image", kernel_size=[3, 2], depth_multiplier=2},
{type="flatten"},
{type="layer_norm", name="norm"},
{type="dense", name="up", units=24},
{type="reshape", shape=[2, 3, 4]},
{type="conv2d", name="mix", filters=2, kernel_size=2},
{type="flatten"},
{type="dense", name="out", units=3},
]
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


def run_in_pytorch(script: str, *files: Path) -> None:
    if not PYTHON_WITH_TORCH.exists():
        pytest.skip(f"it needs the PyTorch that scripts/test installs as {PYTHON_WITH_TORCH}")
    command = [PYTHON_WITH_TORCH, Path(__file__).with_name(script), *files]
    subprocess.run(command, check=True, timeout=600)


def assert_outputs(job: str, layer: str, weights: Path, folder: Path, *settings: str) -> None:
    """Compares the layer's results for the folder's images.npy with its theirs.npy."""
    np.save(folder / "labels.npy", np.zeros(4, np.int64))
    (folder / "job.toml").write_text(job)
    train(
        folder / "job.toml",
        folder / "out",
        f"init.from={weights}",
        f"model.outputs={layer}",
        # A job makes at least one step, and this one is too small to change a weight.
        "train.max_steps=1",
        "optimizer.learning_rate=1e-20",
        *settings,
    )
    lines = subprocess.check_output(
        [PROGRAM, "predict", folder / "out", "--data", folder / "images.npy"], timeout=600
    ).splitlines()
    ours = np.array([json.loads(line)[layer] for line in lines])
    theirs = np.load(folder / "theirs.npy")
    print("largest difference:", np.abs(ours - theirs).max())
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4)


def test_depthwise_and_flattened_layers_give_the_outputs_of_pytorch(tmp_path: Path) -> None:
    images, arrays = tmp_path / "images.npy", tmp_path / "weights.npz"
    np.save(images, np.random.default_rng(1).uniform(size=(4, 5, 4, 3)).astype(np.float32))
    run_in_pytorch("small_net_in_pytorch.py", images, arrays, tmp_path / "theirs.npy")
    save_file(dict(np.load(arrays)), tmp_path / "small.safetensors")
    assert_outputs(SMALL_NET, "out", tmp_path / "small.safetensors", tmp_path)


def test_original_head_gives_the_logits_of_pytorch(weights: Path, tmp_path: Path) -> None:
    random = np.random.default_rng(1)
    patches = random.uniform(0, 0.8, (4, 7, 7, 3)).repeat(32, axis=1).repeat(32, axis=2)
    images, arrays = tmp_path / "images.npy", tmp_path / "weights.npz"
    np.save(images, (patches + random.uniform(0, 0.2, patches.shape)).astype(np.float32))
    np.savez(arrays, allow_pickle=False, **load_file(weights))
    run_in_pytorch("resnet_in_pytorch.py", arrays, images, tmp_path / "theirs.npy")
    example = EXAMPLE.read_text()
    job = ARRAYS + example[example.index("[model]") :]
    assert_outputs(job, "fc", weights, tmp_path, "model.layers.fc.units=1000")


def test_new_head_sorts_blood_cells(weights: Path, tmp_path: Path) -> None:
    if "HOLDFAST_SHARED" not in os.environ:
        pytest.skip("HOLDFAST_SHARED is not set")
    cells = Path(os.environ["HOLDFAST_SHARED"]) / "data/cells"
    data = [f"data.{part}={cells / part}" for part in ("train", "eval")]
    train(EXAMPLE, tmp_path, f"init.from={weights}", *data)
    assert json.loads((tmp_path / "result.json").read_text())["eval"]["accuracy"] >= 0.95
