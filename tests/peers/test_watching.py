"""TensorBoard's readers, Prometheus's parser and Chromium see a job as it was."""

import contextlib
import http.client
import io
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from html.parser import HTMLParser
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families
from safetensors.numpy import load_file
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator

PROGRAM = Path(os.environ.get("HOLDFAST_BUILD", Path(__file__).parents[2] / "build")) / "holdfast"
PATIENCE = 120
STOPPED = 143
MARKUP = '</script><img src=x onerror="document.title=1"><!-- &amp; \\'
FEATURE = "<b>&image"
# With a line that Prometheus would take for a sample, an order to a terminal, and a stray byte.
FOLDER = os.fsdecode(MARKUP.replace("/", "").encode() + b'"}\nforged 1\n\x1b[31m\xff')
JOB = f"""
[data]
train = {{ "{FEATURE}" = "images.npy" }}
eval = {{ "{FEATURE}" = "images.npy" }}

[features]
"{FEATURE}" = {{ type = "number", shape = [8, 10], divide_by = 255 }}

[model]
layers = [
  {{ type = "flatten", name = "pixels" }},
  {{ type = "dense", name = "code", units = 16 }},
  {{ type = "dense", name = "copy", units = 80 }},
]
loss = {{ type = "mean_squared_error", target = "pixels" }}
metrics = ["mae"]

[optimizer]
type = "sgd"
learning_rate = {{ type = "cosine", initial = 0.5, decay_steps = 1000, alpha = 0.5 }}

[train]
batch_size = 32
max_steps = 1_000_000_000

[eval]
every_steps = 200
images = true

[checkpoint]
every_steps = 200
keep = 1000
"""


def eventually(look: Callable[[], Any]) -> Any:
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


class Job:
    def __init__(self, home: Path, folder: str = "out") -> None:
        self.home = home
        self.out = home / folder
        self.images = np.random.default_rng(1).integers(0, 256, (320, 8, 10), dtype=np.uint8)
        np.save(home / "images.npy", self.images)
        (home / "job.toml").write_text(JOB)
        self.url = ""

    def command(self, *flags: str) -> list[Any]:
        return [PROGRAM, "train", self.home / "job.toml", "--model-dir", self.out, *flags]

    def train(self, steps: int, *flags: str, status: int = 0) -> str:
        command = self.command("--workers=1", f"--set=train.max_steps={steps}", *flags)
        done = subprocess.run(command, capture_output=True, timeout=PATIENCE, check=False)
        assert done.returncode == status, done.stderr
        return (done.stdout + done.stderr).decode(errors="replace")

    @contextlib.contextmanager
    def running(self, *flags: str, **variables: str) -> Iterator[None]:
        command = self.command("--workers=2", *flags)
        log = self.home / "output"
        with log.open("wb") as output:
            process = subprocess.Popen(command, stdout=output, env=os.environ | variables)
        try:
            found = eventually(lambda: re.search(rb"watch it at (\S+)\n", log.read_bytes()))
            self.url = found[1].decode()
            yield
            process.terminate()
            assert process.wait(PATIENCE) == STOPPED
        finally:
            process.kill()
            process.wait()

    def ask(self, path: str, method: str = "GET", **headers: str) -> tuple[int, bytes]:
        with contextlib.closing(http.client.HTTPConnection(urlsplit(self.url).netloc)) as link:
            link.timeout = PATIENCE
            link.request(method, path, headers=headers)
            response = link.getresponse()
            return response.status, response.read()

    def when(self, holds: Callable[[Any], Any]) -> Any:
        """The live history, once it is so."""

        def look() -> Any:
            with contextlib.suppress(ConnectionError, http.client.IncompleteRead):
                history = json.loads(self.ask("/history.json")[1])
                return history if holds(history) else None

        return eventually(look)

    def kill(self, role: str) -> None:
        def pids(history: Any) -> list[int]:
            replicas = history["status"]["replicas"]
            return [each["pid"] for each in replicas if each["role"] == role and each["pid"]]

        def losses(history: Any) -> int:
            return sum((each["replica"] or {}).get("role") == role for each in history["incidents"])

        before = self.when(pids)
        os.kill(pids(before)[0], signal.SIGKILL)
        self.when(lambda now: losses(now) > losses(before))

    def status(self, *flags: str) -> bytes:
        return subprocess.check_output([PROGRAM, "status", self.out, *flags], timeout=PATIENCE)

    def saved(self) -> Any:
        return json.loads((self.out / "control/history.json").read_text())

    def board(self, run: str) -> Any:
        folder = str(self.out / "tensorboard" / run)
        return event_accumulator.EventAccumulator(folder, {"scalars": 0, "images": 0}).Reload()


class Page(HTMLParser):
    """What Chromium has made of a page, once its scripts have run."""

    def __init__(self, url: str, home: Path, milliseconds: int = 100) -> None:
        super().__init__()
        self.elements: list[tuple[str, dict[str, Any]]] = []
        self.texts: list[str] = []
        if not shutil.which("chromium"):
            pytest.skip("there is no chromium")
        flags = [
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--no-proxy-server",
            "--disable-background-networking",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--enable-logging=stderr",
            f"--user-data-dir={home / 'browser'}",
            f"--virtual-time-budget={milliseconds}",
        ]
        command = ["chromium", *flags, "--dump-dom", url]
        done = subprocess.run(command, capture_output=True, timeout=PATIENCE, check=True)
        assert b":CONSOLE" not in done.stderr, done.stderr
        self.feed(done.stdout.decode())

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data: str) -> None:
        if self.elements and self.elements[-1][0] not in ("script", "style"):
            self.texts.append(data)

    def count(self, tag: str, kind: str | None = None) -> int:
        found = [attributes for name, attributes in self.elements if name == tag]
        return sum(kind in (None, attributes.get("class")) for attributes in found)

    def has(self, words: str) -> bool:
        return any(words in text for text in self.texts)


def test_tensorboard_has_the_numbers_and_the_reconstructions(tmp_path: Path) -> None:
    job = Job(tmp_path)
    job.train(400)
    result = json.loads((job.out / "result.json").read_text())
    train, evaluation = job.board("train"), job.board("eval")

    assert [point.step for point in evaluation.Scalars("mae")][-1:] == [400]
    for name, value in result["eval"].items():
        assert evaluation.Scalars(name)[-1].value == pytest.approx(value)
    for point in train.Scalars("learning_rate"):
        assert point.value == pytest.approx(0.375 + 0.125 * np.cos(np.pi * (point.step - 1) / 1000))
    # Each point is the mean of its steps, so together they give the checkpoint's total.
    losses = train.Scalars("loss")
    steps = np.diff([0] + [point.step for point in losses])
    totals = json.loads((job.out / "checkpoints/step-400/manifest.json").read_text())["progress"]
    assert 32 * steps @ [point.value for point in losses] == pytest.approx(totals["loss"])

    weights = load_file(job.out / "export/model.safetensors")
    copies = job.images[:6].reshape(6, -1) / 255
    for layer in ("code", "copy"):
        copies = copies @ weights[f"{layer}.kernel"] + weights[f"{layer}.bias"]
    picture = evaluation.Images(f"reconstructions/{FEATURE}")[-1]
    pixels = np.array(Image.open(io.BytesIO(picture.encoded_image_string)).convert("L"))
    assert pixels.shape == (picture.height, picture.width) == (18, 70)
    for example in range(6):
        tiles = pixels[:, 12 * example :][:, :10]
        assert (tiles[:8] == job.images[example]).all()
        assert np.abs(tiles[10:] - 255 * copies[example].reshape(8, 10).clip(0, 1)).max() < 0.6


def test_a_rolled_back_and_resumed_job_draws_one_curve(tmp_path: Path) -> None:
    job = Job(tmp_path)
    job.train(400)
    # No checkpoint follows, so the rollback is to step 400.
    far = [f"--set={table}.every_steps=1000000000" for table in ("checkpoint", "eval")]
    # This reader is TensorBoard's server's, and follows the files as they grow.
    live = plugin_event_accumulator.EventAccumulator(
        str(job.out / "tensorboard/train"), size_guidance={"tensors": 0}
    )

    def seen() -> list[int]:
        return [point.step for point in live.Reload().Tensors("loss")]

    def expect_one_curve() -> list[int]:
        steps = [point.step for point in job.board("train").Scalars("loss")]
        assert steps == seen() == sorted(set(steps))
        return steps

    with job.running(*far):
        eventually(lambda: sum(step > 400 for step in seen()) >= 3)
        rolled_back_at = time.time()
        job.kill("ps")
        eventually(lambda: live.Reload().Tensors("loss")[-1].wall_time > rolled_back_at + 1)
        kept = seen()[:-1]
        job.kill("master")
        job.when(lambda now: now["points"][-1]["step"] > kept[-1] + 100)
    assert expect_one_curve()[: len(kept)] == kept
    later = [point for point in job.board("train").Scalars("loss") if point.step > 400]
    assert later[0].wall_time > rolled_back_at
    assert min(point.value for point in job.board("train").Scalars("examples_per_second")) > 0
    assert min(point.value for point in job.board("train").Scalars("step_seconds/input")) > 0

    job.train(200, "--from-step=0")
    assert expect_one_curve() == [point["step"] for point in job.saved()["points"]]
    assert expect_one_curve()[-1] == 200
    assert [point.step for point in job.board("eval").Scalars("loss")] == [200]


def test_the_live_page_and_metrics_outlast_a_master_and_keep_names_as_text(tmp_path: Path) -> None:
    job = Job(tmp_path, FOLDER)
    with job.running("--set=checkpoint.keep=2", HOLDFAST_HOST=MARKUP):
        assert job.url.startswith("http://127.0.0.1:")
        job.when(lambda now: now["figures"])
        job.kill("master")
        job.kill("worker")
        job.when(lambda now: now["status"]["bottleneck"] and now["status"]["evaluation"])
        assert job.ask("/healthz") == (200, b"ok\n")
        assert json.loads(job.status("--json"))["url"] == job.url

        families = list(text_string_to_metric_families(job.ask("/metrics")[1].decode()))
        assert all(family.name.startswith("holdfast_") for family in families)
        metrics = {family.name.removeprefix("holdfast_"): family.samples for family in families}
        assert metrics["step"][0].value > 0
        assert metrics["recoveries"][0].value >= 2
        assert {sample.labels["metric"] for sample in metrics["eval"]} == {"loss", "mae"}
        assert {sample.labels["host"] for sample in metrics["replica_info"]} == {MARKUP}
        assert sum(sample.value for sample in metrics["bottleneck"]) == 1
        assert metrics["job_info"][0].labels["model_dir"].endswith("\\x0a\\x1b[31m\ufffd")

        # Chromium's clock runs as fast as it can, so the page polls at once.
        assert Page(job.url, tmp_path, milliseconds=2500).has("live, as of")

    page = Page((job.out / "report.html").as_uri(), tmp_path)
    assert page.has("stopped") and page.has("it got SIGTERM") and page.has("The bottleneck is")
    assert page.has(f"worker 0 on {MARKUP} was killed by signal 9")
    assert page.has(f"reconstructions/{FEATURE}") and page.has(FOLDER[:-1])
    assert page.count("polyline", "curve") >= 4
    assert page.count("path", "mark red") >= 2 and page.count("path", "mark blue") >= 1
    assert page.count("rect", "solid running") >= 5
    assert (page.count("script"), page.count("img")) == (2, 1)
    links = [each[name] for _, each in page.elements for name in ("src", "href") if name in each]
    assert all(link.startswith("data:") for link in links)

    text = job.status().decode()
    assert re.search(r"^bottleneck +(input|compute|waiting|network): ", text, re.M)
    assert re.search(r"^loss curve .*[▁-█]", text, re.M)
    assert f"master on {MARKUP} was killed by signal 9" in text


def test_the_server_only_reads_and_no_client_holds_it_up(tmp_path: Path) -> None:
    job = Job(tmp_path)
    with job.running("--listen=127.0.0.2:0"), contextlib.ExitStack() as idlers:
        address = urlsplit(job.url)
        assert address.hostname == "127.0.0.2"
        job.when(lambda now: now["points"])
        for _ in range(100):
            idler = socket.create_connection((address.hostname, address.port), PATIENCE)
            idlers.enter_context(idler).sendall(b"GET / HT")
        assert job.ask("/healthz?from=probe", Host="localhost:9") == (200, b"ok\n")
        assert job.ask("/", "HEAD") == (200, b"")
        assert job.ask("/", "DELETE")[0] == 405
        assert job.ask("/", Host="example.invalid")[0] == 403
        assert job.ask("/", Cookie="x" * 100_000)[0] == 431
        assert [job.ask(path)[0] for path in ("/control/key", "/../job.toml")] == [404, 404]

        (tmp_path / "rival").mkdir()
        rival = Job(tmp_path / "rival")
        refusal = rival.train(1, f"--listen={address.netloc}", status=2)
        assert f"--listen: cannot serve the page at {address.netloc}" in refusal
        assert "--listen port: expected" in rival.train(1, "--listen=port", status=2)
        assert "watch it" not in rival.train(1, "--listen=none")
        assert (rival.out / "report.html").exists()


def test_a_failed_job_leaves_a_page_with_the_cause(tmp_path: Path) -> None:
    job = Job(tmp_path)
    job.train(400, "--set=optimizer.learning_rate=1e30", status=1)
    page = Page((job.out / "report.html").as_uri(), tmp_path)
    assert page.has("failed") and page.has("the loss is not finite")
