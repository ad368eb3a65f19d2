"""`holdfast.Records`."""

from __future__ import annotations

import json
import os
import signal
import socket
from pathlib import Path
from typing import Any

import holdfast
import numpy as np
import pytest
import shop
import torch
from PIL import Image
from torch.nn import functional

FEATURES = {
    "x": {"type": "number", "from": ["a", "b"], "normalize": "standard"},
    "row": {"type": "number"},
    "label": {"type": "class"},
}


def write_rows(path: Path, rows: range, shift: float = 0) -> Path:
    rng = np.random.default_rng(rows.start)
    a, b = rng.normal(size=(2, len(rows))) * [[10], [1]] + shift
    labels = np.where(b > 0, "up", "down")
    return shop.write_csv({"a": list(a), "b": list(b), "row": [*rows], "label": [*labels]}, path)


def classify(model: torch.nn.Module, batch: dict[str, Any]) -> dict[str, Any]:
    loss = functional.cross_entropy(model(batch["x"]), batch["label"])
    return {"loss": loss, "b": batch["x"][:, 1].mean(), "ups": batch["label"].float().mean()}


def fit(train: Any, model_dir: Path, step: Any = classify, **options: Any) -> holdfast.Result:
    torch.manual_seed(0)
    model = torch.nn.Linear(2, 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    options = {"workers": 1, "slices": 4} | options
    return holdfast.fit(model, step, train, optimizer=optimizer, model_dir=model_dir, **options)


@pytest.fixture
def files(tmp_path: Path) -> Path:
    (tmp_path / "train").mkdir()
    write_rows(tmp_path / "train/one.csv", range(130))
    write_rows(tmp_path / "train/two.csv", range(130, 301))
    return tmp_path / "train"


def test_batches_have_the_shapes_that_pytorch_expects(tmp_path: Path) -> None:
    table = {
        "n": [1, 2, 3],
        "user": ["7", "", "7.0"],
        "tags": ["a|b|a", "", "b"],
        "kind": ["dog", "cat", "dog"],
    }
    features = {
        "n": {"type": "number", "divide_by": 2},
        "user": {"type": "id"},
        "pair": {"type": "id", "from": ["user", "kind"]},
        "tags": {"type": "id", "separator": "|"},
        "kind": {"type": "class"},
        "name": {"type": "passthrough", "from": "kind"},
    }
    records = holdfast.Records(shop.write_csv(table, tmp_path / "a.csv"), features)
    assert (records.classes, records.examples) == ({"kind": ["cat", "dog"]}, 3)
    assert records.shapes == {"n": (), "user": (), "pair": (2,), "tags": (-1,), "kind": ()}
    [batch] = records.batches(8)
    assert (batch["n"].tolist(), batch["n"].dtype) == ([0.5, 1, 1.5], torch.float32)
    assert (batch["kind"].tolist(), batch["kind"].dtype) == ([1, 0, 1], torch.int64)
    assert batch["name"] == table["kind"]
    seven, (a, b, _) = batch["user"][0].item(), batch["tags"][0].tolist()
    assert len({0, seven, a, b}) == 4
    assert batch["user"].tolist() == batch["pair"][:, 0].tolist() == [seven, 0, seven]
    assert batch["tags"].tolist() == [[a, b, a], [0, 0, 0], [b, 0, 0]]
    assert batch["tags_lengths"].tolist() == [3, 0, 1]
    assert batch["tags_weights"].tolist() == [[1, 1, 1], [0, 0, 0], [1, 0, 0]]


def test_sequences_are_padded_and_lists_of_ids_must_be_declared(tmp_path: Path) -> None:
    steps = np.arange(12, dtype=np.float32).reshape(2, 3, 2)
    np.savez(tmp_path / "a.npz", steps=steps, ids=[[1, 2], [3, 1]])
    features = {"steps": {"type": "number", "shape": [-1, 2]}, "ids": {"type": "id", "shape": [-1]}}
    [batch] = holdfast.Records(tmp_path / "a.npz", features).batches(2)
    assert (batch["steps"].tolist(), batch["steps_lengths"].tolist()) == (steps.tolist(), [3, 3])
    assert batch["ids"][0, 0] == batch["ids"][1, 1] != batch["ids"][0, 1]
    with pytest.raises(holdfast.InputError, match=r"features.ids has 2 ids in one example"):
        list(holdfast.Records(tmp_path / "a.npz", {"ids": {"type": "id"}}).batches(2))


def test_images_come_channels_first_and_their_reader_is_not_forked(tmp_path: Path) -> None:
    pixels = np.random.default_rng(0).integers(256, size=(8, 2, 4, 3), dtype=np.uint8)
    for number, image in enumerate(pixels):
        folder = tmp_path / "photos" / ("cat" if number < 4 else "dog")
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{number}.png")
    features = {"image": {"type": "image", "height": 2, "width": 4}, "label": {"type": "class"}}
    records = holdfast.Records(tmp_path / "photos", features)
    threads = len(os.listdir("/proc/self/task"))
    [batch] = records.batches(8)
    assert batch["image"].tolist() == pixels.transpose(0, 3, 1, 2).tolist()
    assert (records.shapes["image"], records.classes) == ((3, 2, 4), {"label": ["cat", "dog"]})
    assert len(os.listdir("/proc/self/task")) <= threads

    def step(model: torch.nn.Module, batch: dict[str, Any]) -> torch.Tensor:
        return functional.cross_entropy(model(batch["image"][:, 0, :, 0] / 255), batch["label"])

    assert fit(records, tmp_path / "out", step, batch_size=4, epochs=2).examples == 16


def test_each_example_counts_once_and_a_killed_worker_leaves_no_trace(
    files: Path, tmp_path: Path
) -> None:
    seen, killed = tmp_path / "seen", tmp_path / "killed"

    def is_worker() -> bool:
        return os.getppid() != user

    def noting(model: torch.nn.Module, batch: dict[str, Any]) -> Any:
        if is_worker():
            with seen.open("a") as file:
                print(*batch["row"].int().tolist(), file=file)
        return classify(model, batch)

    def dying(model: torch.nn.Module, batch: dict[str, Any]) -> Any:
        if is_worker() and 200 in batch["row"] and not killed.exists():
            killed.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return classify(model, batch)

    user, records = os.getpid(), holdfast.Records(files, FEATURES)
    assert fit(records, tmp_path / "calm", noting, epochs=2).examples == 602
    rows = list(map(int, seen.read_text().split()))
    assert sorted(rows[:301]) == sorted(rows[301:]) == list(range(301))
    assert rows[:301] != rows[301:]
    result = fit(records, tmp_path / "rough", dying, epochs=2, workers=3, servers=2)
    assert len(result.recoveries) == 1
    assert shop.export(tmp_path / "rough") == shop.export(tmp_path / "calm")
    fit(records, tmp_path / "seeded", epochs=2, seed=1)
    assert shop.export(tmp_path / "seeded") != shop.export(tmp_path / "calm")


def test_what_training_data_teaches_applies_to_evaluation_data(files: Path, tmp_path: Path) -> None:
    train = holdfast.Records(files, FEATURES)
    test = write_rows(tmp_path / "test.csv", range(400, 500), shift=50)
    result = fit(train, tmp_path / "out", eval_data=holdfast.Records(test, FEATURES))
    learnt = train.features["x"]["learnt"]
    b = np.loadtxt(test, delimiter=",", skiprows=1, usecols=1).mean()
    assert result.eval["b"] == pytest.approx((b - learnt["offsets"][1]) / learnt["scales"][1])
    assert result.eval["b"] > 40
    assert result.eval["ups"] == 1
    exported = json.loads((tmp_path / "out/export/model.json").read_text())
    assert exported["train_data"]["features.x"]["learnt"] == learnt
    [batch] = holdfast.Records(test, {"x": train.features["x"]}).batches(100)
    assert batch["x"][:, 1].mean().item() == pytest.approx(result.eval["b"])


def test_a_holdout_is_scored_and_not_trained_on(files: Path, tmp_path: Path) -> None:
    result = fit(holdfast.Records(files, FEATURES, holdout=0.25), tmp_path / "out")
    assert result.examples == pytest.approx(0.75 * 301, abs=8)
    assert "ups" in result.eval


def test_moved_files_resume_and_changes_are_refused_by_name(files: Path, tmp_path: Path) -> None:
    fit(holdfast.Records(files, FEATURES), tmp_path / "whole", epochs=2)
    fit(holdfast.Records(files, FEATURES), tmp_path / "out", epochs=1)
    moved = files.rename(tmp_path / "moved")
    other = FEATURES | {"row": {"type": "number", "divide_by": 2}}
    with pytest.raises(holdfast.InputError, match=r"train_data's features.row was"):
        fit(holdfast.Records(moved, other), tmp_path / "out", epochs=2)
    text = (moved / "two.csv").read_bytes()
    (moved / "two.csv").write_bytes(text.replace(b",200,", b",201,"))
    with pytest.raises(holdfast.InputError, match=r"two.csv has changed"):
        fit(holdfast.Records(moved, FEATURES), tmp_path / "out", epochs=2)
    (moved / "two.csv").write_bytes(text)
    fit(holdfast.Records(moved, FEATURES), tmp_path / "out", epochs=2)
    assert shop.export(tmp_path / "out") == shop.export(tmp_path / "whole")


def test_damaged_records_count_as_in_a_job(files: Path, tmp_path: Path) -> None:
    with (files / "one.csv").open("a") as file:
        file.write("1,oops,0,up\n1,2\n")
    with pytest.raises(holdfast.InputError, match=r"one.csv, line 132: .*max_bad_records is 1"):
        fit(holdfast.Records(files, FEATURES, max_bad_records=1), tmp_path / "out")
    result = fit(holdfast.Records(files, FEATURES, max_bad_records=2), tmp_path / "out", epochs=2)
    assert (result.examples, result.skipped) == (602, 4)


def test_mistakes_are_named(files: Path, tmp_path: Path) -> None:
    def records(source: Path = files, **data: Any) -> holdfast.Records:
        return holdfast.Records(source, FEATURES, **data)

    with pytest.raises(holdfast.InputError, match=r"Records: unknown key data.holdot"):
        records(holdot=0.1)
    with pytest.raises(holdfast.InputError, match=r"nowhere does not exist"):
        _ = records(tmp_path / "nowhere").classes
    with pytest.raises(holdfast.InputError, match=r"scored on rows that it trains on"):
        fit(records(), tmp_path / "out", eval_data=records(files / "one.csv"))
    with pytest.raises(holdfast.InputError, match=r"delimiter is not set in train_data and ;"):
        fit(records(), tmp_path / "out", eval_data=records(delimiter=";"))
    with pytest.raises(holdfast.InputError, match=r"a holdout .* takes the place of eval_data"):
        fit(records(holdout=0.1), tmp_path / "out", eval_data=records())
    with pytest.raises(holdfast.InputError, match=r"features.label needs .* the training data"):
        fit([0, 1], tmp_path / "out", eval_data=records())
    with pytest.raises(holdfast.InputError, match=r"collate_fn does not apply"):
        fit(records(), tmp_path / "out", collate_fn=list)


def test_batch_norm_never_gets_a_lone_example(tmp_path: Path) -> None:
    records = holdfast.Records(write_rows(tmp_path / "rows.csv", range(67)), FEATURES)
    model = torch.nn.Sequential(torch.nn.BatchNorm1d(2), torch.nn.Linear(2, 2))
    options = {"batch_size": 16, "slices": 2, "epochs": 2, "model_dir": tmp_path / "out"}
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    assert holdfast.fit(model, classify, records, optimizer=optimizer, **options).examples == 134


@pytest.mark.parametrize("in_bucket", ["data", "model_dir"])
def test_an_outage_is_waited_for_and_then_stops_the_job(
    files: Path, monkeypatch: pytest.MonkeyPatch, capfd: pytest.CaptureFixture[str], in_bucket: str
) -> None:
    places: dict[str, Any] = {"data": files, "model_dir": files.parent / "out"}
    places[in_bucket] = "gs://bucket/folder"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HOLDFAST_BUCKET_TIMEOUT", "1")
        records = holdfast.Records(places["data"], FEATURES)
        settings = {"cluster.wait_seconds": 10}
        with pytest.raises(holdfast.Stopped, match="the service is unavailable"):
            fit(records, places["model_dir"], batch_size=20, epochs=1, settings=settings)
    assert "trying again" in "".join(capfd.readouterr())
