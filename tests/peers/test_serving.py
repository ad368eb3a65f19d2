"""`holdfast serve` gives real HTTP clients what `holdfast predict` prints. All is on loopback."""

import base64
import contextlib
import csv
import datetime
import gzip
import io
import json
import os
import shutil
import socket
import subprocess
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import requests
from PIL import Image

PROGRAM = Path(os.environ.get("HOLDFAST_BUILD", Path(__file__).parents[2] / "build")) / "holdfast"
JSON, LINES, CSV = "application/json", "application/jsonlines", "text/csv"
PREDICT = "/v1/models/shop:predict"
SECONDS = 60


def holdfast(folder, *arguments):
    command = [PROGRAM, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=SECONDS)
    assert done.returncode == 0, done.stderr
    return done.stdout


def train(folder, job):
    (folder / "job.toml").write_text(job + "\n[train]\nmax_steps = 4\nbatch_size = 8\n")
    holdfast(folder, "train", "job.toml", "--model-dir", "out")


class Server:
    def __init__(self, folder, process):
        self.folder, self.process = folder, process
        lines = (line for line in process.stdout if line.startswith("listening at"))
        self.url = next(lines).split()[-1]
        assert self.url.startswith("http://127.0.0.1:")
        self.port = int(self.url.rpartition(":")[2])

    def call(self, method, path, body=None, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        with requests.Session() as session:
            session.trust_env = False
            url = self.url + path
            return session.request(method, url, data=body, headers=headers, timeout=SECONDS)

    def post(self, body, kind=JSON, **headers):
        if isinstance(body, list):
            body = json.dumps({"instances": body})
        body = body.encode() if isinstance(body, str) else body
        return self.call("POST", "/invocations", body, Content_Type=kind, **headers)

    def ask(self, body, kind=JSON, **headers):
        response = self.post(body, kind, **headers)
        assert response.status_code == 200, response.text
        return response.json()["predictions"]

    def refuses(self, status, words, body, kind=JSON, **headers):
        response = self.post(body, kind, **headers)
        assert response.status_code == status, response.text
        assert words in response.json()["error"]

    def predict(self, data):
        lines = holdfast(self.folder, "predict", "out", "--data", data).splitlines()
        return [json.loads(line) for line in lines]


@contextlib.contextmanager
def serving(folder, *flags, arguments=("out", "--port", "0"), variables=None):
    with subprocess.Popen(
        [PROGRAM, "serve", *arguments, *flags],
        cwd=folder,
        env=os.environ | (variables or {}),
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield Server(folder, process)
            process.terminate()
            assert process.wait(SECONDS) == 0
        finally:
            process.kill()


def as_csv(rows, header=True, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], **dialect)
    if header:
        writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def without(row, *names):
    return {name: value for name, value in row.items() if name not in names}


def picture(seed, size=(12, 10), kind="PNG"):
    pixels = np.random.default_rng(seed).integers(256, size=(*size, 3), dtype=np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind)
    return file.getvalue()


def b64(file):
    return {"b64": base64.b64encode(file).decode()}


SHOP = """
[data]
train = "shop.csv"
missing = ["?"]
[features]
numbers = { type = "number", from = ["age", "spent"], normalize = "standard" }
visits = { type = "number", transform = "log1p", on_missing = "skip" }
when = { type = "number", from = "Order Date", calendar = ["weekday"] }
who = { type = "id", from = ["city", "user"] }
tags = { type = "id", separator = "|" }
age_group = { type = "id", from = "age", boundaries = [30, 50] }
local = { type = "id", cross = ["city", "age_group"] }
plan = { type = "class", names = ["free", "paid"] }
note = { type = "passthrough" }
bought = { type = "class", names = ["=no", "yes"] }
[model]
layers = [
  { type = "embedding", input = ["who", "tags", "local"], dim = 3 },
  { type = "flatten", name = "flat" },
  { type = "concat", input = ["flat", "numbers", "when", "visits", "plan"] },
  { type = "dense", units = 2 },
]
loss = { type = "softmax_cross_entropy", target = "bought" }
"""
# More than a batch, with skipped rows, and ids that no double holds.
ROWS = [
    {
        "note": ["plain", '=HYPERLINK("x")', "a,b\nc", " @sum", "Köln"][i % 5],
        "age": 18 + i % 60,
        "spent": i * 1.2345678901,
        "visits": None if i % 50 == 7 else i % 9,
        "Order Date": f"2024-03-{1 + i % 28:02}",
        "city": ["Oslo", "Köln", "?"][i % 3],
        "user": 2**63 + i % 7,
        "tags": "|".join("abc"[: 1 + i % 3]),
        "plan": ["free", "paid"][i % 2],
        "bought": ["=no", "yes"][i % 4 // 2],
    }
    for i in range(300)
]
ROW = ROWS[0]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    (folder / "shop.csv").write_text(as_csv(ROWS, quoting=csv.QUOTE_NONNUMERIC))
    train(folder, SHOP)
    with serving(folder, "--name", "shop", "--max-request-mb", "1", "--threads", "3") as server:
        yield server


def test_unknown_ids_are_counted_and_named(tmp_path, capfd):
    (tmp_path / "shop.csv").write_text(as_csv(ROWS, quoting=csv.QUOTE_NONNUMERIC))
    train(tmp_path, SHOP)
    with serving(tmp_path) as server:
        server.ask([ROW | {"city": " Oslo"}])
        for _ in range(2):
            server.ask([ROW | {"city": "OSLO"}] * 20)
        counts = server.call("GET", "/unknown-ids").json()
    assert counts["who.city"] == {"ids": 41, "unknown": 40}
    assert counts["tags"] == {"ids": 41, "unknown": 0}
    assert capfd.readouterr().err.count("features.who.city is mostly unknown") == 1


def test_every_way_to_ask_gives_the_numbers_of_predict(shop):
    expected = shop.predict("shop.csv")
    assert expected[7]["class"] is None
    assert len({str(line["probabilities"]) for line in expected}) > 250
    body = json.dumps({"instances": ROWS}).encode()
    assert shop.ask(body) == expected
    assert shop.call("POST", PREDICT, body).json()["predictions"] == expected
    assert shop.ask("\n".join(map(json.dumps, ROWS)) + "\n\n", LINES) == expected
    assert shop.ask("\r".join(map(json.dumps, ROWS)), LINES) == expected
    assert shop.ask(json.dumps(ROWS)) == expected
    assert shop.ask(gzip.compress(body), Content_Encoding="gzip") == expected
    assert shop.ask(zlib.compress(body), Content_Encoding="deflate") == expected
    assert shop.ask(iter([body[:999], body[999:]])) == expected  # In chunks.
    for delimiter in ",;\t":
        table = as_csv(ROWS, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC)
        assert shop.ask(table, "Text/CSV; label_size=0") == expected
    by_feature = [
        without(row, "age", "spent", "city", "user", "Order Date", "bought")
        | {
            "numbers": [row["age"], row["spent"]],
            "who": [row["city"], row["user"]],
            "when": row["Order Date"],
            "tags": row["tags"].split("|"),
            "visits": float("nan") if row["visits"] is None else row["visits"],
        }
        for row in ROWS
    ]
    assert shop.ask(by_feature) == expected


def test_accept_chooses_the_answer_and_text_stays_text(shop):
    for accept, form in ((LINES, "jsonl"), (CSV, "csv")):
        response = shop.post(ROWS, Accept=accept)
        assert response.headers["Content-Type"].startswith(accept)
        flags = ("--data", "shop.csv", "--format", form)
        assert response.text == holdfast(shop.folder, "predict", "out", *flags)
    rows = list(csv.DictReader(io.StringIO(response.text)))
    notes = ["plain", '\'=HYPERLINK("x")', "a,b\nc", "' @sum", "Köln"]
    assert [row["note"] for row in rows[:5]] == notes
    assert {row["class"] for row in rows} <= {"'=no", "yes", ""}
    assert shop.post([ROW], Accept="text/csv; header=absent").text.startswith('"plain",')
    for note in (7, 0.5, 1234567.89, [1, 2], None):
        assert shop.ask([ROW | {"note": note}])[0]["note"] == note


def test_a_request_is_in_its_charset(shop):
    rows = [ROW | {"note": "Łódź"}]
    expected = shop.ask(rows)
    body = json.dumps({"instances": rows}, ensure_ascii=False)
    for text, kind in ((as_csv(rows), CSV), (body, JSON)):
        assert shop.ask(text.encode("iso-8859-2"), kind + '; Charset="ISO-8859-2"') == expected
        assert shop.ask(text.encode("utf-16"), kind) == expected
        shop.refuses(400, "charset=", text.encode("iso-8859-2"), kind)
    answer = shop.call("POST", PREDICT, body.encode("cp1250"), Content_Type="a/b; charset=cp1250")
    assert answer.json()["predictions"] == expected
    shop.refuses(415, "no known encoding", rows, JSON + "; charset=utf-8//IGNORE")


def test_json_lines_are_read_alike_from_files_and_requests(tmp_path):
    rows = [{"T": i, "t": i / 3, "user": {"City": f"c{i % 3}"}, "y": i % 2} for i in range(20)]
    rows[3]["user"] = None
    rows[5] = {}
    text = "\n".join(map(json.dumps, rows))
    (tmp_path / "spark").mkdir()
    (tmp_path / "spark/part-00000-c000.json").write_text(text)
    (tmp_path / "spark/schema.json").write_text('{"t": "double"}')
    train(
        tmp_path,
        """
        data.train = "spark"
        [features]
        t = { type = "number", on_missing = "mean" }
        city = { type = "id", from = "user.city" }
        seen = { type = "passthrough", from = "t" }
        y = { type = "number" }
        [model]
        layers = [
          { type = "linear", name = "wide", input = "city" },
          { type = "concat", input = ["wide", "t"] },
          { type = "dense", name = "score", units = 1 },
        ]
        loss = { type = "mean_squared_error", target = "y" }
        outputs = ["score"]
        """,
    )
    with serving(tmp_path) as server:
        answers = server.ask(text, LINES)
        assert [answer["seen"] for answer in answers[3:7:3]] == [1, 2]
        assert (len(answers), answers[5]["seen"]) == (20, None)
        assert server.ask([*rows[:5], None, *rows[6:]]) == answers
        assert server.predict("spark") == answers


def test_routes(shop):
    assert shop.call("GET", "/ping", X_Amzn_Unknown="1").status_code == 200
    parameters = shop.call("GET", "/execution-parameters").json()
    assert (parameters["MaxConcurrentTransforms"], parameters["MaxPayloadInMB"]) == (3, 1)
    for path in ("/v1/models/shop", "/v1/models/shop/versions/1"):
        assert shop.call("GET", path).json()["model_version_status"][0]["state"] == "AVAILABLE"
    for path in ("/", "/v1/models/other", "/v1/models/shop/versions/2", "/v1/models/shop:regress"):
        assert shop.call("GET", path).status_code == 404
    wrong = shop.call("GET", PREDICT)
    assert (wrong.status_code, wrong.headers["Allow"]) == (405, "POST")


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_curl_needs_no_headers(shop):
    for path in (PREDICT, "/invocations"):
        body = json.dumps({"instances": [ROW]})
        command = ["curl", "-sSf", "--noproxy", "*", "-d", body, shop.url + path]
        assert json.loads(subprocess.check_output(command))["predictions"] == shop.ask([ROW])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"age": "old"}, '"age" holds "old"'),
        ({"age": None}, '"age" has no value'),
        ({"age": [1, 2]}, '"age" has 2 values'),
        ({"age": {}}, '"age" is an empty object'),
        ({"spent": float("inf")}, '"spent" is infinite'),
        ({"plan": "gold"}, '"plan" is "gold"'),
        ({"Order Date": "soon"}, '"Order Date" is "soon"'),
        ({"city": {"name": "Oslo"}}, '"city" is an object'),
        ({"numbers": [1, 2, 3]}, '"numbers" has 3 values'),
        ({"numbers": [99, 0]}, '"numbers" gives the column "age" another value'),
        ({"who": "me"}, '"who" must be a list with an item for each of city, user'),
    ],
)
def test_a_bad_value_is_named(shop, change, words):
    shop.refuses(400, "instances[1]: " + words, [ROW, ROW | change])


def test_a_bad_request_is_explained_and_leaves_no_trace(shop):
    before = shop.ask([ROW])
    misspelt = without(ROW, "city") | {"citty": "Oslo"}
    lack = 'has no "city", which features.local reads; the nearest name that is not read is "citty"'
    shop.refuses(400, lack, [ROW, misspelt])
    shop.refuses(400, lack, as_csv([misspelt]), CSV)
    shop.refuses(400, 'line 3: column "age"', as_csv([ROW, ROW | {"age": "old"}]), CSV)
    shop.refuses(400, "needs a header", as_csv([ROW], header=False), CSV)
    shop.refuses(400, "no rows", as_csv([ROW]).splitlines()[0], CSV)
    shop.refuses(400, "not text", gzip.compress(as_csv(ROWS).encode()), CSV)
    shop.refuses(400, "line 2 is not JSON", json.dumps(ROW) + "\n{", LINES)
    shop.refuses(400, "line 1: it is not valid UTF-8", b'{"instances": ["\xff"]}')
    shop.refuses(400, 'no "instances"', '{"inputs": []}')
    shop.refuses(400, '"instances" is empty', [])
    shop.refuses(400, "instances[0]: it is not an object", [1])
    shop.refuses(400, "no body", b"")
    shop.refuses(400, "truncated", gzip.compress(b"{}" * 999)[:-9], Content_Encoding="gzip")
    shop.refuses(406, "Accept", [ROW], Accept="text/html")
    shop.refuses(415, "Content-Type", "<a/>", "application/xml")
    shop.refuses(415, "Content-Type", picture(1), "image/png")
    shop.refuses(415, "Content-Encoding", [ROW], Content_Encoding="br")
    assert shop.ask([ROW]) == before


def test_sizes_are_limited(shop):
    large = b" " * (5 << 20)
    shop.refuses(413, "--max-request-mb", large)
    shop.refuses(413, "--max-request-mb", iter([large]))
    shop.refuses(413, "inflates", gzip.compress(large), Content_Encoding="gzip")
    shop.refuses(400, "levels deep", "[" * 500_000)
    shop.refuses(413, "features.tags", [ROW | {"tags": ["a"] * 5000}])
    shop.refuses(413, "cells", "1," * 400_000, CSV)
    # In JSON each of these characters takes six.
    shop.refuses(413, "the answer", as_csv([ROW | {"note": "\x1b" * 9000}] * 100), CSV)


def test_clients_at_once_get_their_own_answers(shop):
    batches = [ROWS[i : i + 1 + i % 5] for i in range(64)]
    alone = [shop.ask(batch) for batch in batches]
    with ThreadPoolExecutor(64) as pool:
        assert list(pool.map(shop.ask, batches * 3)) == alone * 3


def test_sigterm_drains(shop):
    body = json.dumps({"instances": [ROW]}).encode()
    head = f"POST {PREDICT} HTTP/1.1\r\nContent-Length: {len(body)}\r\nExpect: 100-continue\r\n\r\n"
    with (
        serving(shop.folder, "--max-connections", "1") as server,
        socket.create_connection(("127.0.0.1", server.port), SECONDS) as client,
    ):
        client.sendall(head.encode())
        assert b"100 Continue" in client.recv(1000)
        assert server.call("GET", "/ping").status_code == 503
        server.process.terminate()
        assert server.process.stdout.readline().startswith("stopping")
        client.sendall(body)
        answer = client.makefile("rb").read().partition(b"\r\n\r\n")[2]
        assert json.loads(answer)["predictions"] == shop.ask([ROW])


def test_failures_to_start_say_why(shop, tmp_path):
    for arguments, words in (
        (["out", "--port", str(shop.port)], f"cannot listen on 127.0.0.1:{shop.port}"),
        (["nowhere", "--port", "0"], "nowhere"),
        ([], f"{tmp_path}/model"),
    ):
        done = subprocess.run(
            [PROGRAM, "serve", *arguments],
            cwd=shop.folder,
            env=os.environ | {"HOLDFAST_SAGEMAKER_ROOT": str(tmp_path)},
            capture_output=True,
            text=True,
            timeout=SECONDS,
        )
        assert (done.returncode, words in done.stderr) == (2, True), done.stderr


def test_csv_without_a_header_goes_by_the_jobs_columns(tmp_path):
    rows = [{"y": i % 5, "b": i / 7, "unread": "x", "a": f"c{i % 3};d"} for i in range(20)]
    (tmp_path / "rows.csv").write_text(as_csv(rows, header=False))
    train(
        tmp_path,
        """
        data = { train = "rows.csv", columns = ["y", "b", "unread", "a"] }
        [features]
        a = { type = "id" }
        b = { type = "number" }
        y = { type = "number", normalize = "standard" }
        [model]
        layers = [
          { type = "linear", name = "wide", input = "a" },
          { type = "concat", input = ["wide", "b"] },
          { type = "dense", units = 1 },
        ]
        loss = { type = "mean_squared_error", target = "y" }
        """,
    )
    with serving(tmp_path) as server:
        expected = server.predict("rows.csv")
        unlabelled = [without(row, "y") for row in rows]
        assert server.ask(as_csv(rows, header=False), CSV) == expected
        assert server.ask(as_csv(unlabelled, header=False), CSV) == expected
        assert server.ask(as_csv([without(row, "unread") for row in rows]), CSV) == expected
        assert server.ask(as_csv(unlabelled[:1], header=False), CSV) == server.ask(rows[:1])
        answer = server.post(as_csv(unlabelled, header=False), CSV, Accept=CSV)
        assert len(answer.text.splitlines()) == len(rows)
        server.refuses(400, "bee", "bee,unknown,ay\n1,x,c0\n", CSV)
        first, last = server.ask("1,x,c0\n2,x,c1\n", CSV)
        nothing = dict.fromkeys(first)
        assert server.ask(",,\n1,x,c0\n,,\n2,x,c1\n", CSV) == [nothing, first, nothing, last]
        assert server.ask("0,1,2\n1,x,c0\n2,x,c1\n", CSV) == [first, last]
        server.refuses(400, "needs 4, or 3 with no label: y, b, unread, a", "1,2", CSV)


def test_a_row_means_what_the_training_file_meant(tmp_path):
    (tmp_path / "rows.csv").write_text("price;n;y\n" + "950;1;0\n12.000;2;1\n" * 8)
    train(
        tmp_path,
        """
        data.train = "rows.csv"
        [features]
        x = { type = "number", from = ["price", "n"], normalize = "standard", on_missing = 0 }
        y = { type = "number" }
        [model]
        layers = [{ type = "dense", input = "x", units = 1 }]
        loss = { type = "mean_squared_error", target = "y" }
        """,
    )
    with serving(tmp_path) as server:
        for text, row in (
            ("price;n\n12.000;2\n", {"price": 12000, "n": 2}),
            ("price\tn\n12.000\t2\n", {"price": 12000, "n": 2}),
            ("price,n\n12.125,0.5\n", {"price": 12.125, "n": 0.5}),
            ("price,n\n,\n", {"price": None, "n": "N/A"}),
        ):
            (tmp_path / "new.csv").write_text(text)
            assert server.ask(text, CSV) == server.predict("new.csv") == server.ask([row])
        server.refuses(400, "a fraction or thousands", "price,n\n12.000,2\n", CSV)


def test_tensors_are_nested_flat_or_a_row(tmp_path):
    grids = np.random.default_rng(1).normal(size=(16, 2, 3)).astype(np.float32)
    np.savez(tmp_path / "data.npz", grid=grids, y=np.arange(16) % 2)
    train(
        tmp_path,
        """
        data.train = "data.npz"
        features.grid = { type = "number", shape = [2, 3], divide_by = 3 }
        features.y = { type = "class", count = 2 }
        model.layers = [{ type = "flatten" }, { type = "dense", units = 1 }]
        model.loss = { type = "sigmoid_cross_entropy", target = "y" }
        """,
    )
    with serving(tmp_path) as server:
        expected = server.predict("data.npz")
        flat = grids.reshape(16, 6).tolist()
        assert server.ask([{"grid": grid} for grid in grids.tolist()]) == expected
        assert server.ask(flat) == expected
        assert server.ask("\n".join(",".join(map(str, row)) for row in flat), CSV) == expected
        server.refuses(400, '"grid" has the shape [3, 2]', [grids[0].T.tolist()])
        server.refuses(400, '"grid" holds lists of unequal', [[[1, 2], [3, 4, 5, 6]]])
        server.refuses(400, "features.grid.shape is [2, 3]", "1,2,3", CSV)


def test_sparse_features(tmp_path):
    pairs = [{str(i % 4): 0.5, str(10 + i % 3): i} for i in range(16)]
    lines = "".join(
        f"{i % 2} " + " ".join(f"{index}:{value}" for index, value in row.items()) + "\n"
        for i, row in enumerate(pairs)
    )
    (tmp_path / "data.svm").write_text(lines)
    train(
        tmp_path,
        """
        data.train = "data.svm"
        features = { features = { type = "id" }, label = { type = "class", count = 2 } }
        model.layers = [{ type = "linear", input = "features" }]
        model.loss = { type = "sigmoid_cross_entropy", target = "label" }
        """,
    )
    with serving(tmp_path) as server:
        expected = server.predict("data.svm")
        assert server.ask(lines, "text/libsvm") == expected
        assert server.ask([{"features": row} for row in pairs]) == expected


def test_forecasts(tmp_path):
    days = [str(datetime.date(2024, 1, 1) + datetime.timedelta(day)) for day in range(12)]
    rows = [
        {"store": store, "date": day, "sales": (7 * i + ord(store)) % 11, "price": i / 4}
        for i, day in enumerate(days)
        for store in "ab"
    ]
    (tmp_path / "sales.csv").write_text(as_csv(rows))
    train(
        tmp_path,
        """
        data.train = "sales.csv"
        data.window = { length = 4, horizon = 2, order_by = "date", group_by = "store" }
        [features]
        history = { type = "number", from = ["sales", "price"], normalize = "standard" }
        sales = { type = "number", normalize = "standard" }
        [model]
        layers = [{ type = "gru", input = "history", units = 3 }, { type = "dense", units = 2 }]
        loss = { type = "mean_squared_error", target = "sales" }
        """,
    )

    def series(store):
        own = [row for row in rows if row["store"] == store]
        history = [[row["sales"], row["price"]] for row in own]
        return {"store": store, "date": days, "history": history}

    with serving(tmp_path) as server:
        expected = server.predict("sales.csv")
        assert server.ask(as_csv(rows), CSV) == expected
        assert server.ask(rows[::-1]) == expected
        assert server.ask([series("b"), series("a")]) == expected[::-1]
        server.refuses(400, 'store = "a" has 3 rows, and data.window needs 4', rows[:6])
        server.refuses(400, '[23]: "price" has no value', [*rows[:-1], rows[-1] | {"price": None}])
        server.refuses(400, "is lacking, at steps of 1 day", [*rows[:-3], *rows[-2:]])
        server.refuses(400, "twice, here and at instances[0]", [*rows, rows[0]])
        server.refuses(400, '"date" has 11', [series("a") | {"date": days[1:]}])


def write_records(path, messages):
    import tensorflow as tf

    with tf.io.TFRecordWriter(str(path)) as writer:
        for message in messages:
            writer.write(message.SerializeToString())


def test_sequences_of_uneven_length(tmp_path):
    from tensorflow.core.example.example_pb2 import SequenceExample

    instances = [{"steps": [[i, step / 4] for step in range(1 + i % 5)]} for i in range(16)]
    records = [SequenceExample() for _ in instances]
    for record, instance in zip(records, instances, strict=True):
        record.context.feature["y"].float_list.value.append(1)
        for step in instance["steps"]:
            record.feature_lists.feature_list["steps"].feature.add().float_list.value.extend(step)
    write_records(tmp_path / "data.tfrecord", records)
    train(
        tmp_path,
        """
        data.train = "data.tfrecord"
        features = { steps = { type = "number", shape = [-1, 2] }, y = { type = "number" } }
        model.layers = [{ type = "gru", input = "steps", units = 3 }, { type = "dense", units = 1 }]
        model.loss = { type = "mean_squared_error", target = "y" }
        """,
    )
    with serving(tmp_path, "--max-request-mb", "1") as server:
        assert server.ask(instances) == server.predict("data.tfrecord")
        assert server.ask("1,0,1,0.25", CSV) == server.ask(instances[1:2])
        server.refuses(400, '"steps" has the shape [2, 3]', [[[1, 2, 3], [4, 5, 6]]])
        server.refuses(413, "features.steps", [[[0, 0]] * 5000])


def test_a_detector(tmp_path):
    from tensorflow.core.example.example_pb2 import Example

    files = [picture(seed, (16, 16), "JPEG") for seed in range(8)]
    records = [Example() for _ in files]
    for record, file in zip(records, files, strict=True):
        features = record.features.feature
        features["image/encoded"].bytes_list.value.append(file)
        features["image/object/class/label"].int64_list.value.append(1)
        for side, place in {"xmin": 0.1, "ymin": 0.2, "xmax": 0.6, "ymax": 0.7}.items():
            features[f"image/object/bbox/{side}"].float_list.value.append(place)
    write_records(tmp_path / "data.tfrecord", records)
    train(
        tmp_path,
        """
        data.train = "data.tfrecord"
        [features]
        image = { type = "image", from = "image/encoded", height = 16, width = 16, divide_by = 255 }
        boxes = { type = "boxes", count = 1 }
        [model]
        layers = [
          { type = "conv2d", input = "image", filters = 4, kernel_size = 4, strides = 4 },
          { type = "ssd", name = "objects", sizes = [0.5] },
        ]
        loss = { type = "ssd", target = "boxes" }
        """,
    )
    with serving(tmp_path) as server:
        expected = server.predict("data.tfrecord")
        assert expected[0]["objects"]
        assert server.ask([{"image": b64(file)} for file in files]) == expected
        assert server.ask([{"image/encoded": b64(file)} for file in files]) == expected
        server.refuses(400, "features.image: the image is 12 high", picture(1), "image/png")


def test_the_autoencoder_serves_its_encoding_from_sagemakers_folders(tmp_path):
    files = [picture(seed, kind=kind) for seed in range(4) for kind in ("JPEG", "PNG")]
    (tmp_path / "cells").mkdir()
    for number, file in enumerate(files):
        (tmp_path / "cells" / f"{number}.img").write_bytes(file)
    train(
        tmp_path,
        """
        data.train = "cells"
        [features]
        image = { type = "image", height = 7, width = 5, resize = "stretch", divide_by = 255 }
        [model]
        layers = [
          { type = "flatten", name = "pixels", input = "image" },
          { type = "dense", name = "encoding", units = 6 },
          { type = "dense", units = 105, activation = "sigmoid" },
        ]
        loss = { type = "mean_squared_error", target = "pixels" }
        outputs = ["encoding"]
        """,
    )
    shutil.copytree(tmp_path / "out" / "export", tmp_path / "ml" / "model")
    variables = {"HOLDFAST_SAGEMAKER_ROOT": str(tmp_path / "ml"), "SAGEMAKER_BIND_TO_PORT": "0"}
    with serving(tmp_path, arguments=(), variables=variables) as server:
        expected, first = server.predict("cells"), server.predict("cells/0.img")
        shutil.rmtree(tmp_path / "out")
        assert server.call("GET", "/ping").status_code == 200
        assert server.ask([{"image": b64(file)} for file in files]) == expected
        assert server.ask([b64(file) for file in files]) == expected
        for kind in ("image/jpeg", "application/x-image"):
            assert server.ask(files[0], kind) == first
        assert len(first[0]["encoding"]) == 6
        pixels = np.asarray(Image.open(io.BytesIO(files[1])))
        assert server.ask([pixels.tolist()]) == server.ask(files[1], "image/png")

        server.refuses(400, "features.image: the JPEG image is cut", files[0][:-50], "image/jpeg")
        server.refuses(400, '"image" is not base64', [{"image": {"b64": "no*"}}])
        server.refuses(400, "pixels are whole numbers", [(pixels / 255).tolist()])

    blank = io.BytesIO()
    Image.new("1", (1500, 1500)).save(blank, "PNG")
    with serving(tmp_path, "--max-request-mb", "1", arguments=(), variables=variables) as server:
        server.refuses(413, 'instances[1]: with "image"', [b64(blank.getvalue())] * 2)
