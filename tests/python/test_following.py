"""`fit` on Records that follow a folder."""

import json

import holdfast
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

FEATURES = {
    "size": {"type": "number", "normalize": "standard"},
    "item": {"type": "id"},
    "clicked": {"type": "class", "count": 2},
}
ROWS = 200


class Clicks(nn.Module):
    def __init__(self):
        super().__init__()
        self.items = holdfast.Embedding(1, optimizer={"type": "adagrad", "learning_rate": 0.5})
        self.top = nn.Linear(1, 1)


def step(model, batch):
    logits = model.items(batch["item"]) + model.top(batch["size"].reshape(-1, 1))
    return F.binary_cross_entropy_with_logits(logits[:, 0], batch["clicked"].float())


def deliver(folder, day):
    random = np.random.default_rng(day)
    items = random.integers(20, size=ROWS)
    rows = "".join(f"{day + random.integers(5)},i{item},{item % 2}\n" for item in items)
    folder.mkdir(exist_ok=True)
    (folder / f"day-{day}.csv").write_text("size,item,clicked\n" + rows)


def follow(data, model_dir, segments, **options):
    if not isinstance(data, holdfast.Records):
        data = holdfast.Records(data, FEATURES, follow=True, settle_seconds=0.05)
    torch.manual_seed(0)
    model = Clicks()
    return holdfast.fit(
        model,
        step,
        data,
        optimizer=torch.optim.SGD(model.parameters(), lr=0.01),
        model_dir=model_dir,
        batch_size=32,
        settings={"train.max_segments": segments},
        **options,
    )


def test_a_job_that_resumes_without_its_old_files_has_the_bytes_of_one_that_had_them_all(tmp_path):
    for day in (1, 2, 3):
        deliver(tmp_path / "all", day)
    assert follow(tmp_path / "all", tmp_path / "calm", 3, workers=1).examples == 3 * ROWS

    deliver(tmp_path / "in", 1)
    follow(tmp_path / "in", tmp_path / "out", 1, workers=2)
    (tmp_path / "in/day-1.csv").unlink()
    deliver(tmp_path / "in", 2)
    deliver(tmp_path / "in", 3)
    follow(tmp_path / "in", tmp_path / "out", 3, workers=2, servers=2)

    calm, out = (tmp_path / name / "export/model.safetensors" for name in ("calm", "out"))
    assert out.read_bytes() == calm.read_bytes()
    events = map(json.loads, (tmp_path / "out/events.jsonl").read_text().splitlines())
    losses = [event["loss"] for event in events if event["event"] == "segment"]
    assert len(losses) == 3
    assert losses[0] > 0.6 > 0.4 > losses[1] > losses[2]


def test_features_are_the_jobs_own_after_its_first_segment_has_gone(tmp_path):
    deliver(tmp_path / "in", 1)
    learnt = holdfast.Records(tmp_path / "in", FEATURES).features["size"]["learnt"]
    follow(tmp_path / "in", tmp_path / "out", 1)
    (tmp_path / "in/day-1.csv").unlink()
    deliver(tmp_path / "in", 50)
    records = holdfast.Records(tmp_path / "in", FEATURES, follow=True, settle_seconds=0.05)
    follow(records, tmp_path / "out", 2)
    assert records.features["size"]["learnt"] == learnt


def test_epochs_are_refused(tmp_path):
    deliver(tmp_path / "in", 1)
    with pytest.raises(holdfast.InputError, match="trains once on each segment"):
        follow(tmp_path / "in", tmp_path / "out", 1, epochs=2)
