"""How `fit` reads a map-style dataset."""

import os
import time

import holdfast
import numpy as np
import pytest
import torch
from holdfast._torch import seeds
from nets import Pictures, classify, export_of, job, mlp, points


@pytest.mark.parametrize("size", [1, 2, 255, 256, 257, 5000])
def test_an_order_is_a_permutation(size):
    order = seeds.permute(7, size, np.arange(size, dtype=np.uint64))
    assert sorted(order) == list(range(size))


def test_orders_are_unrelated():
    places = np.arange(5000, dtype=np.uint64)
    orders = [places, seeds.permute(1, 5000, places), seeds.permute(2, 5000, places)]
    assert np.abs(np.corrcoef(orders) - np.eye(3)).max() < 0.05


def train(data, folder, **options):
    model = mlp()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    step = options.pop("step", classify)
    holdfast.fit(model, step, data, optimizer=optimizer, steps=12, model_dir=folder, **options)
    return export_of(folder)


class Slow(Pictures):
    """Notes which processes load it."""

    def __init__(self, log):
        super().__init__(100, 1)
        self.log = log

    def __getitem__(self, index):
        time.sleep(0.001)
        with self.log.open("a") as log:
            log.write(f"{os.getpid()}\n")
        return super().__getitem__(index)


def test_slow_data_is_loaded_ahead_to_the_same_bytes(tmp_path):
    loaders, computers = tmp_path / "loaders", tmp_path / "computers"

    def step(model, batch):
        with computers.open("a") as log:
            log.write(f"{os.getpid()}\n")
        return classify(model, batch)

    holdfast.fit(**job("cnn"), model_dir=tmp_path / "quick")
    slow = {"train_data": Slow(loaders), "step": step}
    holdfast.fit(**job("cnn") | slow, workers=1, model_dir=tmp_path / "slow")
    assert export_of(tmp_path / "slow") == export_of(tmp_path / "quick")
    computing = set(computers.read_text().split())
    supervisor, *loading = loaders.read_text().split()
    # The supervisor's loads are those of the trial.
    ahead = [pid not in computing for pid in loading if pid != supervisor]
    assert sum(ahead) > 0.9 * len(ahead)


class Seeking:
    def __init__(self, file):
        self.file, self.labels = file, points().tensors[1]

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        self.file.seek(24 * index)
        os.sched_yield()
        return torch.frombuffer(bytearray(self.file.read(24)), dtype=torch.float32), self.labels[
            index
        ]


def test_workers_do_not_share_the_position_of_an_open_file(tmp_path):
    points().tensors[0].numpy().tofile(tmp_path / "inputs")
    with open(tmp_path / "inputs", "rb", buffering=0) as file:
        exported = train(Seeking(file), tmp_path / "file", workers=2)
        assert file.tell() == 0
    assert exported == train(points(), tmp_path / "memory")


def test_a_hugging_face_dataset(tmp_path):
    import datasets

    inputs, labels = points().tensors
    table = datasets.Dataset.from_dict({"x": inputs.numpy(), "y": labels.numpy()})

    def step(model, batch):
        return classify(model, (batch["x"], batch["y"]))

    exported = train(table.with_format("torch"), tmp_path / "table", step=step)
    assert exported == train(points(), tmp_path / "tensors")


def test_augmentation_does_not_depend_on_the_slices(tmp_path):
    weights = []
    for slices in (1, 4):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 2))
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        options = {"slices": slices, "epochs": 2, "model_dir": tmp_path / str(slices)}
        holdfast.fit(model, classify, Pictures(100, 1), optimizer=optimizer, **options)
        weights.append(model.state_dict())
    torch.testing.assert_close(*weights, rtol=0, atol=1e-6)
