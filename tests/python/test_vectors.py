"""One layer of a model in Python, and `holdfast vectors` on typed files."""

from __future__ import annotations

import http.client
import json
import subprocess
from pathlib import Path

import holdfast
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shop
from holdfast import _native
from safetensors.numpy import load_file

FILMS = [7, 2**62 + 1, -5]
RATINGS = pd.DataFrame({"user": [*"abcd"] * 3, "film": FILMS * 4, "y": range(12), "n": range(12)})


@pytest.fixture(scope="module")
def towers(tmp_path_factory: pytest.TempPathFactory) -> Path:
    job = {
        "features": {
            "user": {"type": "id"},
            "film": {"type": "id"},
            "y": {"type": "number", "normalize": "standard"},
            "n": {"type": "passthrough"},
        },
        "model": {
            "layers": [
                {"type": "embedding", "name": "users", "input": "user", "dim": 2},
                {"type": "embedding", "name": "films", "input": "film", "dim": 3},
                {"type": "dense", "name": "tower", "units": 2},
                {"type": "dot_interaction", "input": ["users", "tower"]},
            ],
            "loss": {"type": "mean_squared_error", "target": "y"},
            "outputs": ["films", "tower"],
        },
    }
    folder = tmp_path_factory.mktemp("towers")
    holdfast.train(job, folder, RATINGS)
    return folder


@pytest.mark.filterwarnings("error")
def test_a_layer_is_predicted_from_its_own_columns(towers: Path) -> None:
    whole = holdfast.load(towers).predict(RATINGS)
    tower = holdfast.load(towers, layers="tower")
    assert tower.inputs == ["film"]
    pd.testing.assert_frame_equal(tower.predict(RATINGS[["film"]]), whole[["tower_0", "tower_1"]])
    assert sorted(holdfast.load(towers, layers=["tower", "users"]).inputs) == ["film", "user"]
    with pytest.raises(holdfast.InputError, match='the nearest is "tower"'):
        holdfast.load(towers, layers="towel")


def test_parquet_gives_parquet_with_exact_values(towers: Path, tmp_path: Path) -> None:
    pq.write_table(pa.table({"film": [*FILMS, 8, None], "n": range(5)}), tmp_path / "films")
    flags = ["--data", tmp_path / "films", "--layer", "films", "--keep", "n", "--format", "parquet"]
    words = [str(word) for word in (_native.COMMAND, "vectors", towers, *flags)]
    printed = subprocess.run(words, capture_output=True, timeout=60, check=True).stdout
    found = pq.read_table(pa.BufferReader(printed)).to_pydict()
    assert found.pop("film") == [*map(str, FILMS), "8", None]
    assert found.pop("n") == list(range(5))
    *known, unknown, absent = zip(*found.values(), strict=True)
    assert unknown == absent == (None, None, None)
    wanted = holdfast.load(towers).predict(RATINGS[:3]).filter(like="films_")
    assert np.array_equal(known, wanted)
    rows = load_file(towers / "export/model.safetensors")["films.rows"]
    assert sorted(map(list, known)) == sorted(rows.tolist())


def test_a_bare_array_holds_values(towers: Path, tmp_path: Path) -> None:
    np.save(tmp_path / "films.npy", np.array([8.0, 7.0]))
    wanted = holdfast.load(towers, layers="films").predict(pd.DataFrame({"film": [7]})).iloc[0]
    for source in (tmp_path / "films.npy", f"film={tmp_path / 'films.npy'}"):
        printed = shop.command("vectors", towers, "--data", source, "--feature", "film").stdout
        unknown, known = map(json.loads, printed.splitlines())
        assert (unknown, known["film"]) == ({"film": "8", "vector": None}, "7")
        assert np.array_equal(np.array(known["vector"], np.float32), wanted)


def test_a_server_answers_with_one_layer(towers: Path) -> None:
    wanted = holdfast.load(towers).predict(RATINGS[:1]).filter(like="tower_")
    words = [str(_native.COMMAND), "serve", str(towers), "--port", "0", "--layer", "tower"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            line = next(line for line in server.stdout if line.startswith("listening at"))
            client = http.client.HTTPConnection("127.0.0.1", int(line.rpartition(":")[2]), 60)
            body = json.dumps({"instances": [{"film": 7}]})
            client.request("POST", "/invocations", body, {"Content-Type": "application/json"})
            [answer] = json.load(client.getresponse())["predictions"]
            client.close()
        finally:
            server.terminate()
    assert list(answer) == ["tower"]
    np.testing.assert_allclose([answer["tower"]], wanted, atol=1e-6)
