"""`holdfast serve` takes up new models, with --follow and on SIGHUP. All is on loopback."""

import contextlib
import json
import queue
import random
import shutil
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import requests
from exported import BUILD, holdfast
from prometheus_client.parser import text_string_to_metric_families
from safetensors.numpy import load_file, save_file

SECONDS = 60
VERSION = "Holdfast-Model-Version"
JOB = """
[data]
train = "clicks.csv"
[features]
user = { type = "id" }
price = { type = "number", normalize = "standard" }
clicked = { type = "class", count = 2 }
[model]
layers = [
  { type = "linear", name = "single", input = "user" },
  { type = "embedding", input = "user", dim = 3, min_count = 2, expire_after_steps = 6 },
  { type = "flatten", name = "flat" },
  { type = "concat", input = ["flat", "price", "single"] },
  { type = "dense", units = 1 },
]
loss = { type = "sigmoid_cross_entropy", target = "clicked" }
[optimizer]
type = "adagrad"
[train]
batch_size = 16
[checkpoint]
keep = 100
"""
USERS = 400
QUESTION = "user,price,age\n" + "".join(f"u{user},{user % 7},30\n" for user in range(USERS + 5))
STEPS = (40, 42, 44, 46)
"""So close together that they make one chain."""


def clicks(seed, rows=1000):
    draw = random.Random(seed)
    lines = (
        f"u{draw.randrange(USERS)},{draw.randrange(9 + seed)},{draw.randrange(90)},{row % 2}\n"
        for row in range(rows)
    )
    return "user,price,age,clicked\n" + "".join(lines)


def prepare(folder, seed=0, job=JOB):
    folder.mkdir(exist_ok=True)
    (folder / "job.toml").write_text(job)
    (folder / "clicks.csv").write_text(clicks(seed))
    (folder / "question.csv").write_text(QUESTION)
    return folder


def train_words(*flags):
    return ["train", "job.toml", "--model-dir=out", "--workers=1", "--listen=none", *flags]


def train_to(folder, step, *flags):
    holdfast(folder, *train_words(f"--train.max_steps={step}", *flags))


def predicted(folder, weights="final", *flags):
    words = ["predict", "out", "--data=question.csv", f"--weights={weights}", *flags]
    lines = holdfast(folder, *words)
    return [json.loads(line) for line in lines.splitlines()]


def eventually(look):
    deadline = time.monotonic() + SECONDS
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


@contextlib.contextmanager
def running(folder, *words):
    with subprocess.Popen(
        [BUILD / "holdfast", *words],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(SECONDS)
            finally:
                process.kill()


class Server:
    def __init__(self, process):
        self.process, self.lines, self.unread = process, [], queue.Queue()
        self.reader = threading.Thread(target=self.read_lines)
        self.reader.start()
        self.url = "http://" + self.says("http://").partition("http://")[2].split()[0]
        assert self.url.startswith("http://127.0.0.1:")

    def read_lines(self):
        for line in self.process.stdout:
            self.lines.append(line)
            self.unread.put(line)
        self.unread.put(None)

    def says(self, words):
        """Waits for the next line that has them."""
        while words not in (line := self.unread.get(timeout=SECONDS)):
            pass
        return line

    def warnings(self):
        return [line for line in self.lines if "warning" in line and "mostly unknown" not in line]

    def call(self, path, body=None):
        with requests.Session() as session:
            session.trust_env = False
            method, headers = "POST" if body else "GET", {"Content-Type": "text/csv"}
            url = self.url + path
            return session.request(method, url, data=body, headers=headers, timeout=SECONDS)

    def ask(self):
        response = self.call("/invocations", QUESTION)
        assert response.status_code == 200, response.text
        assert list(response.json()) == ["predictions"]
        return response.headers[VERSION], response.json()["predictions"]

    def version(self):
        return self.call("/ping").headers.get(VERSION, "")

    def answer_of(self, beginning, other_than=None):
        """Waits for a version."""
        eventually(lambda: (now := self.version()).startswith(beginning) and now != other_than)
        return self.ask()[1]

    def metrics(self):
        families = text_string_to_metric_families(self.call("/metrics").text)
        return {
            " ".join([sample.name.removeprefix("holdfast_serve_"), *sample.labels.values()]): (
                sample.value
            )
            for family in families
            for sample in family.samples
        }


@contextlib.contextmanager
def serving(folder, *flags, model_dir="out"):
    with running(folder, "serve", model_dir, "--port=0", "--threads=2", *flags) as process:
        server = Server(process)
        try:
            yield server
        finally:
            process.terminate()
            server.reader.join(SECONDS)
            print("".join(server.lines))
        assert process.wait(SECONDS) == 0


class History:
    """A finished job, whose checkpoints a test publishes in a directory of its own."""

    def __init__(self, folder):
        self.out = prepare(folder) / "out"
        for step in STEPS:
            train_to(folder, step)
        self.answers = {step: predicted(folder, f"step-{step}") for step in STEPS}
        assert len(set(map(str, self.answers.values()))) == len(STEPS)

    def publish(self, folder, step, damage=None):
        """`damage` is a pattern for a file, which has a bit changed."""
        source, target = self.out / "checkpoints", folder / "out/checkpoints"
        (target / "rows").mkdir(parents=True, exist_ok=True)
        for file in source.glob(f"rows/step-{step}-*"):
            shutil.copy(file, target / "rows")
        draft = shutil.copytree(source / f"step-{step}", target / f"draft-{step}")
        if damage:
            flip(next(target.glob(damage)))
        draft.rename(target / f"step-{step}")


def flip(file):
    data = bytearray(file.read_bytes())
    data[20] ^= 1
    file.write_bytes(data)


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    return History(tmp_path_factory.mktemp("history"))


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    """The same job on other data, so with other weights and another mean price."""
    folder = prepare(tmp_path_factory.mktemp("stranger"), seed=5)
    train_to(folder, 8)
    return folder


def replace_export(source, target, names=("model.json", "model.safetensors")):
    for name in names:
        shutil.copy(source / "out/export" / name, target / "draft")
        (target / "draft").rename(target / name)


def test_it_waits_and_then_serves_each_checkpoint_without_its_files(history, tmp_path):
    with serving(tmp_path, "--follow") as server:
        assert "waiting for the first checkpoint or export in out" in server.lines[0]
        assert server.call("/ping").status_code == 503
        assert server.call("/invocations", QUESTION).status_code == 503
        assert server.metrics()["ready"] == 0
        for step in STEPS:
            history.publish(tmp_path, step)
            eventually(lambda step=step: server.version().startswith(f"step-{step}-"))
            # The next checkpoint must do without all earlier rows too.
            shutil.rmtree(tmp_path / "out")
            assert server.ask()[1] == history.answers[step]
        server.says("listening at")
        metrics = server.metrics()
        assert server.call("/v1/models/m").headers[VERSION] == server.version()
        unknown = server.call("/unknown-ids").json()["user"]

    assert server.warnings() == []
    assert (metrics["ready"], metrics["model_step"], metrics["updates_total"]) == (1, 46, 4)
    assert (metrics["requests_total 200"], metrics["requests_total 503"]) == (4, 1)
    assert metrics["request_seconds_count"] == metrics["request_seconds_bucket +Inf"] == 4
    assert metrics["ids_total user"] == unknown["ids"] == 4 * (USERS + 5)
    assert metrics["unknown_ids_total user"] == unknown["unknown"] >= 4 * 5
    written = (history.out / "checkpoints/step-46/manifest.json").stat().st_mtime
    assert 0 < metrics["model_age_seconds"] <= time.time() - written


def test_one_layer_is_followed(history, tmp_path):
    with serving(tmp_path, "--follow", "--layer=flat") as server:
        for step in STEPS[:2]:
            history.publish(tmp_path, step)
            expected = predicted(history.out.parent, f"step-{step}", "--layer=flat")
            assert server.answer_of(f"step-{step}-") == expected
    words = ["serve", "out", "--port=0", "--follow", "--layer=fat"]
    assert 'the model has no layer "fat"' in holdfast(tmp_path, *words, status=2)


def test_a_damaged_checkpoint_is_told_of_once_and_passed_over(history, tmp_path):
    history.publish(tmp_path, 40)
    history.publish(tmp_path, 42, damage="draft-42/shard-*")
    with serving(tmp_path, "--follow") as server:
        assert server.ask()[1] == history.answers[40]
        history.publish(tmp_path, 44, damage="rows/step-44-*-table-1-*")
        assert "does not match its checksum; still serving version step-40-" in server.says("rows/")
        history.publish(tmp_path, 46)
        eventually(lambda: server.metrics()["update_failures_total"] == 3)
        assert server.metrics()["update_failing"] == 1
        assert server.ask()[1] == history.answers[40]

        flip(next(tmp_path.glob("out/checkpoints/rows/step-44-*-table-1-*")))
        assert server.answer_of("step-46-") == history.answers[46]
        assert server.metrics()["update_failing"] == 0
    assert ["step-42/shard" in line for line in server.warnings()] == [True, False]


def test_a_job_that_finishes_goes_back_or_starts_afresh_is_followed(history, stranger, tmp_path):
    prepare(tmp_path)
    shutil.copytree(history.out, tmp_path / "out")
    with serving(tmp_path, "--follow") as server:
        assert server.answer_of("export-") == history.answers[46]
        for step in (41, 46):
            last = server.version()
            train_to(tmp_path, step, "--from-step=40", f"--optimizer.learning_rate=0.{step}")
            assert server.answer_of("export-", other_than=last) == predicted(tmp_path)
            assert server.metrics()["model_step"] == step
        assert server.ask()[1] != history.answers[46]

        # The steps go on, but another job has made the rows before them.
        shutil.rmtree(tmp_path / "out")
        history.publish(tmp_path, 40)
        assert server.answer_of("step-40-") == history.answers[40]
        shutil.rmtree(tmp_path / "out")
        other = shutil.copytree(stranger, tmp_path / "other")
        train_to(other, 44)
        (other / "out/result.json").unlink()
        expected = predicted(other, "step-44")
        (other / "out").rename(tmp_path / "out")
        assert server.answer_of("step-44-") == expected


def test_the_export_of_the_last_checkpoint_takes_no_second_load(history, tmp_path):
    history.publish(tmp_path, 40)
    with serving(tmp_path, "--follow") as server:
        (tmp_path / "out").rename(tmp_path / "old")
        shutil.copytree(history.out, tmp_path / "new").rename(tmp_path / "out")
        assert server.answer_of("export-") == history.answers[46]
        assert "table_rows" in server.metrics(), "they are no longer the checkpoints' tables"

        last = server.version()
        weights = tmp_path / "out/export/model.safetensors"
        tensors = load_file(weights)
        save_file(tensors | {"single.rows": tensors["single.rows"] + 1}, tmp_path / "draft")
        (tmp_path / "draft").rename(weights)
        answer = server.answer_of("export-", other_than=last)
        assert answer == predicted(prepare(tmp_path)) != history.answers[46]


@pytest.mark.parametrize("pruning", [[], ["--checkpoint.keep=1", "--checkpoint.max_chain=1"]])
def test_clients_of_a_job_that_never_rests_get_one_answer_for_each_version(tmp_path, pruning):
    prepare(tmp_path)
    flags = ["--train.max_steps=1000000000", "--checkpoint.every_steps=5"]
    words = train_words(*flags, *(pruning or ["--checkpoint.keep=1000000"]))
    answers = {}

    def ask_until_enough(server):
        deadline = time.monotonic() + SECONDS
        while len(answers) < 12:
            version, answer = server.ask()
            assert answers.setdefault(version, answer) == answer
            assert time.monotonic() < deadline

    with serving(tmp_path, "--follow") as server, running(tmp_path, *words) as job:
        server.says("listening at")
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(ask_until_enough, [server] * 4))
        job.terminate()
        job.communicate(timeout=SECONDS)
        last = json.loads((tmp_path / "out/result.json").read_text())["steps"]
        assert server.answer_of(f"step-{last}-") == predicted(tmp_path, f"step-{last}")
    assert server.warnings() == []
    # Without them, each new chain would be loaded into a second table.
    manifest = json.loads((tmp_path / f"out/checkpoints/step-{last}/manifest.json").read_text())
    assert len(manifest["ancestors"]) >= len(answers) - 1
    for version in [] if pruning else list(answers)[::4]:
        assert answers[version] == predicted(tmp_path, version.rpartition("-")[0])


def test_an_export_by_itself_is_taken_up_only_when_it_is_whole(history, stranger, tmp_path):
    model = shutil.copytree(history.out / "export", tmp_path / "model")
    with serving(tmp_path, "--follow", model_dir="model") as server:
        first = server.version()
        replace_export(stranger, model, ["model.json"])
        server.says("model/model.json has changed; waiting for its weights")
        assert server.ask() == (first, history.answers[46])

        # Written in place, as cp does.
        weights = (stranger / "out/export/model.safetensors").read_bytes()
        (model / "model.safetensors").write_bytes(weights[:-9])
        assert f"still serving version {first}" in server.says("model.safetensors")
        tensors = load_file(stranger / "out/export/model.safetensors")
        bias = next(name for name in tensors if name.endswith(".bias"))
        save_file(tensors | {bias: tensors[bias] * np.nan}, model / "model.safetensors")
        server.says("not finite")
        assert server.ask() == (first, history.answers[46])

        (model / "model.safetensors").write_bytes(weights)
        assert server.answer_of("export-", other_than=first) == predicted(stranger)


def test_a_model_that_would_break_clients_waits_for_sighup(history, tmp_path):
    wider = JOB.replace('normalize = "standard"', 'from = ["price", "age"]')
    train_to(prepare(tmp_path, job=wider), 4)
    model = shutil.copytree(history.out / "export", tmp_path / "model")
    with serving(tmp_path, "--follow", model_dir="model") as server:
        first = server.version()
        replace_export(tmp_path, model)
        server.says('needs the column "age", which would break clients; SIGHUP takes it up')
        assert server.call("/invocations", "user,price\nu1,2\n").headers[VERSION] == first
        server.process.send_signal(signal.SIGHUP)
        assert server.answer_of("export-", other_than=first) == predicted(tmp_path)

        # One that needs less breaks nobody.
        second = server.version()
        replace_export(history.out.parent, model)
        assert server.answer_of("export-", other_than=second) == history.answers[46]


def test_sighup_reloads_without_follow(history, stranger, tmp_path):
    model = shutil.copytree(history.out / "export", tmp_path / "model")
    with serving(tmp_path, model_dir="model") as server:
        first = server.version()
        server.process.send_signal(signal.SIGHUP)
        server.says(f"still serving version {first}: model/model.safetensors has not changed")
        (model / "model.safetensors").unlink()
        for _ in range(2):
            server.process.send_signal(signal.SIGHUP)
            server.says(f"model.safetensors is missing; still serving version {first}")
        replace_export(stranger, model)
        assert server.ask() == (first, history.answers[46])
        server.process.send_signal(signal.SIGHUP)
        assert server.answer_of("export-", other_than=first) == predicted(stranger)


def test_the_best_model_can_be_followed_but_not_a_step(history, stranger, tmp_path):
    best = shutil.copytree(history.out / "export", tmp_path / "out/best")
    history.publish(tmp_path, 40)
    with serving(tmp_path, "--follow", "--weights=best") as server:
        first, answer = server.ask()
        assert answer == history.answers[46]
        replace_export(stranger, best)
        assert server.answer_of("export-", other_than=first) == predicted(stranger)
    words = ["serve", "out", "--port=0", "--follow", "--weights=step-40"]
    assert "cannot follow step-40" in holdfast(tmp_path, *words, status=2)


def test_a_followed_job_is_served_and_read_by_its_newest_checkpoint(tmp_path):
    prepare(tmp_path, job=JOB.replace('"clicks.csv"', '"incoming/"\nfollow = true'))
    (tmp_path / "incoming").mkdir()

    def arrive(segment):
        """Each makes four steps."""
        (tmp_path / "incoming" / f"{segment}.csv").write_text(clicks(segment, rows=64))

    arrive(1)
    with serving(tmp_path, "--follow") as server, running(tmp_path, *train_words()) as job:
        server.answer_of("step-4-")
        with serving(tmp_path) as unfollowed:
            arrive(2)
            newest = server.answer_of("step-8-")
            assert unfollowed.version().startswith("step-4-")
            unfollowed.process.send_signal(signal.SIGHUP)
            assert unfollowed.answer_of("step-8-") == newest
            assert unfollowed.version() == server.version()
        assert predicted(tmp_path) == newest
        job.terminate()
        job.communicate(timeout=SECONDS)

    for words in (
        ["predict", "--data=question.csv"],
        ["evaluate", "--data=clicks.csv"],
        ["export"],
    ):
        done = subprocess.run(
            [BUILD / "holdfast", words[0], "out", *words[1:]],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=SECONDS,
        )
        assert done.returncode == 0, done.stderr
        assert "so this is its newest checkpoint, step-8" in done.stderr
        assert "the step-8 weights" in done.stdout + done.stderr
