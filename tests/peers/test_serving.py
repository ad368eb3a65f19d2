"""`holdfast serve` gives real HTTP clients what `holdfast predict` prints. All is on loopback."""

import csv
import gzip
import io
import json
import os
import shutil
import socket
import subprocess
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from exported import holdfast
from served import (
    CSV,
    JSON,
    LINES,
    PROGRAM,
    SECONDS,
    as_csv,
    picture,
    serving,
    train,
    without,
)

PREDICT = "/v1/models/shop:predict"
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
