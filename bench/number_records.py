"""Made-up records for the benchmarks of reading: a label and 39 numbers, as CSV or TFRecord."""

import random
import struct
from collections.abc import Callable
from pathlib import Path

FLOATS = [f"f{index}" for index in range(1, 14)]
INTEGERS = [f"i{index}" for index in range(1, 27)]
DISTINCT_RECORDS = 2000
"""A file repeats these, since Python writes records far more slowly than anyone reads them."""

Row = dict[str, int | float]

JOB = """
[data]
train = "{train}"

[features]
floats = {{ type = "number", from = "f{{1..13}}" }}
integers = {{ type = "number", from = "i{{1..26}}", divide_by = 100000 }}
label = {{ type = "class", count = 2 }}

[model]
layers = [{{ type = "concat", input = ["floats", "integers"] }}, {{ type = "dense", units = 1 }}]
loss = {{ type = "sigmoid_cross_entropy", target = "label" }}

[train]
batch_size = {batch_size}
slices = 2
"""
BATCH_SIZE = 4096


def write_job(path: Path, train: Path) -> Path:
    """The smallest model that uses every value."""
    path.write_text(JOB.format(train=train, batch_size=BATCH_SIZE))
    return path


def rows() -> list[Row]:
    generator = random.Random(1)
    return [
        {"label": generator.randrange(2)}
        | {name: round(generator.gauss(0, 3), 4) for name in FLOATS}
        | {name: generator.randrange(10 ** generator.randint(1, 5)) for name in INTEGERS}
        for _ in range(DISTINCT_RECORDS)
    ]


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, content: bytes) -> bytes:
    return varint(number << 3 | 2) + varint(len(content)) + content


def crc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc


CRC_TABLE = [crc_of_byte(byte) for byte in range(256)]


def with_checksum(content: bytes) -> bytes:
    crc = 0xFFFFFFFF
    for byte in content:
        crc = CRC_TABLE[(crc ^ byte) & 255] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return content + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def as_tfrecord(row: Row) -> bytes:
    def feature(value: int | float) -> bytes:
        if isinstance(value, float):
            return field(2, field(1, struct.pack("<f", value)))
        return field(3, field(1, varint(value)))

    entries = (field(1, name.encode()) + field(2, feature(value)) for name, value in row.items())
    example = field(1, b"".join(field(1, entry) for entry in entries))
    return with_checksum(struct.pack("<Q", len(example))) + with_checksum(example)


def as_csv(row: Row) -> bytes:
    return (",".join(map(str, row.values())) + "\n").encode()


def write(path: Path, repeats: int) -> None:
    """Writes `repeats` times DISTINCT_RECORDS records, in the format that the suffix names."""
    is_csv = path.suffix == ".csv"
    encode: Callable[[Row], bytes] = as_csv if is_csv else as_tfrecord
    records = b"".join(map(encode, rows()))
    with path.open("wb") as file:
        if is_csv:
            file.write((",".join(["label", *FLOATS, *INTEGERS]) + "\n").encode())
        for _ in range(repeats):
            file.write(records)
