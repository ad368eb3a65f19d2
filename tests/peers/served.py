"""Trains a small job, serves it on loopback, and asks it as a client would."""

import base64
import contextlib
import csv
import io
import json
import os
import subprocess

import numpy as np
import requests
from exported import BUILD, holdfast
from PIL import Image

PROGRAM = BUILD / "holdfast"
JSON, LINES, CSV = "application/json", "application/jsonlines", "text/csv"
SECONDS = 60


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
