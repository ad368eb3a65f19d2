"""`holdfast.Embedding`: its rows in and after `fit`, and what it refuses."""

import copy
import io
import json
import os
import pickle
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import holdfast
import numpy as np
import pandas as pd
import pytest
import shop
import torch
import torch._dynamo  # Otherwise the fork of each fit imports it, which takes seconds.
from holdfast._torch.batch_ids import locate
from nets import export_of
from safetensors.torch import load_file
from torch import nn
from torch.utils.data import TensorDataset

COUNTING = {"type": "sgd", "learning_rate": 1}


def towers(dim=4, **options):
    return nn.ModuleDict(
        {"users": holdfast.Embedding(dim, **options), "films": holdfast.Embedding(dim, **options)}
    )


def pairs(count=96, seed=0):
    ids = torch.randint(40, (count, 2), generator=torch.Generator().manual_seed(seed))
    return TensorDataset(ids, torch.arange(count))


def match(model, batch):
    """With in-batch negatives, and others that are drawn."""
    ids, _ = batch
    users, films = model.users(ids[:, 0]), model.films(ids[:, 1])
    films = torch.cat([films, model.films(torch.randint(-50, 50, (5,)))])
    return nn.functional.cross_entropy(users @ films.T, torch.arange(len(ids)))


def fit(model, folder, step=match, data=None, **options):
    options = {"batch_size": 8, "slices": 2, "steps": 12, "workers": 2} | options
    return holdfast.fit(model, step, pairs() if data is None else data, model_dir=folder, **options)


def count(model, batch):
    """At a rate of 1, with batches of one, an update adds each id's occurrences to its row."""
    return -model(batch).sum()


def tally(table, folder, batches, step=count):
    fit(
        table,
        folder,
        step,
        torch.tensor(batches),
        batch_size=1,
        slices=1,
        steps=len(batches),
        shuffle=False,
    )
    return {
        i: v
        for ids, rows in table.rows()
        for i, v in zip(ids.tolist(), rows[:, 0].tolist(), strict=True)
    }


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("towers"), towers(min_count=2, expire_after_steps=9)
    settings = {"eval.every_steps": 4}
    result = fit(model, folder, workers=1, eval_data=pairs(30, 1), settings=settings)
    return model, folder, result


@pytest.mark.parametrize(
    "cluster",
    [
        {"servers": 3},
        {"servers": 2, "settings": {"cluster.ps_copies": 2, "cluster.transport": "tcp"}},
        {"settings": {"train.strategy": "allreduce"}},
    ],
)
def test_any_cluster_gives_equal_bytes_and_so_does_resuming(tmp_path, trained, cluster):
    fit(towers(min_count=2, expire_after_steps=9), tmp_path, steps=5)
    model = towers(min_count=2, expire_after_steps=9)
    result = fit(model, tmp_path, eval_data=pairs(30, 1), **cluster)
    assert (export_of(tmp_path), result.eval) == (export_of(trained[1]), trained[2].eval)


def test_admission_and_expiry(tmp_path):
    table = holdfast.Embedding(1, COUNTING, min_count=3, expire_after_steps=3, init_range=0)
    # 1 is admitted in step 2, and forgotten. 2 is admitted in step 3, and 4 in step 5.
    batches = [[1, 1, 2], [1, 2, 3], [2, 2, 3], [2, 4, 4], [2, 4, 5]]
    assert tally(table, tmp_path, batches) == {2: 4, 4: 1}


def test_only_calls_with_a_gradient_count(tmp_path):
    def step(model, batch):
        with torch.no_grad():
            model(batch + 10)
        model(batch + 20)
        return count(model, batch) + model(batch + 30).detach().sum() + count(model, batch[:, :1])

    table = holdfast.Embedding(1, COUNTING, min_count=2, init_range=0)
    assert tally(table, tmp_path, [[1, 2]], step) == {1: 2}


def test_async_counts_each_example_once(tmp_path):
    table = holdfast.Embedding(1, COUNTING, init_range=0)
    data = torch.arange(60) % 20
    fit(
        table,
        tmp_path,
        lambda model, batch: count(model, batch) / len(batch),
        data,
        batch_size=2,
        steps=None,
        epochs=2,
        servers=2,
        settings={"train.mode": "async"},
    )
    assert table.lookup(range(21))[:, 0].tolist() == [3] * 20 + [0]


def test_a_module_under_two_names_is_one_table(tmp_path):
    def build():
        return nn.ModuleDict(dict.fromkeys(["users", "films"], holdfast.Embedding(4)))

    model = build()
    fit(model, tmp_path)
    exported = load_file(tmp_path / "export/model.safetensors")
    assert set(exported) == set(model.state_dict()) == {"users.ids", "users.rows"}
    assert exported["users.ids"].min() < 0
    other = build()
    other.load_state_dict(exported)
    assert torch.equal(other.films(exported["users.ids"]), exported["users.rows"])


def test_the_export_has_the_models_own_ids_in_the_documented_order(trained):
    model, folder, _ = trained
    exported = load_file(folder / "export/model.safetensors")
    torch.testing.assert_close(dict(model.state_dict()), exported, rtol=0, atol=0)
    ids = exported["films.ids"]
    assert ids.dtype == torch.int64 and len(ids) > 10 and ids.abs().max() <= 50

    x = ids.numpy().view(np.uint64)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    assert sorted(x ^ (x >> np.uint64(31))) == list(x ^ (x >> np.uint64(31)))

    assert torch.equal(model.films(ids.view(1, -1, 1))[0, :, 0], exported["films.rows"])
    assert torch.equal(model.films.lookup(ids[3].item()), exported["films.rows"][3])
    assert not model.films.lookup([1000, -(2**63)]).any()
    batches = list(model.films.rows(batch_size=7))
    assert max(len(part) for part, _ in batches) == 7
    assert torch.equal(torch.cat([part for part, _ in batches]), ids)
    assert torch.equal(torch.cat([rows for _, rows in batches]), exported["films.rows"])


def through_a_file(model):
    file, other = io.BytesIO(), towers()
    torch.save(model.state_dict(), file)
    other.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    return other


@pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m)), through_a_file]
)
def test_copies_have_the_rows(trained, clone):
    ids = torch.arange(-50, 50)
    assert trained[0].films(ids).any()
    assert torch.equal(clone(trained[0]).double().films(ids), trained[0].films(ids).double())


def test_load_into_reads_exports_and_checkpoints(tmp_path):
    def build():
        model = towers().eval()
        model["norm"], model["frozen"] = (
            nn.BatchNorm1d(4),
            nn.Linear(3, 1).half().requires_grad_(False),
        )
        model["tied"] = model["norm"]
        return model

    def step(model, batch):
        return match(model, batch) + model.norm(model.users(batch[0][:, 0]))[0, 0]

    model = build()
    fit(model, tmp_path, step, optimizer=torch.optim.Adam(model.parameters()))
    for place in [(tmp_path,), (tmp_path / "export",), (tmp_path, "latest"), (tmp_path, "step-12")]:
        other = holdfast.load_into(build(), *place)
        torch.testing.assert_close(other.state_dict(), model.state_dict(), rtol=0, atol=0)
        ids = torch.arange(-60, 60)
        assert torch.equal(
            holdfast.Embedding.load(place[0], "films", *place[1:])(ids), model.films(ids)
        )
    for call, message in [
        (lambda: holdfast.load_into(build(), tmp_path, "step-5"), "weights can be latest, step-"),
        (lambda: holdfast.load_into(build(), tmp_path, "best"), "best/model.json is missing"),
        (lambda: holdfast.load_into(towers(5), tmp_path), "4 wide there, and 5 here"),
        (lambda: holdfast.load_into(nn.Linear(1, 1), tmp_path), "Unexpected key.*users.rows"),
        (
            lambda: holdfast.Embedding.load(tmp_path, "songs"),
            "no table called songs; it has users, films",
        ),
    ]:
        with pytest.raises(holdfast.InputError, match=message):
            call()


READER = """
import re, sys, holdfast, torch
def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
holdfast.Embedding(1)([1]).sum()
before = peak()
for weights in ("final", "latest"):
    table = holdfast.Embedding.load(sys.argv[1], "embedding", weights)
    assert table([7, 99_999, 100_000])[:, 5].tolist() == [7, 99_999, 0]
    total = 0
    for ids, rows in table.rows():
        assert torch.equal(rows[:, -1], ids.float())
        total += ids.sum().item()
    assert total == sum(range(100_000))
print(peak() - before)
"""


def test_a_large_table_is_evaluated_and_read_from_its_files(tmp_path):
    ids, table = torch.arange(100_000), holdfast.Embedding(400, COUNTING)
    rows = ids.float()[:, None].expand(-1, 400)
    table.load_state_dict({"embedding.ids": ids, "embedding.rows": rows})

    def step(model, batch):
        return {"loss": 0 * model(batch).sum(), "value": model(batch).mean()}

    result = fit(table, tmp_path, step, ids[:16], eval_data=ids[::1000], steps=1, servers=2)
    assert result.eval["value"] == pytest.approx(49_500)
    done = subprocess.run([sys.executable, "-c", READER, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) < rows.numel() * 4 / 2


def test_a_new_job_starts_from_the_rows_and_a_frozen_table_keeps_them(tmp_path, trained):
    model = copy.deepcopy(trained[0])
    model.users.requires_grad_(False)
    model.films.expire_after_steps = None
    fit(model, tmp_path, data=TensorDataset(torch.full((8, 2), 77), torch.arange(8)))
    before, after = trained[0].state_dict(), model.state_dict()
    assert torch.equal(after["users.rows"], before["users.rows"])
    assert set(after["films.ids"].tolist()) > {77, *before["films.ids"].tolist()}


def test_compiled(tmp_path):
    plain, compiled = towers(), towers()
    fit(plain, tmp_path / "plain")
    fit(compiled, tmp_path / "compiled", torch.compile(match, backend="aot_eager"))
    torch.testing.assert_close(compiled.state_dict(), plain.state_dict())


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def is_first(path):
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def noting_refusals(model, batch, note):
    """Swallows what a lookup raises, as careless code might."""
    try:
        return match(model, batch)
    except BaseException as error:
        note.write_text(type(error).__name__)
        return model.users(batch[0][:, 0]).sum()


def test_a_server_dies_between_two_calls(tmp_path):
    folder, note = tmp_path / "out", tmp_path / "note"

    def servers():
        status = folder / "control/status.json"
        replicas = json.loads(status.read_text())["replicas"] if status.exists() else []
        return [each["pid"] for each in replicas if each["role"] == "ps" and each["pid"] > 0]

    def step(model, batch):
        model.users(batch[0][:, 0])
        if 40 in batch[1] and is_first(tmp_path / "killed"):
            os.kill(wait_for(servers)[0], signal.SIGKILL)
        return noting_refusals(model, batch, note)

    fit(towers(), folder, step, shuffle=False)
    fit(towers(), tmp_path / "calm", shuffle=False)
    assert note.read_text() == "NoRows"
    assert export_of(folder) == export_of(tmp_path / "calm")


def test_a_late_worker_asks_for_rows_of_a_version_that_is_gone(tmp_path):
    note, passed = tmp_path / "note", tmp_path / "passed"

    def step(model, batch):
        model.users(batch[0][:, 0])
        if 40 in batch[1] and is_first(tmp_path / "late"):
            wait_for(passed.exists)
        if 72 in batch[1]:
            passed.touch()
            wait_for(note.exists)
        return noting_refusals(model, batch, note)

    fit(towers(), tmp_path / "out", step, shuffle=False)
    fit(towers(), tmp_path / "calm", shuffle=False)
    assert note.read_text() == "NoRows"
    assert export_of(tmp_path / "out") == export_of(tmp_path / "calm")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dim": 0}, "dim"),
        ({"min_count": 0}, "min_count"),
        ({"expire_after_steps": 1.5}, "expire_after_steps"),
        ({"init_range": -1}, "init_range"),
        ({"padding_idx": 2**63}, "padding_idx must be an int64"),
        ({"optimizer": torch.optim.Adam}, "takes an optimizer such as"),
        ({"optimizer": {"learning_rate": 1}}, "type"),
        ({"optimizer": {"type": "adagrad", "lr": 1}}, "optimizer.lr"),
        ({"optimizer": {"type": "adagrad", "momentum": 0.9}}, "momentum"),
        ({"mode": "median"}, "mode must be"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(holdfast.InputError, match=message):
        holdfast.EmbeddingBag(**{"dim": 4} | arguments)


def test_bad_ids_and_rows():
    table = holdfast.Embedding(2)
    assert table(torch.tensor([[1]], dtype=torch.int32)).tolist() == [[[0, 0]]]
    for ids, message in [
        (torch.ones(2), "not torch.float32"),
        (["a"], "hash_ids"),
        ([2**63], "int64"),
    ]:
        with pytest.raises(holdfast.InputError, match=message):
            table(ids)
    for ids, rows, message in [
        ([5, 5], torch.ones(2, 2), "the id 5 has two rows"),
        ([5], torch.ones(1, 2) / 0, "not finite"),
        ([5], torch.ones(2, 2), "ids of the shape"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            table.load_state_dict({"embedding.ids": torch.tensor(ids), "embedding.rows": rows})
    with pytest.raises(RuntimeError, match=r"Missing key.*users\.ids"):
        towers().load_state_dict({})


def test_what_fit_refuses(tmp_path):
    def refuses(message, model=None, step=match, **options):
        with pytest.raises(holdfast.InputError, match=message):
            fit(model or towers(), tmp_path, step, **options)

    refuses("servers=0 leaves no server for the table users", servers=0)
    model = towers()
    refuses("leave it out", model, optimizer=torch.optim.Adam(model.parameters()))
    model["top"] = nn.Linear(1, 1)
    refuses("needs an optimizer for top.weight", model)
    refuses("no parameter and no holdfast.Embedding", towers().requires_grad_(False))
    ended = {"type": "sgd", "learning_rate": {"type": "cosine", "decay_steps": 3}}
    refuses("the table users: optimizer.learning_rate falls to 0", towers(optimizer=ended))

    stray = holdfast.Embedding(4)
    refuses("not among the model's modules", step=lambda m, b: match(m, b) + stray(b[1]).sum())
    refuses(
        "on its own thread", step=lambda m, b: ThreadPoolExecutor().submit(match, m, b).result()
    )
    refuses("only the rows that step looks up", step=lambda m, b: m.films.rows())
    own = torch.Generator()
    # The loss is the same, and only the ids with a gradient differ.
    refuses(
        "step does not repeat",
        towers(init_range=0),
        lambda m, b: m.films(torch.randint(99, (4,), generator=own)).sum(),
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dim": 5}, "dim of the table users was 4 and is now 5"),
        ({"min_count": 3}, "min_count of the table users was 2 and is now 3"),
        ({"optimizer": {"type": "adam"}}, "optimizer.type of the table users was adagrad"),
        ({"optimizer": {"type": "adagrad"}}, "learning_rate of the table users was 0.1"),
    ],
)
def test_resuming_refuses_a_changed_table(trained, change, message):
    with pytest.raises(holdfast.InputError, match=message):
        fit(towers(**{"min_count": 2, "expire_after_steps": 9} | change), trained[1], steps=20)


def test_hash_ids_agrees_with_records(tmp_path):
    texts = ["7", "7.0", " a ", "é", "e\u0301", "True", "007", "1e+05", "2.5", "", "['b']"]
    file = shop.write_csv({"v": texts, "n": range(len(texts))}, tmp_path / "v.csv")
    features = {"v": {"type": "id"}, "w": {"type": "id", "from": "v", "space": "other"}}
    (batch,) = holdfast.Records(file, features).batches(100)
    assert torch.equal(holdfast.hash_ids(texts, "v"), batch["v"])
    assert torch.equal(holdfast.hash_ids(pd.Series(texts), "other"), batch["w"])
    values = [7, 7.0, b"a", "é", np.str_("é"), True, "007", 1e5, np.float32(2.5), None, "b"]
    assert torch.equal(holdfast.hash_ids([values], "v"), batch["v"][None])

    seven = batch["v"][0].item()
    assert (
        holdfast.hash_ids(7, "v").item()
        == seven
        != holdfast.hash_ids("7.0", "v", exact_spelling=True)
    )
    assert holdfast.hash_ids(torch.tensor([[7]]), "v").tolist() == [[seven]]
    for column in (np.array([7, np.nan]), pd.Series([7, None], dtype="Int64")):
        assert holdfast.hash_ids(column, "v").tolist() == [seven, 0]
    large = holdfast.hash_ids([str(2**63 + 1), "0.5"], "v")
    assert torch.equal(holdfast.hash_ids([2**63 + 1, 0.5], "v"), large)
    for value, message in [
        ("[1, 2]", "is a list"),
        (1e30, "below 2\\^53"),
        ([[1], [1, 2]], "equally long"),
    ]:
        with pytest.raises(holdfast.InputError, match=message):
            holdfast.hash_ids(value, "v")


def test_records_lists_are_pooled_without_their_padding(tmp_path):
    file = shop.write_csv({"tags": ["a|b", "a", "c|a|b", "b"]}, tmp_path / "tags.csv")
    records = holdfast.Records(file, {"tags": {"type": "id", "separator": "|"}})
    options = {"step": lambda bag, batch: -bag(batch["tags"]).mean(), "data": records}
    with pytest.raises(holdfast.InputError, match="padding_idx=0"):
        fit(holdfast.EmbeddingBag(1), tmp_path / "out", **options)
    bag = holdfast.EmbeddingBag(1, COUNTING, padding_idx=0, init_range=0)
    fit(bag, tmp_path / "out", batch_size=4, slices=1, steps=1, **options)
    assert len(bag.state_dict()["embedding.ids"]) == 3
    shares = bag.lookup(holdfast.hash_ids(["a", "b", "c"], "tags"))[:, 0] * 4
    assert shares.tolist() == pytest.approx([11 / 6, 11 / 6, 1 / 3])


def test_ids_are_found_again_in_a_later_batch():
    def batch_of(size, width=6):
        return {"x": [torch.ones(size), torch.randint(99, (size + 1, width))[1:]]}

    first, later = batch_of(4), batch_of(3)
    for view in (
        lambda t: t,
        lambda t: t[:, 5],
        lambda t: t[:, 1::2],
        lambda t: t.view(-1, 2, 3)[:, 1],
    ):
        place = locate(view(first["x"][1]), first)
        assert torch.equal(place.of(later), view(later["x"][1]))
        assert place.of({"x": []}) is None
    assert place.of(batch_of(4, 2)) is None
    for ids in (first["x"][1] + 1, first["x"][1][1:], first["x"][1].T[0:2]):
        assert locate(ids, first) is None
