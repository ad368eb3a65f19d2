"""`holdfast.train`."""

from __future__ import annotations

import io
import json
import os
import signal
import stat
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import holdfast
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import shop

LINE = {
    "features": {"x": {"type": "number"}, "y": {"type": "number"}},
    "model": {
        "layers": [{"type": "dense", "units": 1, "input": "x"}],
        "loss": {"type": "mean_squared_error", "target": "y"},
    },
}
POINTS = {"x": [0.0, 1.0, 2.0, 3.0], "y": [1.0, 3.0, 5.0, 7.0]}


def line(**x: Any) -> dict[str, Any]:
    return LINE | {"features": {"x": {"type": "number", **x}, "y": {"type": "number"}}}


@pytest.fixture(scope="module")
def export_from_csv(tmp_path_factory: pytest.TempPathFactory) -> bytes:
    folder = tmp_path_factory.mktemp("csv")
    holdfast.train(shop.job(), folder / "out", shop.write_csv(shop.columns(), folder / "a.csv"))
    return shop.export(folder / "out")


@pytest.mark.parametrize("make", [shop.frame, pl.DataFrame, pa.table, dict])
def test_a_table_trains_the_model_that_its_csv_file_does(
    make: Any, export_from_csv: bytes, tmp_path: Path
) -> None:
    result = holdfast.train(shop.job(), tmp_path, make(shop.columns()), make(shop.columns(50, 1)))
    assert (result.status, result.is_chief, result.examples) == ("finished", True, 2 * 588)
    assert (result.skipped, result.eval_skipped) == (2 * 12, 1)
    assert result.eval == json.loads((tmp_path / "result.json").read_text())["eval"]
    assert shop.export(tmp_path) == export_from_csv


def test_floats_keep_every_bit_in_lists_and_under_numbered_names(tmp_path: Path) -> None:
    values = np.random.default_rng(0).normal(size=(40, 7)).astype(np.float32)
    np.savez(tmp_path / "a.npz", x=values[:, :6].reshape(40, 3, 2), y=values[:, 6])
    holdfast.train(line(shape=[6]), tmp_path / "file", tmp_path / "a.npz")
    cells = pd.DataFrame({"x": list(values[:, :6].reshape(40, 3, 2)), "y": values[:, 6]})
    holdfast.train(line(shape=[6]), tmp_path / "cells", cells)
    numbered = pd.DataFrame(values).rename(columns={6: "Y"})
    holdfast.train(line(**{"from": "{0..5}"}), tmp_path / "numbered", numbered)
    assert len({shop.export(tmp_path / name) for name in ("file", "cells", "numbered")}) == 1


def test_a_column_of_fractions_is_both_a_number_and_an_id(tmp_path: Path) -> None:
    table = shop.columns() | {"count": [1, 2, 0.5] * 200}
    holdfast.train(shop.job(), tmp_path / "csv", shop.write_csv(table, tmp_path / "a.csv"))
    holdfast.train(shop.job(), tmp_path / "table", table)
    assert shop.export(tmp_path / "table") == shop.export(tmp_path / "csv")


def test_the_same_table_resumes_and_another_is_refused(tmp_path: Path) -> None:
    job, table = shop.job() | {"data": {"holdout": 0.2}}, shop.columns()
    holdfast.train(job, tmp_path / "whole", table)
    holdfast.train(job, tmp_path / "out", shop.frame(table), settings={"train.epochs": 1})
    changed = table | {"count": [table["count"][0] + 1, *table["count"][1:]]}
    with pytest.raises(holdfast.InputError, match=r"cannot resume .* train_data has changed"):
        holdfast.train(job, tmp_path / "out", changed)
    resumed = holdfast.train(job, tmp_path / "out", pl.DataFrame(table), workers=1, servers=2)
    assert shop.export(tmp_path / "out") == shop.export(tmp_path / "whole")
    again = holdfast.train(job, tmp_path / "out", table)
    assert (again.eval, again.is_chief) == (resumed.eval, True)


def test_paths_of_a_dictionary_and_of_a_file_are_relative_to_their_own_folders(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.chdir(tmp_path)
    Path("jobs").mkdir()
    shop.write_csv(POINTS, Path("jobs/a.csv"))
    Path("jobs/job.toml").write_text(
        'data.train = "a.csv"\nfeatures = { x.type = "number", y.type = "number" }\n'
        'model.layers = [{ type = "dense", units = 1 }]\n'
        'model.loss = { type = "mean_squared_error", target = "y" }\n'
    )
    holdfast.train("jobs/job.toml", "one")
    holdfast.train(LINE | {"data": {"train": [Path("jobs/a.csv")]}}, "two")
    assert shop.export(Path("one")) == shop.export(Path("two"))


@pytest.mark.parametrize(
    ("job", "table", "message"),
    [
        (LINE | {"trian": {}}, POINTS, r"^job: unknown key trian; the nearest known key is train"),
        (LINE | {"trian": {}}, "a.csv", r"^job: unknown key trian"),
        (LINE, {"xx": [1], "y": [1]}, r'train_data has no column "x"; the nearest is "xx"'),
        (LINE, pd.DataFrame(POINTS).set_index("x"), r"reset_index"),
        (LINE, pd.DataFrame([[1, 2, 3]], columns=list("xxy")), r'has "x" twice'),
        (LINE, pd.DataFrame(POINTS)[:0], r"train_data has no rows"),
        (LINE, pl.LazyFrame(POINTS), r"train_data is a LazyFrame.*collect"),
        (LINE, POINTS | {"x": [1, 2]}, r'column "y" has 4 rows, and "x" 2'),
        (LINE, POINTS | {"x": [1, 2, None, 4]}, r'^train_data, row 2: "x" has no value'),
        (LINE, POINTS | {"x": [1, "two", 3, 4]}, r'^train_data, row 1: column "x" holds "two"'),
        (LINE, POINTS | {"x": np.arange(4, dtype="m8[s]")}, r'column "x" .* timedelta64'),
        (LINE, POINTS | {"x": np.arange(4).astype("M8[D]")}, r'row 0: column "x" .* calendar'),
        (line(shape=[4]), {"x": [[[1, 2, 3], [4]]], "y": [1]}, r'column "x" has inner lists'),
        (line(shape=[3, 2]), {"x": np.ones((1, 2, 3)), "y": [1]}, r'"x" has innermost lists of 3'),
        (shop.job(), shop.columns(3) | {"user": [1.0, 2.0**62, None]}, r'row 1: "user" holds the'),
    ],
)
def test_what_cannot_be_kept_is_refused_by_name(
    job: Any, table: Any, message: str, tmp_path: Path
) -> None:
    with pytest.raises(holdfast.InputError, match=message):
        holdfast.train(job, tmp_path, table)
    assert not list(tmp_path.rglob("*.parquet"))


def test_a_failure_in_training_is_an_error_with_its_cause(tmp_path: Path) -> None:
    settings = {"optimizer": {"type": "sgd", "learning_rate": 1e6}, "train.epochs": 100}
    with pytest.raises(holdfast.Error, match="not finite") as failure:
        holdfast.train(LINE, tmp_path, POINTS, settings=settings)
    assert not isinstance(failure.value, holdfast.InputError)


def test_a_notebook_gets_the_bar_and_ctrl_c_saves_and_leaves_no_data(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    written = []

    class Notebook(io.StringIO):
        __module__ = "ipykernel.iostream"

        def write(self, text: str) -> int:
            if "% " in text and "loss" in text and not written:
                [file] = tmp_path.rglob("*.parquet")
                written.append((stat.S_IMODE(file.parents[1].stat().st_mode), file.read_bytes()))
                os.kill(os.getpid(), signal.SIGINT)
            return super().write(text)

    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    monkeypatch.setattr(sys, "stdout", Notebook())
    table = POINTS | {"name": ["secret"] * 4, "note": ["secret"] * 4}
    job = LINE | {"features": LINE["features"] | {"name": {"type": "passthrough"}}}
    settings = {"train.epochs": 10**9, "train.max_seconds": 30}
    with pytest.raises(KeyboardInterrupt):
        holdfast.train(job, tmp_path / "out", table, settings=settings, workers=1)
    [(mode, content)] = written
    assert mode == 0o700
    assert b"secret" not in content
    assert not list(tmp_path.rglob("*.parquet"))
    assert not list((tmp_path / "temporary").iterdir())
    steps = json.loads((tmp_path / "out/result.json").read_text())["steps"]
    assert steps > 0
    settings = {"train.max_steps": steps + 1, "train.epochs": 10**9}
    assert holdfast.train(job, tmp_path / "out", table, settings=settings).steps == steps + 1


def test_under_mpirun_every_rank_gets_the_result_and_one_is_the_chief(tmp_path: Path) -> None:
    script = (
        f"import holdfast, os; r = holdfast.train({LINE}, 'out', {POINTS}, workers=3)\n"
        "open('rank' + os.environ['OMPI_COMM_WORLD_RANK'], 'w').write(f'{r.is_chief} {r.steps}')"
    )
    flags = ["--allow-run-as-root", "--oversubscribe", "-np", "2"]
    subprocess.run(
        ["mpirun", *flags, sys.executable, "-c", script], cwd=tmp_path, timeout=60, check=True
    )
    assert [(tmp_path / f"rank{n}").read_text() for n in (0, 1)] == ["True 1", "False 1"]
    assert not list(tmp_path.rglob("*.parquet"))
