"""Files that NumPy itself writes show the values that it was given."""

import json
import os
import re
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest

PROGRAM = Path(os.environ.get("HOLDFAST_BUILD", Path(__file__).parents[2] / "build")) / "holdfast"
DTYPES = ["?", "u1", "i1", "<u2", ">i2", ">u4", "<i4", "<i8", ">f2", "<f2", "<f4", ">f4", ">f8"]


def shown_records(path: Path, key: str) -> list[list[float]]:
    shown = subprocess.check_output([PROGRAM, "inspect", path], text=True, timeout=60)
    return [json.loads(values) for values in re.findall(rf"^  {key} +(\[.*\])$", shown, re.M)]


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_array(tmp_path: Path, dtype: str, order: str) -> None:
    array = np.array(np.arange(18).reshape(3, 2, 3) * 1.5, dtype=dtype, order=order)
    np.save(tmp_path / "a.npy", array)
    assert shown_records(tmp_path / "a.npy", "values") == array.reshape(3, 6).tolist()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_archive(tmp_path: Path, save: Callable[..., None]) -> None:
    array = np.arange(6, dtype=np.uint8).reshape(3, 2)
    save(tmp_path / "a.npz", x_train=array, y_train=array[:, 0], x_test=array[:1] + 9, y_test=[1])
    assert shown_records(tmp_path / "a.npz", "x") == array.tolist()
