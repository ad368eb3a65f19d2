"""SageMaker's and Google's contracts. Each of SageMaker's hosts has a root folder of its own."""

import json
import os
import random
import shutil
import signal
import socket
import struct
import subprocess
import zlib
from pathlib import Path
from typing import Any

import pytest
from loopback import Request, forward
from product import Host, eventually, output_of
from services import S3, Gcs

BAD_INPUT = 2
STOPPED = 143
ENDLESS = 10**9
EXPORT = ["model.json", "model.safetensors"]
# Its paths are those of the machine that it was written on.
JOB = """
[data]
train = "../data/train.csv"
eval = "../data/test.csv"

[features]
x = { type = "number" }
y = { type = "class", count = 2 }

[model]
layers = [
  { type = "dense", name = "hidden", input = "x", units = 8 },
  { type = "dense", units = 2 },
]
loss = { type = "softmax_cross_entropy", target = "y" }
metrics = ["accuracy"]

[train]
batch_size = 16
max_steps = 30
"""
AUTOENCODER = """
[features]
image = { type = "image", height = 4, width = 4, divide_by = 255 }

[model]
layers = [
  { type = "flatten", name = "pixels", input = "image" },
  { type = "dense", name = "encoding", units = 3 },
  { type = "dense", units = 48, activation = "sigmoid" },
]
loss = { type = "mean_squared_error", target = "pixels" }
outputs = ["encoding"]
"""


def table(seed: int) -> str:
    draw = random.Random(seed)
    values = [draw.uniform(-1, 1) for _ in range(400)]
    return "x,y\n" + "".join(f"{x:.3f},{int(x > 0)}\n" for x in values)


def plain_png(shade: int) -> bytes:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">2I5B", 4, 4, 8, 2, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress((b"\0" + bytes([shade, 255 - shade, 9]) * 4) * 4)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(pixels) + chunk(b"IEND")


def write_local_job(host: Host) -> str:
    host.write("data/train.csv", table(1))
    host.write("data/test.csv", table(2))
    return host.write("jobs/job.toml", JOB)


def calm_weights(host: Host, *flags: str) -> bytes:
    output_of(host.start("holdfast", "train", write_local_job(host), "--model-dir=calm", *flags))
    return (host.home / "calm/export/model.safetensors").read_bytes()


class Instance:
    """What SageMaker lays out for a container. Hosts are named by addresses on loopback."""

    def __init__(self, host: Host, index: int = 0, count: int = 1) -> None:
        self.host = host
        self.root = host.home / f"algo-{index + 1}"
        names = [f"127.0.0.{number + 2}" for number in range(count)]
        self.configure("resourceconfig", {"current_host": names[index], "hosts": names[::-1]})
        self.put("job/job.toml", JOB)
        self.put("training/train.csv", table(1))
        self.put("validation/test.csv", table(2))
        (self.root / "model").mkdir()

    def put(self, name: str, text: str) -> None:
        self.host.write(f"{self.root}/input/data/{name}", text)

    def remove(self, channel: str) -> None:
        shutil.rmtree(self.root / "input/data" / channel)

    def configure(self, name: str, content: object) -> None:
        self.host.write(f"{self.root}/input/config/{name}.json", json.dumps(content))

    def train(self, hyperparameters: dict[str, Any], **variables: str) -> subprocess.Popen[str]:
        self.configure("hyperparameters", hyperparameters)
        return self.start("train", **variables)

    def start(self, *arguments: str, **variables: str) -> subprocess.Popen[str]:
        variables |= {"HOLDFAST_SAGEMAKER_ROOT": self.root.name, "HOLDFAST_HOST": ""}
        return self.host.start("holdfast", *arguments, **variables)

    def refusal(self, hyperparameters: dict[str, Any], **variables: str) -> str:
        output = output_of(self.train(hyperparameters, **variables), BAD_INPUT)
        assert output.endswith("holdfast: " + self.failure())
        return self.failure()

    def failure(self) -> str:
        file = self.root / "output/failure"
        return file.read_text() if file.exists() else ""

    def model(self) -> list[str]:
        return sorted(os.listdir(self.root / "model"))

    def weights(self) -> bytes:
        return (self.root / "model/model.safetensors").read_bytes()

    def result(self) -> Any:
        return json.loads((self.root / "output/data/result.json").read_text())


def is_training(status: bytes | None, workers: int) -> bool:
    now = json.loads(status or '{"step": 0, "replicas": []}')
    return now["step"] > 0 and sum(each["slices"] > 0 for each in now["replicas"]) == workers


def test_hyperparameters_count_however_they_are_quoted(host: Host) -> None:
    instance = Instance(host)
    hyperparameters = {
        "seed": json.dumps(json.dumps("7")),
        "optimizer": json.dumps({"type": "sgd", "momentum": 0.5}),
        "optimizer.learning_rate": "{'type': 'constant', 'initial': 0.25}",
        "optimizer.nesterov": "True",
        "model.layers.hidden.activation": '"relu"',
        "model.metrics": "['accuracy']",
        "train.max_steps": "'20'",
        "train.batch_size": 8,
        "workers": '"2"',
        "sagemaker_program": '"train.py"',
    }
    assert "2 workers" in output_of(instance.train(hyperparameters))
    assert instance.model() == EXPORT
    assert instance.failure() == ""
    assert "accuracy" in instance.result()["eval"]
    assert (instance.root / "output/data/report.html").exists()
    assert list((instance.root / "output/tensorboard").rglob("*tfevents*"))
    assert instance.weights() == calm_weights(
        host,
        "--seed=7",
        "--set=optimizer={type=sgd, momentum=0.5, learning_rate=0.25, nesterov=true}",
        "--model.layers.hidden.activation=relu",
        "--train.max_steps=20",
        "--train.batch_size=8",
    )


def test_a_holdout_and_a_relative_model_dir_fit_the_layout(host: Host) -> None:
    instance = Instance(host)
    instance.put("job/job.toml", JOB.replace('eval = "../data/test.csv"', "holdout = 0.2"))
    assert "export alone" in instance.refusal({"model_dir": str(instance.root / "model/run")})
    output_of(instance.train({"model_dir": "first"}))
    assert instance.model() == EXPORT
    assert (instance.root / "checkpoints/first/result.json").exists()


def test_an_export_that_is_its_own_destination_stays_whole(host: Host) -> None:
    export = host.home / "out/export"
    command = ["holdfast", "train", write_local_job(host), "--model-dir=out"]
    output_of(host.start(*command, AIP_MODEL_DIR=str(export)))
    assert sorted(os.listdir(export)) == EXPORT


def test_the_job_comes_as_a_name_a_text_or_a_url(s3: S3, host: Host) -> None:
    instance = Instance(host)
    expected = calm_weights(host)
    s3.put("job.toml", JOB.encode())
    instance.put("job/other.toml", "")
    for job in ("job.toml", json.dumps(JOB), f"{s3.root}/job.toml"):
        output_of(instance.train({"job": job}))
        assert instance.weights() == expected
        shutil.rmtree(instance.root / "checkpoints")
        shutil.rmtree(instance.root / "model")
    assert "job.toml, other.toml" in instance.refusal({})
    assert "no job file at s3://" in instance.refusal({"job": f"{s3.root}/none.toml"})


def test_one_channel_may_hold_both_splits_or_have_any_name(host: Host) -> None:
    instance = Instance(host)
    instance.remove("validation")
    instance.put("training/test.csv", table(2))
    expected = calm_weights(host)
    output_of(instance.train({}))
    assert instance.weights() == expected
    assert instance.result()["eval"]

    shutil.rmtree(instance.root / "checkpoints")
    (instance.root / "input/data/training").rename(instance.root / "input/data/rows")
    output_of(instance.train({"data.train": "rows/train.csv", "data.eval": "rows/test.csv"}))
    assert instance.weights() == expected


def test_the_failure_file_names_the_cause(host: Host) -> None:
    instance = Instance(host)
    assert "epochs" in instance.refusal({"train.epohcs": "3"})
    assert "hyperparameter workers" in instance.refusal({"workers": "many"})
    output_of(instance.train({"optimizer": "{type=sgd, learning_rate=1e30}"}), 1)
    assert instance.failure().startswith("failed: ")
    assert instance.model() == []
    shutil.rmtree(instance.root / "checkpoints")
    output_of(instance.train({"train.max_steps": ENDLESS, "train.max_seconds": 0.3}), STOPPED)
    assert "train.max_seconds" in instance.failure()
    instance.configure("inputdataconfig", {"training": {"TrainingInputMode": "Pipe"}})
    assert "channel training is in Pipe mode" in instance.refusal({})
    instance.configure("inputdataconfig", {})
    instance.remove("job")
    assert "there is no job file" in instance.refusal({})


def test_a_spot_stop_saves_and_another_instance_resumes(host: Host) -> None:
    first = Instance(host)
    job = first.train({"train.max_steps": ENDLESS, "workers": 1})
    status = first.root / "checkpoints/control/status.json"
    eventually(lambda: status.exists() and is_training(status.read_bytes(), 1))
    job.terminate()
    output_of(job, STOPPED)
    assert (first.failure(), first.model()) == ("", [])

    saved = first.result()["steps"]
    shutil.move(first.root / "checkpoints", host.home / "synced")
    shutil.rmtree(first.root)
    second = Instance(host)
    shutil.copytree(host.home / "synced", second.root / "checkpoints")
    output = output_of(second.train({"train.max_steps": saved + 5}))
    assert f"resuming from the checkpoint of step {saved}\n" in output
    assert second.weights() == calm_weights(host, f"--train.max_steps={saved + 5}")


def test_several_hosts_are_told_at_once_what_they_need(s3: S3, host: Host) -> None:
    instance = Instance(host, 1, 2)
    refusal = instance.refusal({})
    assert "s3://" in refusal and "HOLDFAST_KEY" in refusal
    assert "s3://" not in instance.refusal({"model_dir": s3.root})
    instance.configure("inputdataconfig", {"training": {"S3DistributionType": "ShardedByS3Key"}})
    assert "FullyReplicated" in instance.refusal({"model_dir": s3.root}, HOLDFAST_KEY="secret")
    assert s3.front.requests == []


def test_several_hosts_meet_in_a_bucket_and_outlive_a_spot_stop(s3: S3, host: Host) -> None:
    instances = [Instance(host, index, 2) for index in range(2)]

    def start(steps: int) -> list[subprocess.Popen[str]]:
        hyperparameters = {
            "model_dir": json.dumps(f"{s3.root}/runs"),
            "train.max_steps": steps,
            "_tuning_objective_metric": "accuracy",
        }
        variables = {"HOLDFAST_KEY": "secret", "TRAINING_JOB_NAME": "tuning-001"}
        return [each.train(hyperparameters, **variables) for each in reversed(instances)]

    jobs = start(ENDLESS)
    eventually(lambda: is_training(s3.get("runs/tuning-001/control/status.json"), 2))
    status = json.loads(s3.get("runs/tuning-001/control/status.json") or "")
    servers = {each["host"] for each in status["replicas"] if each["role"] == "ps"}
    assert servers == {"127.0.0.2", "127.0.0.3"}
    for job in jobs:
        job.send_signal(signal.SIGTERM)
    for job in jobs:
        output_of(job, STOPPED)
    saved = instances[0].result()["steps"]
    assert saved >= status["step"]
    assert [each.failure() for each in instances] == ["", ""]

    outputs = [output_of(job) for job in start(saved + 50)]
    assert "".join(outputs).count("eval_accuracy=") == 1
    assert [each.model() for each in instances] == [EXPORT, []]
    assert instances[0].weights() == calm_weights(host, f"--train.max_steps={saved + 50}")
    assert s3.get("runs/tuning-001/control/key") is None


def test_an_autoencoder_trains_and_serves_its_encoding(host: Host) -> None:
    instance = Instance(host)
    instance.remove("training")
    instance.remove("validation")
    instance.put("job/job.toml", AUTOENCODER)
    pictures = instance.root / "input/data/train"
    pictures.mkdir()
    for shade in range(64):
        (pictures / f"{shade}.png").write_bytes(plain_png(4 * shade))
    output = output_of(instance.train({"train.epochs": "3", "log_format": "json"}))
    assert json.loads(output.splitlines()[-1])["message"].startswith("finished: 6 steps")
    assert instance.model() == EXPORT

    model = str(instance.root / "model")
    output = output_of(host.start("holdfast", "predict", model, f"--data={pictures}/7.png"))
    (line,) = [line for line in output.splitlines() if line.startswith("{")]
    encoding = json.loads(line)["encoding"]
    assert len(encoding) == 3

    shutil.rmtree(instance.root / "checkpoints")
    server = instance.start("serve", SAGEMAKER_BIND_TO_PORT="0")
    assert server.stdout
    address = next(line for line in server.stdout if "listening at http://127.0.0.1:" in line)
    port = int(address.rsplit(":", 1)[1])
    assert forward(port, Request("GET", "/ping")).status == 200
    picture = Request("POST", "/invocations", {"content-type": "image/png"}, plain_png(4 * 7))
    reply = json.loads(forward(port, picture).body)
    assert reply["predictions"] == [{"encoding": pytest.approx(encoding)}]
    server.terminate()
    output_of(server)


@pytest.fixture
def metric_file(host: Host) -> Path:
    file = host.home / "hypertune/output.metrics"
    host.variables["CLOUD_ML_HP_METRIC_FILE"] = str(file)
    return file


@pytest.mark.usefixtures("metric_file")
def test_vertex_ai_gets_its_model_and_curves(gcs: Gcs, host: Host) -> None:
    job = write_local_job(host)
    gcs.put("base/3/checkpoints/tensorboard/old/events.out.tfevents.1.a", b"curve")
    folders = {"MODEL": "model", "CHECKPOINT": "checkpoints", "TENSORBOARD_LOG": "logs"}
    variables = {f"AIP_{key}_DIR": f"{gcs.root}/base/3/{name}/" for key, name in folders.items()}
    with socket.socket() as first, socket.socket() as second:
        cluster = {}
        for pool, reservation in (("workerpool0", first), ("workerpool2", second)):
            reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            reservation.bind(("127.0.0.1", 0))
            cluster[pool] = [f"127.0.0.1:{reservation.getsockname()[1]}"]
        specs = [
            json.dumps({"cluster": cluster, "task": {"type": pool, "index": 0, "trial": "3"}})
            for pool in cluster
        ]
        tasks = [
            host.start("holdfast", "train", job, "--seed=2", CLUSTER_SPEC=spec, **variables)
            for spec in specs
        ]
        for task in tasks:
            output_of(task)
    assert gcs.get("base/3/model/model.safetensors") == calm_weights(host, "--seed=2")
    assert gcs.get("base/3/model/model.json")
    assert gcs.get("base/3/logs/old/events.out.tfevents.1.a") == b"curve"
    assert gcs.get("base/3/checkpoints/result.json")


def test_a_job_dir_has_a_folder_for_each_trial(host: Host, metric_file: Path) -> None:
    job = write_local_job(host)
    for folder, variables in (
        ("runs", {"TF_CONFIG": '{"task": {"trial": 1}}'}),
        ("runs/2/", {"CLOUD_ML_TRIAL_ID": "2"}),
    ):
        output_of(host.start("holdfast", "train", job, "--job-dir", folder, **variables))
    assert sorted(os.listdir(host.home / "runs")) == ["1", "2"]
    scores = json.loads((host.home / "runs/2/result.json").read_text())["eval"]
    loss, accuracy = map(json.loads, metric_file.read_text().splitlines())
    assert (loss["trial"], loss["global_step"]) == ("2", "30")
    assert float(loss["eval_loss"]) == pytest.approx(scores["loss"])
    assert float(accuracy["eval_accuracy"]) == pytest.approx(scores["accuracy"])

    def refusal(**variables: str) -> str:
        return output_of(
            host.start("holdfast", "train", job, "--job-dir=x", **variables), BAD_INPUT
        )

    assert "CLUSTER_SPEC is not valid JSON" in refusal(CLUSTER_SPEC="{")
    assert "could not be left in" in refusal(AIP_MODEL_DIR=f"{job}/model")
