"""`holdfast.Embedding` against `nn.Embedding` in a plain loop, from the same rows."""

import copy
from functools import partial

import holdfast
import pytest
import torch
import torch.nn.functional as F
from torch import nn, optim
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

STEPS, BATCH, DIM = 25, 16, 5
# Row r of PyTorch's table is the id IDS[r]. 0 and the fifth become the first and the last RowId.
IDS = torch.tensor([0, -1, 2**63 - 1, -(2**63), -3487469807577879104, *range(1, 36)])
ADAGRAD = {"type": "adagrad", "learning_rate": 0.1}, partial(optim.Adagrad, lr=0.1)
SGD = {"type": "sgd", "learning_rate": 0.5}, partial(optim.SGD, lr=0.5)


class Net(nn.Module):
    def __init__(self, table):
        super().__init__()
        torch.manual_seed(0)
        self.table, self.top = table, nn.Linear(DIM, 1)

    def ids(self, rows):
        return IDS[rows] if isinstance(self.table, holdfast.Embedding) else rows

    def vectors(self, rows):
        return self.table(self.ids(rows))


def examples(count=70):
    draw = torch.Generator().manual_seed(1)
    rows = torch.randint(len(IDS), (count, 4), generator=draw)
    return TensorDataset(
        rows, torch.randn(count, 4, generator=draw), torch.randn(count, generator=draw)
    )


def regress(features):
    def step(model, batch):
        rows, weights, targets = batch
        return F.mse_loss(model.top(features(model, rows, weights).tanh())[:, 0], targets)

    return step


def summed(model, rows, weights):
    return (model.vectors(rows) * weights[..., None]).sum(1)


@pytest.fixture
def compare(tmp_path):
    def run(
        features=summed, rule=SGD, bag=None, padding=None, sparse=False, clip_norm=None, **options
    ):
        keys, make_optimizer = rule
        step, data = regress(features), examples()
        start = torch.randn(len(IDS), DIM, generator=torch.Generator().manual_seed(2))
        kept = torch.arange(len(IDS)) != (-1 if padding is None else padding)
        start[~kept] = 0
        ours, theirs = (
            (holdfast.Embedding, nn.Embedding)
            if bag is None
            else (holdfast.EmbeddingBag, nn.EmbeddingBag)
        )
        peer = Net(
            theirs.from_pretrained(
                start.clone(), False, padding_idx=padding, sparse=sparse, **bag or {}
            )
        )
        own_padding = None if padding is None else IDS[padding].item()
        model = Net(ours(DIM, keys, padding_idx=own_padding, **bag or {}))
        model.table.load_state_dict({"embedding.ids": IDS[kept], "embedding.rows": start[kept]})

        optimizers = [
            make_optimizer(peer.table.parameters()),
            optim.SGD(peer.top.parameters(), 0.1),
        ]
        batches = list(DataLoader(data, BATCH))
        for number in range(STEPS):
            peer.zero_grad()
            step(peer, batches[number % len(batches)]).backward()
            if clip_norm:
                assert nn.utils.clip_grad_norm_(peer.parameters(), clip_norm) > clip_norm
            for optimizer in optimizers:
                optimizer.step()

        result = holdfast.fit(
            model,
            step,
            data,
            optimizer=optim.SGD(model.parameters(), 0.1),
            eval_data=copy.copy(data),
            clip_norm=clip_norm,
            batch_size=BATCH,
            steps=STEPS,
            shuffle=False,
            model_dir=tmp_path,
            **{"slices": 3, "workers": 2, "servers": 2} | options,
        )
        close = partial(torch.testing.assert_close, atol=1e-5, rtol=0)
        assert (peer.table.weight - start).abs().max() > 1e-3
        close(model.table.lookup(IDS), peer.table.weight)
        close(model.top.state_dict(), peer.top.state_dict())
        assert result.eval["loss"] == pytest.approx(step(peer, data.tensors).item(), abs=1e-5)
        assert sorted(model.state_dict()["table.ids"].tolist()) == sorted(IDS[kept].tolist())

    return run


@pytest.mark.filterwarnings("ignore:Sparse invariant")
@pytest.mark.parametrize(
    "rule",
    [
        SGD,
        ADAGRAD,
        ({"type": "adagrad"}, optim.Adagrad),
        (
            {"type": "adagrad", "epsilon": 0.01, "initial_accumulator_value": 0.001},
            partial(optim.Adagrad, eps=0.01, initial_accumulator_value=0.001),
        ),
        ({"type": "adam"}, optim.SparseAdam),
    ],
)
def test_rules_of_sparse_gradients(compare, rule):
    compare(rule=rule, sparse=True)


def with_every_row(model, rows, weights):
    return summed(model, rows, weights) + model.vectors(torch.arange(len(IDS))).mean(0)


@pytest.mark.parametrize(
    "rule",
    [
        (
            {
                "type": "sgd",
                "learning_rate": 0.1,
                "momentum": 0.9,
                "nesterov": True,
                "weight_decay": 0.1,
            },
            partial(optim.SGD, lr=0.1, momentum=0.9, nesterov=True, weight_decay=0.1),
        ),
        ({"type": "sgd", "momentum": 0.9}, partial(optim.SGD, momentum=0.9)),
        ({"type": "adagrad", "weight_decay": 0.1}, partial(optim.Adagrad, weight_decay=0.1)),
        (
            {"type": "adam", "weight_decay": 0.1, "epsilon": 1e-12},
            partial(optim.Adam, weight_decay=0.1, eps=1e-12),
        ),
        ({"type": "adamw", "epsilon": 1e-12}, partial(optim.AdamW, eps=1e-12)),
        ({"type": "rmsprop"}, optim.RMSprop),
        (
            {"type": "rmsprop", "learning_rate": 0.001, "momentum": 0.5},
            partial(optim.RMSprop, lr=0.001, momentum=0.5),
        ),
    ],
)
def test_rules_of_dense_gradients_when_every_row_is_used(compare, rule):
    compare(with_every_row, rule)


def several_calls(model, rows, weights):
    first = model.vectors(rows[:, 0])
    first *= weights[:, :1]
    with torch.no_grad():
        nearest = (first @ model.vectors(torch.arange(len(IDS))).T).argmin(1)
    model.vectors(rows[:, 3])
    assert model.vectors(rows[:0]).shape == (0, 4, DIM)
    return first + model.vectors(nearest) * model.vectors(rows[:, :3]).mean(1)


def test_several_calls_with_ids_that_the_model_computes(compare):
    # Adam would move a row that it was given a gradient of zeros for.
    compare(
        several_calls,
        ({"type": "adam", "learning_rate": 0.01}, partial(optim.SparseAdam, lr=0.01)),
        sparse=True,
    )


@pytest.mark.parametrize("settings", [{}, {"train.strategy": "allreduce"}])
def test_clipping_covers_the_tables(compare, settings):
    compare(clip_norm=0.05, settings=settings)


def test_async_with_one_lane_is_a_plain_loop(compare):
    compare(slices=1, workers=1, settings={"train.mode": "async"})


def test_padding_has_no_row(compare):
    compare(padding=1)


def test_activation_checkpoints(compare):
    compare(partial(checkpoint, summed, use_reentrant=False), ADAGRAD)


def ragged(model, rows, weights, is_weighted=False):
    """Bags of 0 to 4 ids."""
    lengths = rows[:, 0] % 5
    kept = torch.arange(4) < lengths[:, None]
    offsets = F.pad(lengths.cumsum(0), (1, 0))
    if not model.table.include_last_offset:
        offsets = offsets[:-1]
    # The weights have a gradient too.
    weights = (weights * model.top.bias)[kept] if is_weighted else None
    return model.table(model.ids(rows[kept]), offsets, weights)


def square(model, rows, weights):
    return model.table(model.ids(rows))


def by_field(model, rows, weights):
    """PyTorch takes two axes at most."""
    shape = (-1, 2, 2) if isinstance(model.table, holdfast.Embedding) else (-1, 2)
    pooled = model.table(model.ids(rows).view(shape), per_sample_weights=weights.view(shape))
    first, second = pooled.view(-1, 2, DIM).unbind(1)
    return first - 2 * second


@pytest.mark.parametrize(
    ("features", "bag", "padding"),
    [
        (ragged, {"mode": "mean"}, None),
        (ragged, {"mode": "max", "include_last_offset": True}, 3),
        (partial(ragged, is_weighted=True), {"mode": "sum"}, None),
        (square, {"mode": "mean"}, 0),
        (by_field, {"mode": "sum"}, 0),
    ],
)
def test_bags(compare, features, bag, padding):
    compare(features, bag=bag, padding=padding)
