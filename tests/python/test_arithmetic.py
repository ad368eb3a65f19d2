"""`fit` against a plain PyTorch loop from the same weights."""

import copy
from functools import partial

import holdfast
import pytest
import torch
import torch.nn.functional as F
from nets import (
    Lstm,
    SignMomentum,
    Transformer,
    classify,
    mlp,
    muon_and_adamw,
    pad,
    points,
    predict_tokens,
    sentences,
)
from safetensors.torch import load_file
from torch import nn, optim
from torch.optim import lr_scheduler as schedulers
from torch.utils.data import DataLoader

STEPS = 40
BATCH = 16


def plain_loop(model, step, data, optimizer, scheduler, clip_norm, collate_fn):
    batches = list(DataLoader(data, BATCH, collate_fn=collate_fn))
    steppers = [
        each
        for given in (optimizer, scheduler or [])
        for each in (given if isinstance(given, list) else [given])
    ]
    for number in range(STEPS):
        model.zero_grad()
        step(model, batches[number % len(batches)])["loss"].backward()
        if clip_norm:
            assert nn.utils.clip_grad_norm_(model.parameters(), clip_norm) > clip_norm
        for each in steppers:
            each.step()


@pytest.fixture
def compare(tmp_path):
    def run(
        model,
        make_optimizer=lambda model: optim.SGD(model.parameters(), 0.1, momentum=0.9),
        make_scheduler=lambda optimizer: None,
        *,
        step=classify,
        plain_step=None,
        data=None,
        clip_norm=None,
        collate_fn=None,
        slices=3,
        **options,
    ):
        # The last batch of an epoch is short.
        data = data or points(70)
        start, peer = copy.deepcopy(model.state_dict()), copy.deepcopy(model)
        optimizer = make_optimizer(peer)
        scheduler = make_scheduler(optimizer)
        plain_loop(peer, plain_step or step, data, optimizer, scheduler, clip_norm, collate_fn)

        optimizer = make_optimizer(model)
        holdfast.fit(
            model,
            step,
            data,
            optimizer=optimizer,
            scheduler=make_scheduler(optimizer),
            clip_norm=clip_norm,
            collate_fn=collate_fn,
            batch_size=BATCH,
            slices=slices,
            steps=STEPS,
            shuffle=False,
            model_dir=tmp_path,
            **options,
        )
        expected = dict(peer.state_dict())
        torch.testing.assert_close(dict(model.state_dict()), expected, rtol=0, atol=1e-5)
        exported = load_file(tmp_path / "export/model.safetensors")
        torch.testing.assert_close(exported, dict(model.state_dict()), rtol=0, atol=0)
        moved = [(expected[name].float() - start[name].float()).nan_to_num() for name in start]
        assert max(change.abs().max() for change in moved if change.numel()) > 0.01

    return run


OPTIMIZERS = [
    partial(optim.SGD, lr=0.1),
    partial(optim.SGD, lr=0.1, momentum=0.9, dampening=0.3, weight_decay=0.01),
    partial(optim.SGD, lr=0.002, momentum=0.9, nesterov=True, maximize=True),
    partial(optim.Adam, lr=0.01, weight_decay=0.01, betas=(0.8, 0.9), amsgrad=True),
    partial(optim.Adam, lr=0.01, eps=1e-3, maximize=True, fused=True),
    partial(optim.AdamW, lr=0.01, weight_decay=0.1),
    partial(optim.Adagrad, lr=0.05),
    partial(optim.Adagrad, lr=0.1, lr_decay=0.1, initial_accumulator_value=0.2, weight_decay=0.01),
    partial(optim.RMSprop, lr=0.003),
    partial(optim.RMSprop, lr=0.001, alpha=0.9, momentum=0.8, centered=True, weight_decay=0.01),
]


@pytest.mark.parametrize("make", OPTIMIZERS, ids=lambda make: make.func.__name__)
def test_optimizers(compare, make):
    compare(mlp(), lambda model: make(model.parameters()))


class History(optim.Optimizer):
    """It has no defaults, moves tensors between keys, and counts steps that pass a tensor over."""

    def __init__(self, parameters):
        super().__init__([{"params": parameters, "lr": 0.1}], {})

    @torch.no_grad()
    def step(self):
        (group,) = self.param_groups
        for tensor in group["params"]:
            state = self.state[tensor]
            if not state:
                state.update(a=torch.zeros_like(tensor), b=torch.zeros_like(tensor), steps=0)
            state["steps"] += 1
            if tensor.grad is not None:
                tensor -= group["lr"] * (tensor.grad + state["b"]) * (1 + state["steps"] % 3)
                state["a"], state["b"] = tensor.grad.clone(), state["a"]


ON_WORKERS = [
    partial(optim.Adadelta, lr=1.0),
    partial(optim.Adafactor, lr=0.02, weight_decay=0.1),
    partial(optim.Adamax, lr=0.01),
    partial(optim.ASGD, lr=0.1, t0=5),
    partial(optim.NAdam, lr=0.01, foreach=True),
    partial(optim.RAdam, lr=0.05),
    partial(optim.Rprop, lr=0.001),
    partial(SignMomentum, lr=0.003),
]


@pytest.mark.parametrize("make", ON_WORKERS, ids=lambda make: make.func.__name__)
def test_optimizers_that_run_on_the_workers(compare, make):
    compare(mlp(), lambda model: make(model.parameters()))


def test_muon_beside_adamw(compare):
    """Muon rounds to bf16, which would magnify the rounding of a sum of slices."""

    def make_schedulers(optimizers):
        return [schedulers.OneCycleLR(each, 0.02, total_steps=STEPS) for each in optimizers]

    compare(mlp(), muon_and_adamw, make_schedulers, data=points(64), slices=1)


def test_two_optimizers_on_servers(compare):
    def make(model):
        return [optim.SGD(model[0].parameters(), 0.1), optim.AdamW(model[-1].parameters(), 0.01)]

    compare(mlp(), make, lambda both: schedulers.ExponentialLR(both[1], 0.9), servers=2)


def test_clip_norm_comes_before_an_optimizer_on_the_workers(compare):
    compare(mlp(), lambda model: optim.ASGD(model.parameters(), 1.0), clip_norm=0.02)


def two_groups(model):
    groups = [
        {"params": model[0].parameters(), "weight_decay": 0.2, "amsgrad": True},
        {"params": model[-1].parameters(), "lr": 0.003, "name": "head"},
    ]
    return optim.AdamW(groups, 0.01)


def warm_up_then_cosine(optimizer):
    parts = [schedulers.LinearLR(optimizer, 0.1), schedulers.CosineAnnealingLR(optimizer, 35)]
    return schedulers.SequentialLR(optimizer, parts, [5])


@pytest.mark.parametrize(
    "make_scheduler",
    [
        # It changes Adam's first beta too.
        partial(schedulers.OneCycleLR, max_lr=[0.02, 0.01], total_steps=STEPS),
        partial(schedulers.LambdaLR, lr_lambda=[lambda step: step / 40, lambda step: 0.9**step]),
        warm_up_then_cosine,
    ],
)
def test_groups_and_schedulers(compare, make_scheduler):
    compare(mlp(), two_groups, make_scheduler)


@pytest.mark.parametrize("servers", [0, 1, 2])
def test_clip_norm(compare, servers):
    torch.manual_seed(0)
    wide = nn.Sequential(nn.Linear(6, 900), nn.Tanh(), nn.Linear(900, 2))
    compare(wide, clip_norm=0.05, servers=servers)


class Experts(nn.Module):
    """One expert is used by some slices of some steps, and another never."""

    def __init__(self):
        super().__init__()
        self.common, self.rare, self.never = mlp(), nn.Linear(6, 2), nn.Linear(6, 2)

    def forward(self, inputs):
        is_rare = inputs[:, :1] > 1.6
        logits = self.common(inputs)
        return logits + is_rare * self.rare(inputs) if is_rare.any() else logits


@pytest.mark.parametrize("servers", [0, 2])
@pytest.mark.parametrize("make", [OPTIMIZERS[1], OPTIMIZERS[5], OPTIMIZERS[7]])
def test_a_parameter_without_a_gradient_is_passed_over(compare, make, servers):
    uses = [bool((inputs[:, 0] > 1.6).any()) for inputs, _ in DataLoader(points(70), BATCH)]
    assert set(uses) == {True, False}
    compare(Experts(), lambda model: make(model.parameters()), servers=servers)


@pytest.mark.parametrize("make", [ON_WORKERS[4], ON_WORKERS[7]])
def test_it_is_passed_over_on_the_workers_too(compare, make):
    compare(Experts(), lambda model: make(model.parameters()))


def test_an_optimizer_may_keep_any_account_of_its_tensors(compare):
    make_scheduler = partial(schedulers.ExponentialLR, gamma=0.9)
    compare(Experts(), lambda model: History(model.parameters()), make_scheduler)


def test_frozen_tensors_of_any_type(compare):
    model = mlp(nn.Linear(9, 9), nn.Linear(9, 9))
    model[0].requires_grad_(False)
    model.register_buffer("ids", torch.tensor([2**62 + 1, -3]))
    model.register_buffer("flags", torch.tensor([True, False, True]))
    model.register_buffer("scale", torch.tensor(0.1, dtype=torch.float64))
    model.register_buffer("halves", torch.ones(3, dtype=torch.bfloat16))
    model.register_buffer("nothing", torch.empty(0))
    compare(model, lambda own: optim.AdamW([*own[:2].parameters(), *own[-1].parameters()], 0.01))


@pytest.mark.parametrize("make_model", [Lstm, partial(Transformer, dropout=0)])
def test_tied_weights_and_losses_over_tokens(compare, make_model):
    torch.manual_seed(0)
    compare(
        make_model(),
        lambda model: optim.SGD(model.parameters(), 0.1),
        step=predict_tokens,
        data=sentences(70, 1),
        collate_fn=pad,
    )


def test_sparse_gradients(compare):
    torch.manual_seed(0)
    model = Lstm()
    model.embedding.sparse = True
    compare(model, step=predict_tokens, data=sentences(70, 1), collate_fn=pad)


def test_batch_norm_in_one_slice(compare):
    compare(mlp(nn.BatchNorm1d(9)), slices=1)


class RunningMean(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.zeros(9))
        self.register_buffer("calls", torch.tensor(0))

    def forward(self, inputs):
        centred = inputs - self.mean
        self.mean = 0.9 * self.mean + 0.1 * inputs.detach().mean(0)
        self.calls += 1
        return centred


def test_buffers_change_once_a_step_in_any_number_of_slices(compare):
    torch.manual_seed(0)
    compare(mlp(RunningMean(), nn.utils.parametrizations.spectral_norm(nn.Linear(9, 9))))


def test_channels_last(compare):
    torch.manual_seed(0)
    layers = [nn.Unflatten(1, (2, 1, 3)), nn.Conv2d(2, 2, (1, 3)), nn.Flatten()]
    compare(nn.Sequential(*layers).to(memory_format=torch.channels_last))


def test_bf16_autocast(compare):
    def in_autocast(model, batch):
        with torch.autocast("cpu", torch.bfloat16):
            return classify(model, batch)

    # Slices would round their own gradients to bf16, and so differ from a whole batch.
    settings = {"train.precision": "bf16"}
    compare(mlp(), plain_step=in_autocast, data=points(64), slices=1, settings=settings)


def test_compile(compare):
    def step(model, batch):
        return {"loss": compiled(model, *batch)}

    compiled = torch.compile(lambda model, x, labels: F.cross_entropy(model(x), labels))
    compare(mlp(), step=step, plain_step=classify, data=points(64), slices=2)
