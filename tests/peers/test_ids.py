"""The recipe in docs/data.md, run as it stands there, gives the ids of an export."""

import math
import os
import re
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from safetensors.numpy import load_file

ROOT = Path(__file__).parents[2]
PROGRAM = Path(os.environ.get("HOLDFAST_BUILD", ROOT / "build")) / "holdfast"

RECIPE: dict[str, Any] = {}
exec(re.findall(r"```python\n(.*?)```", (ROOT / "docs/data.md").read_text(), re.S)[0], RECIPE)
value_id, interval_id, cross_id = (RECIPE[f"{kind}_id"] for kind in ("value", "interval", "cross"))


def exported_ids(data: Path, feature: str, others: str = "") -> set[int]:
    """Of the feature `x`. The data has the label `y`."""
    job, out = data.with_name("job.toml"), data.with_name("out")
    job.write_text(f"""
        data.train = "{data.name}"
        [features]
        x = {{ type = "id", {feature} }}
        y = {{ type = "class", count = 2 }}
        {others}
        [model]
        layers = [{{ type = "linear", name = "table", input = "x" }}]
        loss = {{ type = "sigmoid_cross_entropy", target = "y" }}
    """)
    subprocess.run([PROGRAM, "train", job, "--model-dir", out], check=True, timeout=60)
    return set(load_file(out / "export/model.safetensors")["table.ids"].view(np.uint64).tolist())


def test_arrays(tmp_path: Path) -> None:
    arrays: dict[str, Any] = {
        "signed": np.array([[-(2**63), 7], [0, 2**63 - 1]]),
        "unsigned": np.array([[2**64 - 1, 7], [2**63, 0]], np.uint64),
        "texts": np.array([["Köln", "a" * 300], ["7", " 7"]]),
        "bytes": np.array([[b"\xff\xfe", b"7"], [b"a", b"b"]]),
    }
    np.savez(tmp_path / "a.npz", y=[0, 1], **arrays)
    assert exported_ids(tmp_path / "a.npz", f"from = {list(arrays)}") == {
        value_id(key, value) for key, array in arrays.items() for value in array.ravel().tolist()
    }


def test_spellings(tmp_path: Path) -> None:
    texts = ["7.0", "7.000", "7.0000", "-0.0", "007", "1.10", "1e5", "1e+05", "1.25E7", "-2.5e-07"]
    texts += ["1e+16", "1e-100", "True", "FALSE", "tRUE", "\xa0a\t", "Ko\u0308ln"]
    arrays: dict[str, Any] = {
        "texts": np.array([texts, texts]),
        "bytes": np.array([b" 7.0", b" \xff"]),
        "doubles": np.array([[2**53 - 1, 3.5], [1e-5, 0.1 + 0.2]]),
        "floats": np.array([7, 0.1], np.float32),
        "flags": np.array([True, False]),
    }
    np.savez(tmp_path / "a.npz", y=[0, 1], **arrays)
    assert exported_ids(tmp_path / "a.npz", f"from = {list(arrays)}") == {
        value_id(key, value) for key, array in arrays.items() for value in array.ravel()
    }


def test_cross_of_tensorflows_buckets(tmp_path: Path) -> None:
    boundaries = [-1.0, 0.1, 18.0]
    ages = [-5.0, -1.0, 0.0999, 0.1, 17.99, 18.0, 1e9]
    rows = "".join(f"0, {age}, c{index}\n" for index, age in enumerate(ages))
    (tmp_path / "a.csv").write_text(f"y, age, city\n{rows}")
    group = f"group = {{ type = 'id', from = 'age', boundaries = {boundaries} }}"

    edges = [-math.inf, *boundaries, math.inf]
    buckets = tf.raw_ops.Bucketize(input=ages, boundaries=boundaries).numpy()
    assert exported_ids(tmp_path / "a.csv", "cross = ['group', 'city']", group) == {
        cross_id("x", interval_id("age", *edges[bucket : bucket + 2]), value_id("city", f"c{row}"))
        for row, bucket in enumerate(buckets)
    }
