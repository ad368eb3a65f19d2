"""The export of `fit` depends on the job and the data alone."""

import functools
import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import holdfast
import nets
import pytest
import torch
from disturb import status_when
from holdfast._native import COMMAND
from nets import export_of

NAMES = ["cnn", "lstm", "transformer"]
SCRIPT = [sys.executable, nets.__file__]


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    @functools.cache
    def export(name):
        folder = tmp_path_factory.mktemp(name)
        result = holdfast.fit(**nets.job(name), workers=1, model_dir=folder)
        return export_of(folder), result.eval

    return export


@pytest.mark.parametrize(("workers", "servers"), [(1, 0), (2, 1), (3, 2), (3, 0)])
@pytest.mark.parametrize("name", NAMES)
def test_any_workers_and_servers(tmp_path, calm, name, workers, servers):
    result = holdfast.fit(**nets.job(name), workers=workers, servers=servers, model_dir=tmp_path)
    assert (export_of(tmp_path), result.eval) == calm(name)


def test_another_seed_gives_other_bytes(tmp_path, calm):
    holdfast.fit(**nets.job("cnn"), seed=1, model_dir=tmp_path)
    assert export_of(tmp_path) != calm("cnn")[0]


@pytest.mark.parametrize("name", NAMES)
def test_resuming_from_other_initial_weights(tmp_path, calm, name):
    holdfast.fit(**nets.job(name) | {"steps": 7}, model_dir=tmp_path)
    again = nets.job(name)
    for tensor in again["model"].parameters():
        torch.nn.init.normal_(tensor)
    holdfast.fit(**again, servers=0, model_dir=tmp_path)
    assert export_of(tmp_path) == calm(name)[0]


def free_ports(count):
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


def tasks_of(launcher):
    """The command's prefix and the variables of each process that the launcher would start."""
    if launcher == "mpirun":
        return [(["mpirun", "-np", "2"], {})]
    if launcher == "torchrun":
        place = ["--master-addr=127.0.0.1", f"--master-port={free_ports(1)[0]}", "--no-python"]
        return [([sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *place], {})]
    if launcher == "srun":
        common = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_NUM_NODES": "1", "SLURM_NODEID": "0"}
        return [([], common | {"SLURM_PROCID": n, "SLURM_LOCALID": n}) for n in "01"]
    if launcher == "PyTorchJob":
        common = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "23456"}
        return [([], common | {"RANK": n}) for n in "01"]
    roles = ["chief", "worker", "ps"]
    cluster = {role: [f"127.0.0.1:{port}"] for role, port in zip(roles, free_ports(3), strict=True)}
    configs = [{"cluster": cluster, "task": {"type": role, "index": 0}} for role in roles]
    return [([], {"TF_CONFIG": json.dumps(config)}) for config in configs]


def launch(launcher, command):
    """Each process's exit status, and all of their output."""
    with ExitStack() as stack:
        processes = []
        for prefix, variables in tasks_of(launcher):
            process = subprocess.Popen(
                [*prefix, *command],
                env=os.environ | variables,
                text=True,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
            stack.callback(process.terminate)
            processes.append(process)
        output = "".join(process.communicate(timeout=240)[0] for process in processes)
        return [process.returncode for process in processes], output


@pytest.mark.parametrize(
    ("launcher", "name", "servers"),
    [
        ("mpirun", "cnn", None),
        ("mpirun", "transformer", 0),
        ("mpirun", "transformer+muon", None),
        ("srun", "lstm", None),
        ("TF_CONFIG", "transformer", None),
        ("torchrun", "cnn", 0),
        ("PyTorchJob", "lstm", None),
    ],
)
def test_launchers(tmp_path, calm, launcher, name, servers):
    cluster = json.dumps({"workers": 3, "servers": servers})
    statuses, output = launch(launcher, [*SCRIPT, name, tmp_path, cluster])
    assert set(statuses) == {0}, output
    assert export_of(tmp_path) == calm(name)[0]
    returned = re.findall(r"returned chief=(\w+) steps=20 weights=(\S+)", output)
    assert len(returned) == (3 if launcher == "TF_CONFIG" else 2), output
    assert [chief for chief, _ in returned].count("True") == 1
    assert len({weights for _, weights in returned}) == 1


def test_mpirun_shows_one_traceback(tmp_path):
    code = (
        f"import sys; sys.path.insert(0, {str(Path(nets.__file__).parent)!r})\n"
        "import nets, holdfast\n"
        "holdfast.fit(**nets.job('lstm') | {'step': lambda *_: 1 / 0}, model_dir=sys.argv[1])"
    )
    statuses, output = launch("mpirun", [sys.executable, "-c", code, tmp_path])
    assert statuses != [0]
    assert output.count("The above exception was the direct cause") == 1, output


@pytest.mark.parametrize(
    ("name", "servers"), [("cnn", 2), ("lstm", 1), ("transformer", 0), ("cnn+muon", 0)]
)
def test_chaos(tmp_path, name, servers):
    settings = {"eval.every_steps": 100}
    options = json.dumps({"steps": 500, "workers": 2, "servers": servers, "settings": settings})
    folder = tmp_path / "out"
    command = [COMMAND, "chaos", "--model-dir", folder, "--", *SCRIPT, name, folder, options]
    done = subprocess.run(command, capture_output=True, text=True, timeout=280, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def children_of(pid):
    return {int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()}


def test_a_lost_template_ctrl_c_and_stop(tmp_path):
    folder = tmp_path / "disturbed"
    command = [*SCRIPT, "lstm", folder, json.dumps({"steps": None, "epochs": 3000, "workers": 2})]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as script:
        try:
            replicas = status_when(folder, script, lambda status: status["step"] > 0)["replicas"]
            (supervisor,) = children_of(script.pid)
            (template,) = children_of(supervisor) - {replica["pid"] for replica in replicas}
            os.kill(template, signal.SIGKILL)
            workers = {replica["pid"] for replica in replicas if replica["role"] == "worker"}
            for worker in workers:
                os.kill(worker, signal.SIGKILL)
            lost_at = status_when(folder, script, lambda status: status["recoveries"] == 2)["step"]
            status_when(folder, script, lambda status: status["step"] > lost_at)
        finally:
            script.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in script.communicate(timeout=60)[1]
    saved = json.loads((folder / "result.json").read_text())["steps"]
    assert saved > lost_at

    with subprocess.Popen(command) as script:
        try:
            status_when(folder, script, lambda status: status["step"] > saved)
            subprocess.run([COMMAND, "stop", folder], check=True, timeout=60)
            assert script.wait(timeout=60) == 143
        finally:
            script.kill()

    steps = json.loads((folder / "result.json").read_text())["steps"] + 3
    for model_dir in (folder, tmp_path / "calm"):
        holdfast.fit(**nets.job("lstm") | {"steps": steps}, model_dir=model_dir)
    assert export_of(folder) == export_of(tmp_path / "calm")
