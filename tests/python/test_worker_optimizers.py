"""Optimizers that run on every all-reduce worker: their state is saved, and handed over."""

import json
import sys

import holdfast
import nets
import pytest
import torch
from disturb import kill_each_worker_and_stop
from nets import classify, export_of, mlp, points
from torch import nn, optim


@pytest.mark.parametrize("name", ["cnn+muon", "transformer+adafactor", "lstm+sign"])
def test_any_workers_and_a_resume(tmp_path, name):
    holdfast.fit(**nets.job(name), workers=1, model_dir=tmp_path / "calm")
    holdfast.fit(**nets.job(name) | {"steps": 7}, workers=3, model_dir=tmp_path / "out")
    holdfast.fit(**nets.job(name), workers=2, model_dir=tmp_path / "out")
    assert export_of(tmp_path / "out") == export_of(tmp_path / "calm")


@pytest.mark.parametrize(("name", "catches_up"), [("wide+adafactor", True), ("wide+sign", False)])
def test_a_newcomer_gets_the_state(tmp_path, name, catches_up):
    folder = tmp_path / "out"
    options = json.dumps({"steps": 20_000, "workers": 2})
    steps = kill_each_worker_and_stop(
        [sys.executable, nets.__file__, name, folder, options], folder, 2
    )
    assert ("and catches up" in (folder / "logs/worker-0.log").read_text()) == catches_up
    for model_dir in (folder, tmp_path / "calm"):
        holdfast.fit(**nets.job(name) | {"steps": steps + 2}, model_dir=model_dir)
    assert export_of(folder) == export_of(tmp_path / "calm")


def test_a_checkpoint_has_only_the_state_that_adafactor_keeps(tmp_path):
    holdfast.fit(**nets.job("wide+adafactor") | {"steps": 2}, model_dir=tmp_path)
    (shard,) = tmp_path.glob("checkpoints/step-2/*.bin")
    assert len(export_of(tmp_path)) < shard.stat().st_size < 1.01 * len(export_of(tmp_path))


def test_with_a_table_on_a_server(tmp_path):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.table, self.head = holdfast.Embedding(6), mlp()

        def forward(self, inputs):
            return self.head(inputs + self.table((4 * inputs[:, 0]).long()))

    for workers in (1, 3):
        model = Net()
        options = {"batch_size": 12, "slices": 3, "steps": 20, "clip_norm": 0.1, "workers": workers}
        optimizer = optim.Adafactor(model.head.parameters())
        holdfast.fit(
            model,
            classify,
            points(),
            optimizer=optimizer,
            model_dir=tmp_path / str(workers),
            **options,
        )
        assert not torch.equal(model.head[0].weight, mlp()[0].weight)
    assert export_of(tmp_path / "1") == export_of(tmp_path / "3")


class Failing(nets.SignMomentum):
    def __init__(self, parameters, fail):
        super().__init__(parameters, 0.01)
        self.fail, self.generator = fail, torch.Generator()

    def step(self):
        super().step()
        for state in self.state.values():
            if state.get("count") == 6:
                self.fail(self, state)


@pytest.mark.parametrize(
    ("fail", "error", "words"),
    [
        (lambda optimizer, state: 1 / 0, ZeroDivisionError, "division by zero"),
        (lambda optimizer, state: state.update(late=1), holdfast.InputError, "other keys, types"),
        (
            lambda optimizer, state: optimizer.param_groups[0].update(lr=0.5),
            holdfast.InputError,
            r"outside of optimizer.state.* in optimizer.param_groups\[0\]\['lr'\]",
        ),
        (
            lambda optimizer, state: torch.rand(1, generator=optimizer.generator),
            holdfast.InputError,
            "in optimizer.generator",
        ),
    ],
)
def test_a_failed_update_is_raised_and_never_saved(tmp_path, fail, error, words):
    def fit(folder, fail):
        model = mlp()
        options = {"steps": 9, "workers": 2, "settings": {"checkpoint.every_steps": 1}}
        optimizer = Failing(model.parameters(), fail)
        holdfast.fit(
            model, classify, points(), optimizer=optimizer, model_dir=tmp_path / folder, **options
        )
        return export_of(tmp_path / folder)

    with pytest.raises(error, match=words):
        fit("out", fail)
    assert fit("out", lambda *_: None) == fit("calm", lambda *_: None)


def test_other_options_are_refused_on_resuming(tmp_path):
    def fit(steps, **options):
        model = mlp()
        optimizer = optim.Adafactor(model.parameters(), **options)
        holdfast.fit(
            model, classify, points(), optimizer=optimizer, steps=steps, model_dir=tmp_path
        )

    fit(3)
    with pytest.raises(holdfast.InputError, match=r"beta2_decay in group 0 was -0\.8"):
        fit(6, beta2_decay=-0.5)
