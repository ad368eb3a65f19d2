"""`holdfast serve --follow` on a model directory in a bucket."""

import http.client
import json
import re

from loopback import TIMEOUT, answer
from product import Host, eventually, output_of
from services import S3

JOB = """
[data]
train = "clicks.csv"
[features]
user = { type = "id" }
clicked = { type = "class", count = 2 }
[model]
layers = [{ type = "linear", input = "user" }]
loss = { type = "sigmoid_cross_entropy", target = "clicked" }
[train]
batch_size = 8
"""
CLICKS = "user,clicked\n" + "".join(f"u{row % 50},{row % 2}\n" for row in range(200))
STATUS = r"^GET .*/control/status.json"


def test_a_bucket_is_followed_with_one_request_a_poll(s3: S3, host: Host) -> None:
    out = f"{s3.root}/out"
    host.write("job.toml", JOB)
    host.write("clicks.csv", CLICKS)
    server = host.start("holdfast", "serve", out, "--follow", "--port=0")
    assert server.stdout
    waiting = re.search(r"waiting .* http://127.0.0.1:(\d+)", server.stdout.readline())
    assert waiting

    def ask() -> tuple[str, list[object]]:
        connection = http.client.HTTPConnection("127.0.0.1", int(waiting[1]), timeout=TIMEOUT)
        connection.request("POST", "/invocations", CLICKS, {"Content-Type": "text/csv"})
        response = connection.getresponse()
        body = json.load(response)
        connection.close()
        return response.getheader("Holdfast-Model-Version", ""), body.get("predictions")

    version = ""
    for steps in (3, 6):
        flags = [f"--model-dir={out}", "--workers=1", f"--train.max_steps={steps}"]
        output_of(host.start("holdfast", "train", "job.toml", *flags))
        eventually(lambda last=version: (now := ask()[0]) != last and now.startswith("export-"))
        version, answers = ask()
        lines = output_of(host.start("holdfast", "predict", out, "--data=clicks.csv")).splitlines()
        assert answers == [json.loads(line) for line in lines if line.startswith("{")]

    eventually(lambda: all(request.matches(STATUS) for request in s3.front.requests[-3:]))
    s3.front.inject(STATUS, answer(403), answer(403))
    while "status.json" not in (line := server.stdout.readline()):
        assert line
    assert f"still serving version {version}" in line
    eventually(lambda: not s3.front.faults)
    assert ask() == (version, answers)
    server.terminate()
    assert "status.json" not in output_of(server)
