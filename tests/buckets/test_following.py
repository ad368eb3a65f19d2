"""A job that follows a bucket's prefix, with its model directory in the bucket too."""

import random

from product import Host, eventually, output_of
from services import Service

JOB = """
[data]
follow = true
settle_seconds = 0.1

[features]
item = { type = "id" }
y = { type = "number", normalize = "standard" }

[model]
layers = [{ type = "linear", input = "item" }]
loss = { type = "mean_squared_error", target = "y" }

[train]
max_segments = 3
"""


def rows(seed: int) -> str:
    draw = random.Random(seed)
    return "item,y\n" + "".join(f"i{draw.randrange(50)},{draw.random()}\n" for _ in range(100))


def test_objects_and_marked_folders_are_taken_as_they_come(service: Service, host: Host) -> None:
    host.write("job.toml", JOB)
    for name, seed in (("1.csv", 1), ("2.csv", 2), ("3/part-0.csv", 3), ("3/part-1.csv", 4)):
        host.write(f"all/{name}", rows(seed))
    host.write("all/3/_SUCCESS", "")
    train = ("holdfast", "train", "job.toml")
    output_of(host.start(*train, "--model-dir=calm", "--set=data.train=all"))

    def await_saved(count: int) -> None:
        def has_saved() -> bool:
            return (service.get("out/events.jsonl") or b"").count(b'"segment_saved"') >= count

        eventually(has_saved)

    service.put("in/b.csv", rows(1).encode())
    service.put("in/a/part-0.csv", rows(3).encode())
    job = host.start(
        *train, f"--model-dir={service.root}/out", f"--set=data.train={service.root}/in/"
    )
    await_saved(1)
    service.put("in/c.csv", rows(2).encode())
    await_saved(2)
    service.put("in/a/part-1.csv", rows(4).encode())
    service.put("in/a/_SUCCESS", b"\n")
    assert "warning" not in output_of(job)
    weights = "export/model.safetensors"
    assert service.get(f"out/{weights}") == (host.home / "calm" / weights).read_bytes()
