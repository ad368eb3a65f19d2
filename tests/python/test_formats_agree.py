"""A value means the same in every format, to `predict` and to `serve`."""

from __future__ import annotations

import csv
import io
import json
import random
import struct
import unicodedata
from pathlib import Path
from typing import Any

import holdfast
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tables import predictions, serving

Row = dict[str, Any]
WORDS = ["Köln", "a,b", 'say "hi"', "two\nlines", "007", "7", "x y", "日本", "Red", "red"]
NUMBERS = [0, 7, -3, 100_000, 2**24 + 1]
USERS = [2**62, 2**62 + 1, -(2**63)]
JOB = {
    "features": {
        "x": {"type": "number", "from": ["real", "whole"], "on_missing": -1},
        "stamp": {"type": "number", "normalize": "standard"},
        "vector": {"type": "number", "shape": [2]},
        "ids": {"type": "id", "from": ["word", "number", "user", "flag"]},
        "tags": {"type": "id", "separator": ","},
        "pair": {"type": "id", "cross": ["word", "number"]},
        "y": {"type": "number"},
    },
    "model": {
        "layers": [
            {"type": "linear", "name": "wide", "input": ["ids", "tags", "pair"]},
            {"type": "concat", "input": ["wide", "x", "stamp", "vector"]},
            {"type": "dense", "name": "prediction", "units": 1},
        ],
        "loss": {"type": "mean_squared_error", "target": "y"},
    },
    "optimizer": {"learning_rate": 0.05},
    "train": {"epochs": 2},
}


def random_rows(draw: random.Random, count: int) -> list[Row]:
    def some(values: list[Any]) -> Any:
        return draw.choice([*values, None])

    return [
        {
            "real": some([draw.randrange(-999, 999) / 64]),
            "whole": some([draw.randrange(9)]),
            "stamp": 1_700_000_000 + draw.randrange(60),
            "vector": [draw.randrange(9) / 4, draw.randrange(9) / 4],
            "word": some(WORDS),
            "number": some(NUMBERS),
            "user": some(USERS),
            "flag": some([True, False]),
            "tags": draw.sample(["red", "blue", "tall", "é"], draw.randrange(4)),
            "y": draw.random(),
        }
        for _ in range(count)
    ]


def respelt(row: Row, draw: random.Random, as_floats: bool) -> Row:
    """As another tool might hold the same values."""
    row = dict(row)
    if row["word"] is not None:
        row["word"] = unicodedata.normalize(draw.choice(["NFC", "NFD"]), row["word"])
        row["word"] += draw.choice(["", " "])
    for name in ("number", "whole", "stamp"):
        if as_floats and row[name] is not None:
            row[name] = float(row[name])
    return row


def as_csv(rows: list[Row], draw: random.Random) -> bytes:
    flags = draw.choice([("False", "True"), ("FALSE", "TRUE"), ("false", "true")])
    no_number = draw.choice(["", "NA", "NULL"])
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator=draw.choice(["\n", "\r\n"]))
    writer.writeheader()
    for row in rows:
        cells = {name: no_number for name in ("real", "whole") if row[name] is None}
        writer.writerow(row | cells | {"flag": None if row["flag"] is None else flags[row["flag"]]})
    return text.getvalue().encode(draw.choice(["utf-8", "utf-8-sig"]))


def as_json_lines(rows: list[Row], draw: random.Random) -> bytes:
    return "".join(
        json.dumps(row, ensure_ascii=draw.random() < 0.5) + "\n" for row in rows
    ).encode()


def as_parquet(rows: list[Row], draw: random.Random) -> bytes:
    file = io.BytesIO()
    compression = draw.choice(["none", "snappy", "zstd", "gzip"])
    options = {"row_group_size": draw.randrange(1, 60), "use_dictionary": draw.random() < 0.5}
    pq.write_table(pa.Table.from_pylist(rows), file, compression=compression, **options)
    return file.getvalue()


def varint(number: int) -> bytes:
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, body: bytes) -> bytes:
    return varint(number << 3 | 2) + varint(len(body)) + body


def with_crc(body: bytes) -> bytes:
    crc = 0xFFFFFFFF
    for byte in body:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return body + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def as_feature(name: str, value: Any) -> bytes:
    values = value if isinstance(value, list) else [value]
    if isinstance(values[0], str | bool):
        return field(1, b"".join(field(1, str(item).encode()) for item in values))
    # A TFRecord's floats have 32 bits.
    if name in ("real", "vector", "y"):
        return field(2, field(1, struct.pack(f"<{len(values)}f", *values)))
    return field(3, field(1, varint(int(value))))


def as_tfrecord(rows: list[Row], _: random.Random) -> bytes:
    file = b""
    for row in rows:
        features = (
            field(1, field(1, name.encode()) + field(2, as_feature(name, value)))
            for name, value in row.items()
            if value not in (None, [])
        )
        example = field(1, b"".join(features))
        file += with_crc(struct.pack("<Q", len(example))) + with_crc(example)
    return file


FORMATS = {
    "text/csv": as_csv,
    "application/jsonlines": as_json_lines,
    "application/vnd.apache.parquet": as_parquet,
    "application/x-tfrecord": as_tfrecord,
}


@pytest.fixture(scope="module")
def model(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("model")
    holdfast.train(JOB, folder, pa.Table.from_pylist(random_rows(random.Random(0), 1000)))
    return folder


def test_random_tables_get_equal_predictions(model: Path, tmp_path: Path) -> None:
    loaded = holdfast.load(model)
    with serving(model) as post:
        for seed in range(25):
            draw = random.Random(seed)
            rows = random_rows(draw, draw.randrange(1, 50))
            expected = loaded.predict(pa.Table.from_pylist(rows))["prediction"].to_pylist()
            assert len(set(expected)) == len(rows)
            for kind, write in FORMATS.items():
                as_floats = draw.random() < 0.5
                body = write([respelt(row, draw, as_floats) for row in rows], draw)
                status, answer = post(body, kind)
                assert status == 200, (seed, kind, answer)
                served = [line["prediction"] for line in answer["predictions"]]
                assert pa.array(served, pa.float32()).to_pylist() == expected, (seed, kind)
                if seed < 5:
                    (tmp_path / "data").write_bytes(body)
                    assert predictions(model, tmp_path / "data") == answer["predictions"]


def test_a_small_request_cannot_unpack_without_bound(model: Path) -> None:
    [row] = random_rows(random.Random(1), 1)
    table = pa.Table.from_pylist([row]).drop_columns("tags")
    tags = pa.ListArray.from_arrays([0, 20_000_000], pa.nulls(20_000_000, pa.int8()))
    file = io.BytesIO()
    pq.write_table(table.append_column("tags", tags), file)
    with serving(model) as post:
        status, answer = post(file.getvalue(), "application/vnd.apache.parquet")
    assert status == 400
    assert '"tags"' in answer["error"]
