"""JSON Lines, and the numbers and dates that formats with types hold as texts."""

from __future__ import annotations

import gzip
import json
from pathlib import Path
from typing import Any

import holdfast
import pandas as pd
import pytest
import shop
from shop import command
from tables import predictions, serving

SAVERS = {
    "parquet": pd.DataFrame.to_parquet,
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
}


def job(**x: Any) -> dict[str, Any]:
    """Its predictions are `x` as the model sees it."""
    layers = [{"type": "flatten", "name": "seen", "input": "x"}, {"type": "dense", "units": 1}]
    loss = {"type": "mean_squared_error", "target": "y"}
    return {
        "data": {"missing": ["?"]},
        "features": {"x": {"type": "number", "on_missing": -1, **x}, "y": {"type": "number"}},
        "model": {"layers": layers, "loss": loss, "outputs": ["seen"]},
        "train": {"max_steps": 1},
    }


def seen(model: Path, data: Path) -> list[Any]:
    return [line["seen"] for line in predictions(model, data)]


@pytest.mark.parametrize("form", SAVERS)
def test_a_column_of_strings_is_read_as_its_csv_would_be(form: str, tmp_path: Path) -> None:
    def saved(*texts: str) -> Path:
        SAVERS[form](pd.DataFrame({"x": texts, "y": 0.5}), tmp_path / "t")
        return tmp_path / "t"

    plain, german = tmp_path / "plain", tmp_path / "german"
    holdfast.train(job(), plain, {"x": [1.5], "y": [1.0]})
    assert seen(plain, saved("1.250", "0.375", " ?", "NA")) == [1.25, 0.375, -1, -1]
    assert seen(plain, saved("1,234", "950", "12,000.5")) == [1234, 950, 12_000.5]
    for texts, words in [(("12.000", "950"), "data.decimal"), (("$12", "€5"), "currency")]:
        assert words in command("predict", plain, "--data", saved(*texts)).stderr

    holdfast.train(job(), german, saved("12.000", "950", "1.234,5"))
    assert seen(german, saved("12.000")) == [12_000]
    with serving(german) as post:
        _, answer = post(b'{"instances": [{"x": "12.000"}, {"x": 12.000}]}', "application/json")
    assert [line["seen"] for line in answer["predictions"]] == [12_000, 12]


def test_new_data_settles_an_order_of_dates_that_training_left_open(tmp_path: Path) -> None:
    def saved(*dates: str) -> Path:
        return shop.write_csv({"x": list(dates), "y": [1] * len(dates)}, tmp_path / "t.csv")

    model = tmp_path / "out"
    holdfast.train(job(calendar=["month", "day"]), model, saved("2024-04-01", "2024-03-25"))
    expected = seen(model, tmp_path / "t.csv")
    assert seen(model, saved("01/04/2024", "25/03/2024")) == expected
    assert seen(model, saved("04/01/2024", "03/25/2024")) == expected
    assert seen(model, saved("20240401.0", "20240325.0")) == expected

    words = ["evaluate", model, "--json", "--data"]
    loss = json.loads(command(*words, saved("2024-04-01")).stdout)["loss"]
    assert "data.date_order" in command(*words, saved("01/04/2024")).stderr
    settled = command(*words, tmp_path / "t.csv", "--set", "data.date_order=day_first")
    assert json.loads(settled.stdout)["loss"] == loss


def test_json_is_read_beside_its_compressed_parts(tmp_path: Path) -> None:
    holdfast.train(job(), tmp_path / "out", {"x": [1.5], "y": [1.0]})
    (logs := tmp_path / "logs").mkdir()
    (logs / "a.json").write_text('{"x": 3}\n')
    (logs / "b.json.gz").write_bytes(gzip.compress(b'{"x": 4}\n'))
    assert seen(tmp_path / "out", logs) == [3, 4]


def test_a_misspelt_range_of_many_json_members_is_refused(tmp_path: Path) -> None:
    row = {f"c{number}": 1 for number in range(60_000)} | {"y": 1}
    (tmp_path / "t.jsonl").write_text(3 * (json.dumps(row) + "\n"))
    with pytest.raises(holdfast.InputError, match="59,990 other columns"):
        holdfast.train(job(**{"from": "d{0..59999}"}), tmp_path / "out", tmp_path / "t.jsonl")
