"""`holdfast.load` and `Model.predict`."""

from __future__ import annotations

import concurrent.futures
import datetime
import decimal
import io
import json
import zoneinfo
from pathlib import Path
from typing import Any

import holdfast
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import shop
from PIL import Image

pytestmark = pytest.mark.filterwarnings("ignore:there is no prediction")

LINEAR = {"type": "mean_squared_error", "target": "y"}
BERLIN = zoneinfo.ZoneInfo("Europe/Berlin")


def by_command(model_dir: Path, table: dict[str, list[Any]], folder: Path) -> pd.DataFrame:
    data = shop.write_csv(table, folder / "new.csv")
    printed = shop.command("predict", model_dir, "--data", data, "--format", "csv")
    assert printed.returncode == 0, printed.stderr
    return pd.read_csv(io.StringIO(printed.stdout))


def as_floats(column: Any) -> Any:
    items = column.to_pylist() if hasattr(column, "to_pylist") else list(column)
    return np.array([np.nan if pd.isna(item) else item for item in items], np.float32)


@pytest.fixture(scope="module")
def shop_dir(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("shop")
    holdfast.train(shop.job(), folder, shop.frame(shop.columns()))
    return folder


@pytest.mark.parametrize(
    "make",
    [
        shop.frame,
        lambda table: pa.table(table).to_pandas(types_mapper=pd.ArrowDtype),
        lambda table: pd.DataFrame(table, dtype=object),
        lambda table: pl.DataFrame(table, schema_overrides={"city": pl.Categorical}),
        lambda table: pa.concat_tables([pa.table(table)[:33], pa.table(table)[33:]]),
        pa.record_batch,
        dict,
    ],
)
def test_each_kind_of_table_gets_the_commands_values(
    make: Any, shop_dir: Path, tmp_path: Path
) -> None:
    columns = shop.columns(700, seed=2)
    del columns["label"]
    wanted, table = by_command(shop_dir, columns, tmp_path), make(columns)
    with pytest.warns(UserWarning, match="no prediction for 14 of 700 rows"):
        found = holdfast.load(shop_dir).predict(table)
    assert type(found) is type(table)
    names = getattr(found, "column_names", getattr(found, "columns", found))
    assert list(names) == list(wanted)
    assert "probabilities_20" in names
    np.testing.assert_array_equal(as_floats(found["order"]), np.arange(700))
    for name in wanted.columns[1:]:
        np.testing.assert_array_equal(as_floats(found[name]), as_floats(wanted[name]), name)
    if isinstance(table, pd.DataFrame):
        assert found.index.equals(table.index)


def test_threads_may_share_a_model_and_a_table_may_be_empty(shop_dir: Path) -> None:
    model, table = holdfast.load(shop_dir / "export"), shop.frame(shop.columns())
    wanted = model.predict(table)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert all(found.equals(wanted) for found in pool.map(model.predict, [table] * 8))
    assert model.predict(table[:0]).shape == (0, wanted.shape[1])
    for empty in (pl.DataFrame(shop.columns())[:0], pa.table(shop.columns())[:0]):
        assert model.predict(empty).shape == (0, wanted.shape[1])
    assert set(model.inputs) == set(table) - {"label", "order"}


def test_bad_input_names_its_place(shop_dir: Path, tmp_path: Path) -> None:
    model, table = holdfast.load(shop_dir), shop.columns(3)
    with pytest.raises(holdfast.InputError, match='the table has no column "city"'):
        model.predict(pd.DataFrame(table).drop(columns="city"))
    with pytest.raises(holdfast.InputError, match=r'the table, row 1: "price" is infinite'):
        model.predict(table | {"price": [1, 1e300, 2]})
    with pytest.raises(holdfast.InputError, match=r'column "city" holds values of type dict'):
        model.predict(pa.table(table | {"city": [{"a": 1}] * 3}))
    with pytest.raises(holdfast.InputError, match=r"only a job with eval\.every_steps"):
        holdfast.load(shop_dir, "best")
    with pytest.raises(holdfast.InputError, match="holds no job"):
        holdfast.load(tmp_path)


KNOWN_IDS = [
    *("7", "8", "2.5", "True", str(2**64 - 1), str(2**70), "NA", " a", "a\r\nb", "a\0b", "(0, 1]"),
    *("2024-01-31", "1969-12-31 23:59:59.250", "2024-07-01 02:00:00+02:00"),
]


@pytest.fixture(scope="module")
def id_model(tmp_path_factory: pytest.TempPathFactory) -> holdfast.Model:
    """Gives each of KNOWN_IDS an output of its own."""
    folder = tmp_path_factory.mktemp("ids")
    job = {
        "features": {"id": {"type": "id"}, "y": {"type": "number"}},
        "model": {
            "layers": [
                {"type": "embedding", "input": "id", "dim": 4},
                {"type": "flatten"},
                {"type": "dense", "name": "out", "units": 1},
            ],
            "loss": LINEAR,
        },
    }
    holdfast.train(job, folder, {"id": KNOWN_IDS, "y": range(len(KNOWN_IDS))})
    model = holdfast.load(folder)
    outputs = model.predict({"id": [*KNOWN_IDS, None]})["out"]
    assert len(set(outputs)) == len(KNOWN_IDS) + 1
    return model


@pytest.mark.parametrize(
    ("column", "texts"),
    [
        (np.array([7.0, np.nan, 2.5], np.float32), ["7", None, "2.5"]),
        (np.ma.array([7, 8], mask=[0, 1], dtype=">i2"), ["7", None]),
        (np.array([2**64 - 1], np.uint64), [str(2**64 - 1)]),
        ([2**70, 7.0, True, None, "NA", pd.NA], [str(2**70), "7", "True", None, "NA", None]),
        ([decimal.Decimal("7.00"), b" a"], ["7", " a"]),
        (["A", "a\nb", "a\0c", ""], [None] * 4),
        (["a", "TRUE", "7.0", "[7, 8]"], [[" a"], ["True"], ["7"], ["7", "8"]]),
        (pd.array([True, None], "boolean"), ["True", None]),
        (pd.Categorical([8, None, 7], categories=[9, 8, 7]), ["8", None, "7"]),
        (pd.cut([0.5], [0, 1]), ["(0, 1]"]),
        (pd.Series(["a\0b", None, "a\r\nb"], dtype="string[python]"), ["a\0b", None, "a\r\nb"]),
        (pa.array(["x", "NA", None, " a"]).dictionary_encode()[1:], ["NA", None, " a"]),
        (pl.Series(["a\0b", None, " a"]), ["a\0b", None, " a"]),
        ([datetime.date(2024, 1, 31), pd.NaT], ["2024-01-31", None]),
        (np.array(["2024-01-31", "1969-12-31T23:59:59.25"], "M8[ns]"), KNOWN_IDS[-3:-1]),
        *(
            (make([datetime.datetime(2024, 7, 1, 2, tzinfo=BERLIN), None]), [KNOWN_IDS[-1], None])
            for make in (list, pd.Series, pl.Series, pa.array)
        ),
        *(
            (make([[7, None, 8], None, [], [8]]), [["7", "8"], None, None, ["8"]])
            for make in (list, pd.Series, pl.Series, pa.array)
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:.*mostly unknown")
def test_a_value_is_the_id_of_its_text(id_model: holdfast.Model, column: Any, texts: Any) -> None:
    found, wanted = (id_model.predict({"id": ids})["out"] for ids in (column, texts))
    np.testing.assert_array_equal(found, wanted)


def test_warns_of_a_field_that_is_mostly_unknown(id_model: holdfast.Model) -> None:
    with pytest.warns(UserWarning, match=r"features.id is mostly unknown .*\(2 of 3 ids\)"):
        id_model.predict({"id": ["007", "08", "7"]})


def test_a_large_target_is_predicted_in_doubles(tmp_path: Path) -> None:
    rows = "".join(f"{row % 2},{1_700_000_001 + row % 2}\n" for row in range(320))
    (tmp_path / "a.csv").write_text(f"x,y\n{rows}")
    number = {"type": "number", "normalize": "standard"}
    job = {
        "data": {"train": str(tmp_path / "a.csv")},
        "features": {"x": number | {"on_missing": "skip"}, "y": number},
        "model": {"layers": [{"type": "dense", "input": "x", "units": 1}], "loss": LINEAR},
        "optimizer": {"type": "sgd", "learning_rate": 0.1},
        "train": {"epochs": 10},
    }
    holdfast.train(job, tmp_path / "out")
    found = holdfast.load(tmp_path / "out").predict({"x": [0, None, 1]})["prediction"]
    np.testing.assert_allclose(found - 1_700_000_001, [0, np.nan, 1], atol=0.01)


def test_classes_and_missing_words_of_a_csv_file_hold_for_a_table(tmp_path: Path) -> None:
    job = {
        "data": {"missing": ["?", "-999"]},
        "features": {
            "x": {"type": "number", "on_missing": 5},
            "flag": {"type": "class", "names": ["true", "false"]},
            "y": {"type": "class"},
        },
        "model": {
            "layers": [{"type": "concat", "input": ["x", "flag"]}, {"type": "dense", "units": 2}],
            "loss": {"type": "softmax_cross_entropy", "target": "y"},
        },
    }
    texts = {"x": ["?", "-999", "1"], "flag": ["true", "false", "true"], "y": ["no", "yes", "no"]}
    holdfast.train(job, tmp_path / "out", shop.write_csv(texts, tmp_path / "a.csv"))
    wanted = by_command(tmp_path / "out", texts, tmp_path)
    for x in (["?", -999, 1], [None, -999.0, 1]):
        found = holdfast.load(tmp_path / "out").predict({"x": x, "flag": [True, False, True]})
        assert list(found["class"]) == list(wanted["class"])
        assert list(found["probabilities_no"]) == list(as_floats(wanted["probabilities_no"]))


def test_a_forecaster_gives_a_row_for_each_series(tmp_path: Path) -> None:
    job = {
        "data": {"window": {"length": 4, "horizon": 2, "order_by": "day", "group_by": "store"}},
        "features": {
            "past": {"type": "number", "from": "y"},
            "y": {"type": "number", "normalize": "standard"},
        },
        "model": {
            "layers": [{"type": "gru", "units": 3}, {"type": "dense", "units": 2}],
            "loss": LINEAR,
        },
    }
    days = pd.date_range("2024-01-01", periods=20)
    table = pd.DataFrame({"store": [10] * 20 + [2] * 20, "day": [*days, *days], "y": range(40)})
    table = table.sample(frac=1, random_state=0)
    holdfast.train(job, tmp_path / "out", table)
    found = holdfast.load(tmp_path / "out").predict(table)
    wanted = by_command(tmp_path / "out", table.to_dict("list"), tmp_path)
    assert list(found) == list(wanted)
    assert (list(found["store"]), list(found["after"])) == ([2, 10], [days[-1]] * 2)
    assert list(found["prediction_1"]) == list(as_floats(wanted["prediction_1"]))


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_every_window_is_forecast_with_its_time_and_what_happened(
    kind: Any, tmp_path: Path
) -> None:
    job = {
        "data": {"window": {"length": 2, "horizon": 2, "order_by": "day"}},
        "features": {
            "note": {"type": "passthrough"},
            "past": {"type": "number", "from": "y", "on_missing": 0},
            "y": {"type": "number", "normalize": "standard", "on_missing": "skip"},
        },
        "model": {"layers": [{"type": "gru", "input": "past", "units": 2}], "loss": LINEAR},
    }
    days = [1, 2, 3, 4, 5, 7, 8]
    table = {"day": days, "y": [10 * day for day in days], "note": list("abcdefg")}
    holdfast.train(job, tmp_path, table)
    with pytest.warns(UserWarning, match="lacks 1 row"):
        found = holdfast.load(tmp_path).predict(kind(table), every_window=True, actual=True)
    assert list(np.array(found["day"])) == [3, 4, 5, 7]
    assert list(pd.Series(np.array(found["note"])).fillna("none")) == ["b", "c", "d", "none"]
    np.testing.assert_array_equal(found["actual_1"], [40, 50, np.nan, 80])


def test_a_pytorch_model_is_refused_with_a_remedy_and_can_be_inspected(tmp_path: Path) -> None:
    import torch

    model = torch.nn.Linear(2, 1)
    result = holdfast.fit(
        model,
        lambda model, batch: model(batch[0]).square().mean(),
        torch.utils.data.TensorDataset(torch.ones(8, 2)),
        optimizer=torch.optim.SGD(model.parameters(), lr=0.1),
        model_dir=tmp_path,
        workers=1,
    )
    step = f"step-{result.steps}"
    for folder, weights in [("", "final"), ("", "best"), ("", step), ("export", "final")]:
        with pytest.raises(holdfast.InputError, match=r"PyTorch model.*load_state_dict"):
            holdfast.load(tmp_path / folder, weights)
    for words in (["predict", "--data=a.csv"], ["evaluate"], ["export"], ["serve", "--port=0"]):
        refusal = shop.command(*words, tmp_path)
        assert (refusal.returncode, "load_state_dict" in refusal.stderr) == (2, True), words
    for folder in ("", "export", f"checkpoints/{step}"):
        assert "3 values in 2 tensors" in shop.command("inspect", tmp_path / folder).stdout


def test_a_detector_reads_images_and_boxes_from_cells_and_lists_its_own(tmp_path: Path) -> None:
    file = io.BytesIO()
    Image.new("RGB", (4, 4), "red").save(file, "png")
    corners = {"ymin": [0.0], "xmin": [0.25], "ymax": [1.0], "xmax": [0.75]}
    table = {f"image/object/bbox/{key}": [value] * 2 for key, value in corners.items()}
    table |= {"image/object/class/text": [["cat"]] * 2, "image": [file.getvalue()] * 2}
    job = {
        "features": {
            "image": {"type": "image", "height": 4, "width": 4, "divide_by": 255},
            "objects": {"type": "boxes", "names": ["cat"]},
        },
        "model": {
            "layers": [{"type": "ssd", "name": "found", "input": "image", "min_score": 0.001}],
            "loss": {"type": "ssd", "target": "objects"},
        },
    }
    assert holdfast.train(job, tmp_path / "out", pa.table(table)).images_without_boxes == 0
    (tmp_path / "a.png").write_bytes(file.getvalue())
    printed = shop.command("predict", tmp_path / "out", "--data", tmp_path / "a.png").stdout
    wanted, model = json.loads(printed)["found"], holdfast.load(tmp_path / "out")
    assert wanted[0]["class"] == "cat"
    images = {"image": [file.getvalue()]}
    assert model.predict(pd.DataFrame(images))["found"].tolist() == [wanted]
    assert model.predict(pl.DataFrame(images))["found"].to_list() == [wanted]
    assert model.predict(pa.table(images))["found"].to_pylist() == [wanted]
    alone = holdfast.load(tmp_path / "out", layers="found")
    assert alone.predict(pd.DataFrame(images))["found"].tolist() == [wanted]
