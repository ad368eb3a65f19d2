"""Requests a second and their 99th percentile, against ONNX Runtime behind aiohttp."""

import json
import statistics
import urllib.request
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from bench import holdfast
from bench.harness import BenchError, Context, run, summary, verdict
from bench.peers.contenders import other_python
from bench.serving import PATIENCE_SECONDS, listening, read_images

ROWS = (1, 64)
CONNECTIONS = 16
SECONDS = 3
ROUTE = "/v1/models/m:predict"
OURS, PEER = "Holdfast", "ONNX Runtime"
# wrk takes little of the cores that it shares with the server.
SCRIPT = """
function init(args)
  wrk.method, wrk.body = "POST", io.open(args[1]):read("*a")
  wrk.headers["Content-Type"] = "application/json"
end
function done(totals, latency)
  local e = totals.errors
  print(totals.requests / totals.duration * 1e6, latency:percentile(99) / 1e3,
        e.connect + e.read + e.write + e.status + e.timeout)
end
"""


def classes(url: str, body: Path) -> list[int]:
    request = urllib.request.Request(url, body.read_bytes(), {"Content-Type": "application/json"})
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(request, timeout=PATIENCE_SECONDS) as response:
        return [answer["class"] for answer in json.load(response)["predictions"]]


def press(url: str, script: Path, body: Path) -> tuple[float, float]:
    """Requests a second, and the 99th percentile in ms."""
    options = ["--threads=1", f"--connections={CONNECTIONS}", f"--duration={SECONDS}"]
    report = run(["wrk", *options, "--script", script, url, "--", body])
    rate, slowest, errors = map(float, report.splitlines()[-1].split())
    if errors:
        raise BenchError(f"{errors:.0f} requests to {url} failed")
    return rate, slowest


def compare(context: Context, urls: dict[str, str], images: Sequence[list[int]]) -> bool:
    script, body = context.scratch / "post.lua", context.scratch / "body.json"
    script.write_text(SCRIPT)
    body.write_text(json.dumps({"instances": [{"image": pixels} for pixels in images]}))
    if classes(urls[OURS], body) != classes(urls[PEER], body):
        raise BenchError("the two servers give different answers")
    rates, tails = defaultdict(list), defaultdict(list)
    for _ in range(context.rounds):
        for name, url in urls.items():
            rate, slowest = press(url, script, body)
            rates[name].append(rate)
            tails[name].append(slowest)
    print(f" rows in a request: {len(images)}")
    for name in urls:
        print(
            f"  {name:<12} {summary(rates[name], ',.0f')} requests/s, "
            f"99th percentile {summary(tails[name], '.1f')} ms"
        )
    speed, tail = (
        statistics.median(samples[OURS]) / statistics.median(samples[PEER])
        for samples in (rates, tails)
    )
    is_faster = verdict(f"{speed:.2f} times the requests, target 1", speed >= 1)
    return verdict(f"{tail:.2f} times the 99th percentile, target below 1", tail < 1) and is_faster


def measure(context: Context) -> bool:
    model_dir = context.scratch / "model"
    run(holdfast.train_command(context.data, model_dir, ["train.epochs=1"]))
    run([holdfast.PROGRAM, "export", model_dir])
    images = read_images(context.data.eval.images, max(ROWS))
    with (
        listening([holdfast.PROGRAM, "serve", model_dir, "--port", "0"]) as (_, our_port),
        listening([*other_python("onnx_server"), model_dir / "onnx" / "model.onnx"]) as (_, port),
    ):
        urls = {
            name: f"http://127.0.0.1:{at}{ROUTE}" for name, at in ((OURS, our_port), (PEER, port))
        }
        verdicts = [compare(context, urls, images[:rows]) for rows in ROWS]
    return all(verdicts)
