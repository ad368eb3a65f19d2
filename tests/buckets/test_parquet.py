"""Parquet files in a bucket."""

import random
import re

import pyarrow as pa
import pyarrow.parquet as pq
from loopback import TIMEOUT
from product import Host, output_of
from services import Service

JOB = """
[features]
x = { type = "number" }
y = { type = "number" }

[model]
layers = [{ type = "dense", input = "x", units = 1 }]
loss = { type = "mean_squared_error", target = "y" }

[train]
epochs = 1
"""


def test_only_the_wanted_ranges_are_fetched(service: Service, host: Host) -> None:
    draw = random.Random(1)
    x = [draw.random() for _ in range(4000)]
    table = pa.table({"x": x, "unread": [draw.randbytes(1000) for _ in x], "y": x})
    pq.write_table(table, host.home / "t.parquet", row_group_size=1000)
    file = (host.home / "t.parquet").read_bytes()
    service.put("t.parquet", file)
    host.write("job.toml", JOB)
    sources = {"local": "t.parquet", "remote": f"{service.root}/t.parquet"}

    def run(*words: str) -> str:
        return output_of(host.start("holdfast", *words))

    for name, source in sources.items():
        run("train", "job.toml", f"--model-dir={name}", f"--set=data.train={source}")
    assert len({(host.home / n / "export/model.safetensors").read_bytes() for n in sources}) == 1

    before = len(service.front.seen(service.reads))
    predict = host.start("holdfast", "predict", "local", f"--data={sources['remote']}")
    assert predict.communicate(timeout=TIMEOUT)[0].count("dense_1") == len(x)
    assert predict.returncode == 0
    headers = [request.headers for request in service.front.seen(service.reads)[before:]]
    ranges = [re.findall(r"\d+", each["range"]) for each in headers]
    assert 0 < sum(int(last) - int(first) for first, last in ranges) < len(file) / 5
