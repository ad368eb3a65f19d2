"""What `fit` returns, refuses and raises."""

import json
import os
import random
import threading
import traceback

import holdfast
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from nets import classify, export_of, mlp, points
from safetensors.torch import load_file
from torch import nn, optim
from torch.utils.data import DataLoader, TensorDataset


@pytest.fixture
def fit(tmp_path):
    def run(model=None, step=classify, data=None, **options):
        model = model or mlp()
        defaults = {"batch_size": 16, "steps": 10, "model_dir": tmp_path / "out"}
        if "optimizer" not in options:
            defaults["optimizer"] = optim.SGD(model.parameters(), 0.1)
        return holdfast.fit(model, step, points() if data is None else data, **defaults | options)

    return run


def refusal(call, *arguments, **options):
    with pytest.raises(holdfast.InputError) as caught:
        call(*arguments, **options)
    return str(caught.value)


def test_scores_are_those_of_the_final_model_in_eval_mode(fit, tmp_path):
    model, held_out = mlp(nn.BatchNorm1d(9), nn.Dropout(0.5)), points(201, seed=2)
    result = fit(model, eval_data=held_out, steps=None, epochs=3)
    expected = {name: value.item() for name, value in classify(model.eval(), held_out[:]).items()}
    assert result.eval == pytest.approx(expected, abs=1e-6)
    assert (result.steps, result.examples, result.is_chief) == (15, 210, True)
    stored = json.loads((tmp_path / "out/result.json").read_text())
    assert vars(result) == stored | {"is_chief": True}


def test_the_users_process_is_left_as_it_was(fit):
    model = mlp().eval()
    optimizer = optim.Adam(model.parameters(), 0.1)
    scheduler = optim.lr_scheduler.ExponentialLR(optimizer, 0.9)

    def state():
        generators = torch.get_rng_state().tolist(), random.getstate()
        settings = torch.get_num_threads(), torch.are_deterministic_algorithms_enabled()
        own = optimizer.state_dict(), scheduler.state_dict(), model.training
        return generators, settings, own, dict(os.environ), os.listdir("/proc/self/fd")

    before = state()
    fit(model, optimizer=optimizer, scheduler=scheduler)
    assert state() == before


def test_the_status_has_the_schedulers_rate(fit, tmp_path):
    model = mlp()
    optimizer = optim.SGD(model.parameters(), 0.5)
    fit(model, optimizer=optimizer, scheduler=optim.lr_scheduler.ExponentialLR(optimizer, 0.9))
    status = json.loads((tmp_path / "out/control/status.json").read_text())
    assert status["learning_rate"] == pytest.approx(0.5 * 0.9**9)


@pytest.mark.parametrize(
    ("count", "batch_size", "slices", "mode"),
    [(1, 8, 4, "sync"), (67, 10, 4, "sync"), (64, 16, 3, "sync"), (67, 10, 3, "async")],
)
def test_each_example_counts_once_an_epoch(fit, count, batch_size, slices, mode):
    model = nn.Embedding(count, 1, _weight=torch.zeros(count, 1))

    def step(model, batch):
        return model(batch[0]).mean()

    options = {"batch_size": batch_size, "slices": slices, "settings": {"train.mode": mode}}
    optimizer = optim.Adagrad(model.parameters(), 1, eps=1e-20)
    data = TensorDataset(torch.arange(count))
    result = fit(model, step, data, optimizer=optimizer, steps=None, epochs=1, **options)
    # Adagrad's first change of a weight is its rate, whatever the size of the gradient.
    assert model.weight.flatten().tolist() == pytest.approx([-1] * count)
    assert (result.examples, result.steps) == (count, -(-count // batch_size))


def test_early_stopping_gives_the_model_its_best_weights(fit, tmp_path):
    inputs, labels = points(50, seed=2).tensors
    model, contrary = mlp(), TensorDataset(inputs, 1 - labels)
    settings = {"eval": {"every_steps": 5, "patience": 2}}
    result = fit(model, eval_data=contrary, steps=2000, settings=settings)
    assert result.ended_by == "early_stopping"
    assert result.export_step == result.best["step"] < result.steps
    best = load_file(tmp_path / "out/best/model.safetensors")
    torch.testing.assert_close(dict(model.state_dict()), best, rtol=0, atol=0)


def test_the_monitored_score_must_exist_and_have_a_direction(fit):
    def step(model, batch):
        return classify(model, batch) | {"zest": 1}

    options = {"step": step, "eval_data": points(9, seed=2)}
    message = refusal(fit, settings={"eval.monitor": "acuracy"}, **options)
    assert "acuracy, but step returns loss, accuracy, zest" in message
    assert "maximize=" in refusal(fit, settings={"eval.monitor": "zest"}, **options)


class Activated(nn.Linear):
    def forward(self, inputs):
        return super().forward(inputs).tanh()


def test_a_change_is_refused_by_name(fit, tmp_path):
    def with_optimizer(kind, *arguments, **options):
        model = mlp()
        return {"model": model, "optimizer": kind(model.parameters(), *arguments, **options)}

    fit()
    before = export_of(tmp_path / "out")
    wider = nn.Sequential(nn.Linear(6, 12), nn.Tanh(), nn.Linear(12, 2))
    other_activation = nn.Sequential(nn.Linear(6, 9), nn.ReLU(), nn.Linear(9, 2))
    for change, words in [
        ({"model": wider}, "model.0 was Linear(in_features=6, out_features=9"),
        ({"model": other_activation}, "model.1 was Tanh() and is now ReLU()"),
        (with_optimizer(optim.Adam), "the optimizer was SGD and is now Adam"),
        (with_optimizer(optim.SGD, 0.1, 0.9), "momentum in group 0 was 0.0 and is now 0.9"),
        ({"data": points(71)}, "train_data's length was 70 and is now 71"),
        ({"data": points(70, seed=5)}, "train_data's examples are not the same"),
        ({"batch_size": 8}, "batch_size was 16 and is now 8"),
    ]:
        assert words in refusal(fit, steps=20, **change)
    assert export_of(tmp_path / "out") == before
    assert fit(steps=20).steps == 20


def test_an_edited_forward_resumes_only_if_asked(fit, monkeypatch):
    fit(Activated(6, 2))
    monkeypatch.setattr(Activated, "forward", lambda self, inputs: F.linear(inputs, self.weight))
    assert "Activated.forward is not the same" in refusal(fit, Activated(6, 2), steps=20)
    assert fit(Activated(6, 2), steps=20, allow_code_change=True).steps == 20


def test_a_changed_attribute_is_refused(fit):
    model = Activated(6, 2)
    model.rate = 0.1
    fit(model)
    model.rate = 0.5
    assert "model.rate is not the same" in refusal(fit, model, steps=20)


def test_what_cannot_be_computed_exactly_is_refused_by_name(fit, tmp_path):
    class Lookahead(optim.SGD):
        count = 0

        def step(self):
            self.count += 1
            super().step()

    model = mlp()
    used, fresh, brief = (optim.Adam(model.parameters()) for _ in range(3))
    classify(model, points()[:])["loss"].backward()
    used.step()
    for options, words in [
        ({"optimizer": optim.LBFGS(model.parameters())}, "LBFGS computes the loss again"),
        ({"optimizer": optim.SparseAdam(model.parameters())}, "holdfast.Embedding"),
        ({"optimizer": [fresh, brief]}, "has 0.weight twice"),
        (
            {"optimizer": optim.NAdam(model.parameters()), "settings": {"train.mode": "async"}},
            "NAdam can run only on all-reduce workers",
        ),
        ({"optimizer": Lookahead(model.parameters())}, "Lookahead keeps state outside"),
        ({"optimizer": optim.Adam(model.parameters(), differentiable=True)}, "differentiable"),
        ({"optimizer": used}, "state of earlier steps"),
        ({"optimizer": optim.SGD(mlp().parameters())}, "not in the model's state_dict"),
        ({"optimizer": fresh, "scheduler": optim.lr_scheduler.ReduceLROnPlateau(fresh)}, "Plateau"),
        (
            {"optimizer": brief, "scheduler": optim.lr_scheduler.StepLR(brief, 1), "steps": 100},
            "in steps, not epochs",
        ),
        ({"data": DataLoader(points())}, "give its dataset"),
        ({"data": iter(points())}, "holdfast.Records"),
        ({"settings": {"optimizer.type": "adam"}}, "optimizer.type is not a setting"),
        ({"settings": {"cluster.ps_copys": 2}}, "ps_copies"),
        ({"workers": 0}, "workers must be"),
        ({"step": lambda model, batch: model(batch[0])}, "must be one number"),
        ({"step": lambda model, batch: model(batch[0]).sum().item()}, "without .item()"),
    ]:
        assert words in refusal(fit, model, **options)
    assert "0.weight is torch.float64" in refusal(fit, mlp().double())
    assert not (tmp_path / "out").exists()


def test_a_parameter_that_step_writes_is_refused(fit):
    def clamp(model, batch):
        model[0].weight.data.clamp_(-9, 9)
        return classify(model, batch)

    def replace(model, batch):
        model[0].weight.data = model[0].weight.data.clamp(-9, 9)
        return classify(model, batch)

    assert "parameter 0.weight in place" in refusal(fit, step=clamp)
    assert "parameter 0.weight in place" in refusal(fit, step=replace)
    model, ids = nn.Embedding(5, 4, max_norm=0.1), TensorDataset(torch.arange(5))
    assert "weight in place" in refusal(fit, model, lambda own, batch: own(batch[0]).sum(), ids)


def test_a_write_that_begins_later_ends_the_job(fit):
    start = mlp()[0].bias.clone()

    def step(model, batch):
        if not torch.equal(model[0].bias, start):
            model[0].weight.data.mul_(0.5)
        return classify(model, batch)

    with pytest.raises(holdfast.Error, match=r"parameter 0\.weight in place"):
        fit(step=step, steps=200)


def test_a_step_that_uses_another_model_is_refused(fit):
    other = mlp()
    assert "none of the optimizer's" in refusal(fit, step=lambda _, batch: classify(other, batch))


def test_a_summed_loss_is_named(fit, tmp_path, capfd):
    fit(model_dir=tmp_path / "mean")
    assert "a sum" not in capfd.readouterr().err
    fit(step=lambda model, batch: F.cross_entropy(model(batch[0]), batch[1], reduction="sum"))
    assert "step returns a sum" in capfd.readouterr().err


def test_default_slices_suit_batch_norm(fit):
    assert fit(mlp(nn.BatchNorm1d(9)), batch_size=2).steps == 10


class WarmUp(nn.Module):
    calls = 0

    def forward(self, inputs):
        self.calls += 1
        return inputs * (0.1 if self.calls < 20 else 1)


class Growing(nn.Module):
    longest = 0

    def forward(self, inputs):
        self.longest = max(self.longest, len(inputs))
        self.last = inputs.detach()
        return inputs


class Cutout:
    def __init__(self, generator=None):
        self.inputs, self.labels = points().tensors
        self.generator = generator

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        inputs = self.inputs[index]
        if self.generator.random() < 1e-9 if self.generator else random.random() < 0.3:
            inputs[:2] = 0
        return inputs, self.labels[index]


def test_state_that_would_matter_only_later_is_refused(fit):
    assert "model.1.calls" in refusal(fit, mlp(WarmUp()))
    assert "train_data.generator" in refusal(fit, data=Cutout(np.random.default_rng(0)))
    assert "a change in place" in refusal(fit, data=Cutout())
    assert fit(mlp(Growing())).steps == 10


class Noise(nn.Module):
    def __init__(self):
        super().__init__()
        self.generator = torch.Generator()

    def forward(self, inputs):
        return inputs + torch.randn(inputs.shape, generator=self.generator)


def test_code_that_does_not_repeat_is_refused_with_its_cause(fit):
    generator = np.random.default_rng(0)

    def collate(examples):
        inputs, labels = torch.utils.data.default_collate(examples)
        return inputs + generator.random(), labels

    assert "train_data does not repeat" in refusal(fit, collate_fn=collate)
    message = refusal(fit, mlp(Noise()))
    assert "likely cause is model.1.generator" in message
    assert "repeatable=False" in message
    assert fit(mlp(Noise()), collate_fn=collate, repeatable=False).steps == 10


class OddExample(Exception):
    def __init__(self, index, why):
        super().__init__(f"example {index} is {why}")


class Flawed:
    def __init__(self, flaw):
        self.points, self.flaw = points(), flaw

    def __len__(self):
        return len(self.points)

    def __getitem__(self, index):
        if index == self.flaw:
            raise OddExample(index, "odd")
        return self.points[index]


@pytest.mark.parametrize(("flaw", "servers"), [(1, 1), (35, 1), (35, 0)])
def test_the_users_exception_is_raised_with_its_traceback(fit, tmp_path, flaw, servers):
    with pytest.raises(OddExample, match=f"example {flaw} is odd") as caught:
        fit(data=Flawed(flaw), shuffle=False, servers=servers)
    assert 'raise OddExample(index, "odd")' in "".join(traceback.format_exception(caught.value))
    if flaw > 1:
        result = json.loads((tmp_path / "out/result.json").read_text())
        assert "of step 3: OddExample" in result["error"]
        assert result["recoveries"] == []
    assert fit(data=Flawed(None), shuffle=False).steps == 10


def test_an_exception_that_builds_its_own_message_keeps_its_class(fit):
    with pytest.raises(UnicodeDecodeError, match="can't decode byte 0xff"):
        fit(step=lambda model, batch: b"\xff".decode())


def test_an_exception_in_the_last_evaluation_is_raised_after_the_export(fit, tmp_path):
    with pytest.raises(OddExample):
        fit(eval_data=Flawed(35))
    exported = export_of(tmp_path / "out")
    assert set(fit(eval_data=Flawed(None)).eval) == {"loss", "accuracy"}
    assert export_of(tmp_path / "out") == exported


def test_code_that_hangs_is_named(fit):
    def stuck_step(model, batch):
        lock = threading.Lock()
        with lock, lock:
            return classify(model, batch)

    with pytest.raises(holdfast.Error, match=r"not returned in 5 s .* in stuck_step \("):
        fit(step=stuck_step, settings={"cluster.wait_seconds": 5})


def test_a_loss_that_is_not_finite_ends_the_job(fit):
    data = points()
    data.tensors[0][35] = torch.nan
    with pytest.raises(holdfast.Error, match=r"of step 3: the loss is not finite"):
        fit(data=data, shuffle=False)


def test_a_notebook_shows_a_bar(tmp_path):
    import nbclient
    import nbformat

    code = f"""
import sys; sys.path.insert(0, {os.path.dirname(__file__)!r})
import holdfast, nets, torch
torch.ones(500, 500).exp().sum()  # OpenMP now has threads, which a fork would lack.
job = nets.job("cnn") | {{"steps": 100, "settings": {{"train.threads": 2}}}}
holdfast.fit(**job, model_dir={str(tmp_path)!r}).steps
"""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    nbclient.NotebookClient(notebook, timeout=120).execute()
    *streams, value = notebook.cells[0].outputs
    assert value.data["text/plain"] == "100"
    shown = "".join(stream.text for stream in streams)
    assert "finished: 100 steps" in shown
    assert "% step " in shown
    assert "\x1b[K" not in shown
