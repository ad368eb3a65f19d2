"""Parquet and Arrow files, against pyarrow."""

from __future__ import annotations

import datetime
import decimal
import io
import json
import math
import subprocess
import uuid
import zlib
from pathlib import Path
from typing import Any

import holdfast
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shop
from holdfast import _native
from pyarrow import feather
from shop import command
from tables import echo_model, predictions, shared_data


def write_stream(table: pa.Table, path: Path) -> None:
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=2)


WRITERS = {
    "parquet": pq.write_table,
    "plain": lambda table, path: pq.write_table(
        table, path, row_group_size=2, use_dictionary=False, data_page_version="2.0"
    ),
    "feather": lambda table, path: feather.write_feather(table, path, chunksize=2),
    "stream": write_stream,
}
WHEN = datetime.datetime(2024, 7, 1, 22, 30, 0, 250_000)
ONE = uuid.UUID(int=0x0123456789ABCDEF << 60)
# A column, and what a passthrough gives for it.
TYPES = [
    (pa.array([-128, None], pa.int8()), [-128, None]),
    (pa.array([2**32 - 1], pa.uint32()), [2**32 - 1]),
    (pa.array([2**62 + 1, -(2**63)]), [2**62 + 1, -(2**63)]),
    (pa.array([2**64 - 1], pa.uint64()), [str(2**64 - 1)]),
    (pa.array([1.5, None], pa.float32()).cast(pa.float16()), [1.5, None]),
    (pa.array([1_700_000_000.125, math.nan]), [1_700_000_000.125, None]),
    (pa.array([True, None, False]), ["true", None, "false"]),
    (pa.array(["Köln", None, ""]), ["Köln", None, None]),
    (pa.array(["a long text, in a view"], pa.string_view()), ["a long text, in a view"]),
    (pa.array(["b", None, "a"]).dictionary_encode(), ["b", None, "a"]),
    (pa.array([b"xyz"], pa.binary(3)), ["xyz"]),
    (pa.array([ONE.bytes], pa.uuid()), [str(ONE)]),
    (
        pa.array(map(decimal.Decimal, ["-1.50", "70", "0"]), pa.decimal128(9, 2)),
        ["-1.50", "70.00", "0.00"],
    ),
    (pa.array(map(decimal.Decimal, ["12.345", "1"]), pa.decimal256(50, 3)), ["12.345", "1.000"]),
    (pa.array([datetime.date(1969, 12, 31)]), ["1969-12-31"]),
    (pa.array([WHEN], pa.timestamp("ms")), ["2024-07-01 22:30:00.250"]),
    (pa.array([WHEN], pa.timestamp("ns", "Asia/Tokyo")), ["2024-07-02 07:30:00.250+09:00"]),
    (pa.array([WHEN], pa.timestamp("us", "-03:30")), ["2024-07-01 19:00:00.250-03:30"]),
    (
        pa.array([WHEN.replace(year=2041)], pa.timestamp("ms", "Europe/Berlin")),
        ["2041-07-02 00:30:00.250+02:00"],
    ),
    (pa.array([WHEN.time()], pa.time64("us")), ["22:30:00.250000"]),
    (pa.array([[1, 2], [], None]), [[1, 2], None, None]),
    (pa.array([["a", "b"], ["c", "d"]], pa.list_(pa.string(), 2)), [["a", "b"], ["c", "d"]]),
    (pa.array([[[1.5], [2.5, None]], None, [[], [4.5]]]), [[1.5, 2.5, None], None, 4.5]),
    (pa.nulls(1), [None]),
]


def padded(values: Any) -> Any:
    if isinstance(values, list):
        return values + [None] * (3 - len(values))
    return pa.concat_arrays([values, pa.nulls(3 - len(values), values.type)])


@pytest.fixture(scope="module")
def echo(tmp_path_factory: pytest.TempPathFactory) -> Path:
    names = ["key", *(f"t{place}" for place in range(len(TYPES))), "user.age", "items.id"]
    return echo_model(tmp_path_factory.mktemp("echo"), names)


@pytest.mark.parametrize("form", WRITERS)
def test_every_type_gives_its_value(echo: Path, tmp_path: Path, form: str) -> None:
    columns = {f"t{place}": padded(array) for place, (array, _) in enumerate(TYPES)}
    columns["user"] = [{"name": "a", "age": 30}, None, {"name": "c", "age": None}]
    columns["items"] = [[{"n": "a", "id": 1}, {"n": "b", "id": 2}], [], None]
    columns["unread"] = pa.array([[("a", 1)]] * 3, pa.map_(pa.string(), pa.int8()))
    WRITERS[form](pa.table(columns | {"key": ["a", "b", "c"]}), tmp_path / "t")
    rows = predictions(echo, tmp_path / "t")
    expected = [*(values for _, values in TYPES), [30], [[1, 2]]]
    for place, values in enumerate(expected, 1):
        assert [row[f"c{place}"] for row in rows] == padded(values), place


@pytest.mark.parametrize("form", ["parquet", "feather"])
def test_a_type_that_no_feature_takes_is_named(echo: Path, tmp_path: Path, form: str) -> None:
    WRITERS[form](pa.table({"key": [datetime.timedelta(1)]}), tmp_path / "t")
    done = command("predict", echo, "--data", tmp_path / "t")
    assert done.returncode == 2
    assert 'column "key", of type duration' in done.stderr
    months = pd.DataFrame({"key": pd.period_range("2020-01", periods=2, freq="M")})
    WRITERS[form](pa.Table.from_pandas(months), tmp_path / "t")
    assert "pandas.period" in command("predict", echo, "--data", tmp_path / "t").stderr


def test_inspect_proposes_the_job_that_it_does_for_the_csv(tmp_path: Path) -> None:
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=300), "y": rng.normal(size=300)})
    table["price"] = [decimal.Decimal(int(cents)) / 100 for cents in rng.integers(9999, size=300)]
    table["town"] = rng.choice(["a", "b", "c"], 300)
    table.to_csv(tmp_path / "t.csv", index=False)
    table.to_parquet(tmp_path / "t.parquet")
    jobs = [
        command("inspect", tmp_path / n, "--target", "y").stdout for n in ("t.csv", "t.parquet")
    ]
    assert '"price"' in jobs[0]
    assert jobs[0].partition("[features]")[2] == jobs[1].partition("[features]")[2]


def leaves(value: Any) -> list[Any]:
    if not isinstance(value, list):
        return [value]
    # A null among lists is no value.
    items = [item for item in value if isinstance(item, list)] or value
    return [leaf for item in items for leaf in leaves(item)]


def is_same(ours: Any, theirs: Any) -> bool:
    if isinstance(theirs, list):
        theirs = leaves(theirs) or [None]
        ours = leaves(ours)
        return len(ours) == len(theirs) and all(map(is_same, ours, theirs))
    if theirs in (None, "", b"") or theirs != theirs:
        return ours in (None, "")
    if isinstance(theirs, datetime.datetime):
        return datetime.datetime.fromisoformat(ours) == theirs
    if isinstance(theirs, bool):
        return ours == str(theirs).lower()
    if isinstance(theirs, float):
        return theirs in (ours, float(np.float32(ours)))
    return type(theirs)(ours.encode() if isinstance(theirs, bytes) else ours) == theirs


def test_other_writers_files_give_pyarrows_values(tmp_path: Path) -> None:
    files = sorted(shared_data("parquet").glob("*.parquet"))
    tables = [pq.read_table(file, coerce_int96_timestamp_unit="us").flatten() for file in files]
    assert len(tables) > 10
    for number, (file, table) in enumerate(zip(files, tables, strict=True)):
        # The key of the model's one input is a folder's name.
        folder = tmp_path / str(number) / "key=a"
        folder.mkdir(parents=True)
        (folder / file.name).symlink_to(file)
        model = echo_model(tmp_path / f"model-{number}", ["key", *table.column_names])
        if file.name == "int96_from_spark.parquet":
            # Its last time is in the year 290,000.
            assert (
                'row 6: column "a" holds a time outside'
                in command("predict", model, "--data", folder.parent).stderr
            )
            done = command(
                "predict", model, "--data", folder.parent, "--set", "data.max_bad_records=1"
            )
            assert "9999-12-31 03:00:00" in done.stdout
            continue
        rows = predictions(model, folder.parent)
        assert len(rows) == len(table)
        for place, column in enumerate(table.columns, 1):
            for row, value in zip(rows, column.to_pylist(), strict=True):
                assert is_same(row[f"c{place}"], value), (file.name, place, row, value)


def test_each_library_s_files_train_the_model_of_the_csv(tmp_path: Path) -> None:
    table = shop.columns()
    holdfast.train(shop.job(), tmp_path / "csv", shop.write_csv(table, tmp_path / "t.csv"))
    savers = {
        "pandas": shop.frame(table).to_parquet,
        "polars": lambda path: pl.DataFrame(table).write_parquet(path, row_group_size=70),
        "ipc": pl.DataFrame(table).write_ipc,
    }
    for name, save in savers.items():
        save(tmp_path / f"t.{name}")
        holdfast.train(shop.job(), tmp_path / name, tmp_path / f"t.{name}", workers=2)
        assert shop.export(tmp_path / name) == shop.export(tmp_path / "csv"), name


def test_the_census_scores_as_its_csv_does(tmp_path: Path) -> None:
    adult = shared_data("adult")
    job = adult.parents[1] / "jobs" / "census.toml"
    names = "age workclass fnlwgt education education_num marital_status occupation relationship"
    names += " race sex capital_gain capital_loss hours_per_week native_country income"
    files = [tmp_path / "train.parquet", tmp_path / "test.parquet"]
    for source, file in zip(["adult.data", "adult.test"], files, strict=True):
        options = {"skipinitialspace": True, "comment": "|", "na_values": "?"}
        pd.read_csv(adult / source, names=names.split(), **options).to_parquet(file)
    settings = {"train.epochs": 1}
    text = holdfast.train(job, tmp_path / "csv", settings=settings)
    columns = holdfast.train(job, tmp_path / "parquet", *files, settings=settings)
    assert columns.eval["auc"] > 0.89
    assert columns.eval == pytest.approx(text.eval, abs=1e-4)


def png(brightness: int) -> bytes:
    def chunk(kind: bytes, body: bytes) -> bytes:
        return (
            len(body).to_bytes(4, "big") + kind + body + zlib.crc32(kind + body).to_bytes(4, "big")
        )

    header = chunk(b"IHDR", bytes([0, 0, 0, 1, 0, 0, 0, 1, 8, 0, 0, 0, 0]))
    pixels = chunk(b"IDAT", zlib.compress(bytes([0, brightness])))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")


def test_images_are_bytes_or_hugging_faces_structs(tmp_path: Path) -> None:
    files, labels = [png(255 * (n % 2)) for n in range(64)], ["dark", "light"] * 32
    structs = [{"bytes": file, "path": None} for file in files]
    job = {
        "features": {
            "image": {"type": "image", "height": 1, "width": 1, "channels": 1, "divide_by": 255},
            "label": {"type": "class"},
        },
        "model": {
            "layers": [{"type": "flatten"}, {"type": "dense", "units": 2}],
            "loss": {"type": "softmax_cross_entropy", "target": "label"},
        },
        "optimizer": {"learning_rate": 0.2},
        "train": {"epochs": 20},
    }
    pq.write_table(pa.table({"image": structs, "label": labels}), tmp_path / "structs")
    pq.write_table(pa.table({"image": files}), tmp_path / "bytes")
    holdfast.train(job, tmp_path / "out", tmp_path / "structs")
    assert [row["class"] for row in predictions(tmp_path / "out", tmp_path / "bytes")] == labels


def test_predict_writes_a_row_for_each_record(tmp_path: Path) -> None:
    table = shop.frame(shop.columns())
    extras = {"weight": {"type": "passthrough"}, "town": {"type": "passthrough", "from": "city"}}
    table.assign(weight=2.0).to_parquet(tmp_path / "t")
    holdfast.train(shop.job(**extras), tmp_path / "out", tmp_path / "t")
    words = [_native.COMMAND, "predict", tmp_path / "out", "--data", tmp_path / "t"]
    done = subprocess.run([*words, "--format", "parquet"], capture_output=True, check=True)
    written = pq.read_table(io.BytesIO(done.stdout))
    types = {field.name: str(field.type) for field in written.schema}
    assert (types["order"], types["weight"], types["town"]) == ("int64", "double", "string")

    lines = predictions(tmp_path / "out", tmp_path / "t")
    assert len(lines) == len(table)
    assert lines[7]["class"] is None
    for name in ("order", "town", "class"):
        assert written[name].to_pylist() == [line[name] for line in lines]
    chances = [(line["probabilities"] or {}).get("20", np.nan) for line in lines]
    np.testing.assert_array_equal(written["probabilities_20"].to_numpy(), np.float32(chances))


def test_faults_leave_no_trace(tmp_path: Path) -> None:
    """The file is larger than a shuffle buffer, so each lane has row groups of its own."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=800_000)
    unread = pa.FixedSizeListArray.from_arrays(rng.normal(size=len(x) * 10), 10)
    table = pa.table({"x": x, "y": 2 * x, "unread": unread})
    pq.write_table(table, tmp_path / "t", row_group_size=40_000, use_dictionary=["x"])
    assert (tmp_path / "t").stat().st_size > 64 << 20
    (tmp_path / "job.toml").write_text("""
        data = { train = "t", holdout = 0.1 }
        features = { x.type = "number", y.type = "number" }
        model.layers = [{ type = "dense", input = "x", units = 1 }]
        model.loss = { type = "mean_squared_error", target = "y" }
        train = { batch_size = 128, slices = 2, epochs = 2 }
    """)
    done = command("chaos", tmp_path / "job.toml", "--model-dir", tmp_path / "out", "--json")
    report = json.loads(done.stdout)
    assert report["same_bytes"] is True, done.stderr
    assert "worker" in {fault["role"] for fault in report["faults"]}
