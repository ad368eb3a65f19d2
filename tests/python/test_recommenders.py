"""The recommenders in examples/pytorch."""

import json
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest
import shop
import tables
from holdfast._native import COMMAND
from nets import export_of

EXAMPLES = Path(__file__).parents[2] / "examples/pytorch"


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=280, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def script(name, data, model_dir, *options):
    return [sys.executable, EXAMPLES / f"{name}.py", data, "--model-dir", model_dir, *options]


# Recommending the most popular films gives 0.11.
@pytest.mark.parametrize(("name", "least"), [("two_towers", 0.21), ("history", 0.15)])
def test_recall_on_movielens(tmp_path, name, least):
    output = run(*script(name, tables.shared_data("movielens"), tmp_path))
    assert float(re.search(r"recall@50 (\S+)", output)[1]) >= least


@pytest.mark.parametrize(("name", "epochs"), [("two_towers", 300), ("history", 150)])
def test_chaos_and_the_cluster_leave_no_trace(tmp_path, name, epochs):
    draw = random.Random(0)
    ratings = {
        "userId": [draw.randrange(40) for _ in range(1200)],
        "movieId": [draw.randrange(1, 300) for _ in range(1200)],
        "timestamp": range(1200),
    }
    shop.write_csv(ratings, tmp_path / "ratings.csv")
    shop.write_csv({"movieId": range(300), "title": range(300)}, tmp_path / "movies.csv")
    out, alone = tmp_path / "out", tmp_path / "alone"
    disturbed = script(name, tmp_path, out, f"--epochs={epochs}", "--workers=2", "--servers=2")
    report = run(COMMAND, "chaos", "--model-dir", out, "--json", "--", *disturbed)
    assert {"worker", "ps"} <= {fault["role"] for fault in json.loads(report)["faults"]}
    run(*script(name, tmp_path, alone, f"--epochs={epochs}", "--workers=1", "--servers=1"))
    assert export_of(alone) == export_of(out / "disturbed")
