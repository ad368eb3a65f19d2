"""`fit` on emulated GPUs, which round as the CPU does. emulated_cuda.py says what that shows."""

import json
import os
import struct
import subprocess
import sys
from pathlib import Path

import holdfast
import nets
import pytest
from disturb import kill_each_worker_and_stop, status_when, workers_of
from holdfast._native import COMMAND
from nets import export_of

SCRIPT = [sys.executable, Path(__file__).with_name("emulated_cuda.py")]
FOREVER = 20_000


@pytest.fixture
def host(tmp_path):
    """The options of Popen for a host with so many GPUs."""
    stand_ins = os.environ.get("HOLDFAST_STAND_INS", "")
    if not Path(stand_ins, "libholdfast_cuda.so").exists():
        pytest.skip("the emulated GPU is not built; scripts/test builds it")

    def options(gpus, **variables):
        variables |= {"LD_LIBRARY_PATH": stand_ins, "EMULATED_GPUS": ",".join(["90"] * gpus)}
        return {"env": os.environ | variables, "cwd": tmp_path}

    return options


def command(name, folder, **options):
    return [*SCRIPT, name, folder, json.dumps(options)]


def output_of(command, status=0, **options):
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=240, **options
    )
    assert done.returncode == status, done.stdout
    return done.stdout


def on_the_cpu(name, folder, **options):
    result = holdfast.fit(**nets.job(name) | options, workers=1, model_dir=folder)
    return export_of(folder), result.eval


def outcome(folder):
    return export_of(folder), json.loads((folder / "result.json").read_text())["eval"]


@pytest.mark.parametrize(
    ("launcher", "name", "servers", "cluster"),
    [
        ([], "cnn", None, "all-reduce among 2 workers"),
        ([], "transformer", 1, "2 workers, 1 server"),
        (["mpirun", "-np", "2"], "cnn+muon", None, "all-reduce among 2 workers"),
    ],
)
def test_each_gpu_has_a_worker_and_a_slice(tmp_path, host, launcher, name, servers, cluster):
    folder, settings = tmp_path / "out", {"eval.every_steps": 10}
    script = command(name, folder, slices=None, servers=servers, settings=settings)
    output = output_of([*launcher, *script], **host(2))
    assert f"in 2 slices; {cluster}" in output
    assert "workers compute on 2 GPUs" in output
    assert "computes on GPU 1" in (folder / "logs/worker-1.log").read_text()
    assert outcome(folder) == on_the_cpu(name, tmp_path / "cpu", slices=2)


@pytest.mark.parametrize("name", ["wide", "wide+adafactor"])
def test_a_loss_leaves_no_trace(tmp_path, host, name):
    folder = tmp_path / "out"
    steps = kill_each_worker_and_stop(command(name, folder, steps=FOREVER), folder, 2, **host(2))
    assert "over NCCL" in (folder / "logs/worker-0.log").read_text()
    output_of(command(name, folder, steps=steps + 2), **host(1))
    assert outcome(folder) == on_the_cpu(name, tmp_path / "cpu", steps=steps + 2)


def test_the_end_of_a_gradient_leaves_during_the_backward_pass(tmp_path, host):
    output_of(command("wide", tmp_path / "alone", steps=3), **host(1))
    assert not (tmp_path / "paused").exists()
    output_of(command("wide", tmp_path / "out", steps=3), **host(2))
    assert (tmp_path / "paused").exists()
    assert outcome(tmp_path / "out") == outcome(tmp_path / "alone")


def test_the_core_copies_nothing_in_a_steady_step_and_replaces_a_failed_gpu(tmp_path, host):
    folder = tmp_path / "out"
    (tmp_path / "traffic").mkdir()
    options = {"steps": FOREVER, "clip_norm": None, "settings": {"checkpoint.every_seconds": 3600}}

    def traffic_at(is_wanted):
        status = status_when(folder, script, is_wanted)
        counts = tmp_path / f"traffic/{workers_of(status)[0]['pid']}"
        return status["step"], struct.unpack("2Q", counts.read_bytes())

    def uses_nccl(status):
        return status["step"] > 0 and "over NCCL" in (folder / "logs/worker-0.log").read_text()

    train = command("cnn+adafactor", folder, **options)
    with subprocess.Popen(train, **host(2, EMULATED_TRAFFIC="traffic")) as script:
        try:
            first, before = traffic_at(uses_nccl)
            assert before[0] > 0
            assert traffic_at(lambda status: status["step"] > first + 50)[1] == before
            (tmp_path / "torch-fault").touch()
            status_when(folder, script, lambda status: status["recoveries"] == 1)
            subprocess.run([COMMAND, "stop", folder], check=True, timeout=60)
            assert script.wait(timeout=60) == 143
        finally:
            script.kill()
    assert "uncorrectable ECC error" in (folder / "events.jsonl").read_text()


def test_a_job_that_fails_on_a_gpu_takes_the_cpu_unless_told_not_to(tmp_path, host):
    broken = host(2, EMULATED_TORCH_ERROR="tensors on two devices")
    output = output_of(command("cnn", tmp_path / "out", slices=None), **broken)
    assert "failed its trial on GPU 0: RuntimeError: tensors on two devices" in output
    assert "workers compute on the CPU" in output
    assert outcome(tmp_path / "out") == on_the_cpu("cnn", tmp_path / "cpu", slices=None)

    cuda = command("cnn", tmp_path / "cuda", settings={"train.device": "cuda"})
    assert output_of(cuda, status=1, **broken).endswith("RuntimeError: tensors on two devices\n")
    assert "has no GPU to use: CUDA sees no GPU" in output_of(cuda, status=1, **host(0))
