"""One script under chaos and mpirun."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from holdfast._native import COMMAND

# Its arguments are the model directory, and the steps of each call of fit.
SCRIPT = """
import sys, time, torch, holdfast

def step(model, batch):
    time.sleep(0.002)  # So that the job lasts, on any machine.
    return torch.nn.functional.mse_loss(model(batch[0]), batch[1])

for steps in sys.argv[2:]:
    torch.manual_seed(0)
    data = torch.utils.data.TensorDataset(torch.randn(64, 4), torch.randn(64, 1))
    model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Dropout(), torch.nn.Linear(8, 1))
    result = holdfast.fit(
        model, step, data, optimizer=torch.optim.Adam(model.parameters()), model_dir=sys.argv[1],
        batch_size=8, slices=2, steps=int(steps), workers=2,
        eval_data=list(zip(torch.randn(8, 4), torch.randn(8, 1))),
        settings={"eval.every_steps": 100},
    )
    sys.stdout.write(f"returned {result.steps} {result.is_chief}\\n")
"""
STEPS = "900"
WEIGHTS = "export/model.safetensors"


def run(folder: Path, *command: str | Path, status: int = 0) -> subprocess.CompletedProcess[str]:
    (folder / "train.py").write_text(SCRIPT)
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def returns(done: subprocess.CompletedProcess[str]) -> list[str]:
    return sorted(line for line in done.stdout.splitlines() if line.startswith("returned"))


@pytest.fixture(scope="module")
def trial(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A folder with chaos's report, and its two runs in out/."""
    folder = tmp_path_factory.mktemp("trial")
    faults = ["--roles=worker,ps,master,evaluator", "--faults=kill", "--count=4", "--every=0.01"]
    script = [sys.executable, "train.py", "out", STEPS]
    done = run(folder, COMMAND, "chaos", "--model-dir=out", "--json", *faults, "--", *script)
    (folder / "report.json").write_text(done.stdout)
    return folder


def test_chaos_disturbs_every_role(trial: Path) -> None:
    report = json.loads((trial / "report.json").read_text())
    assert report["same_bytes"] is True
    assert {fault["role"] for fault in report["faults"]} == {"worker", "ps", "master", "evaluator"}


def test_the_master_moves_when_chaos_kills_its_host(trial: Path, tmp_path: Path) -> None:
    faults = [
        "--hosts=3",
        "--roles=master",
        "--faults=kill",
        "--count=1",
        "--every=0.2",
        "--seed=2",
    ]
    script = [sys.executable, "train.py", "out", STEPS]
    done = run(tmp_path, COMMAND, "chaos", "--model-dir=out", "--json", *faults, "--", *script)
    (fault,) = json.loads(done.stdout)["faults"]
    assert (fault["scope"], fault["role"]) == ("host", "master")
    disturbed = tmp_path / "out/disturbed"
    assert "taking over from the master on 127.0.0.1" in (disturbed / "output.txt").read_text()
    assert (disturbed / WEIGHTS).read_bytes() == (trial / "out/calm" / WEIGHTS).read_bytes()


def test_chaos_refuses_a_script_that_trains_elsewhere(tmp_path: Path) -> None:
    script = [sys.executable, "train.py", "mine", STEPS]
    done = run(tmp_path, COMMAND, "chaos", "--model-dir=out", "--", *script, status=2)
    assert "the script trains in mine, but chaos watches" in done.stderr
    assert not (tmp_path / "mine").exists()


def test_ranks_of_mpirun_may_call_fit_twice(trial: Path, tmp_path: Path) -> None:
    done = run(tmp_path, "mpirun", "-np", "2", sys.executable, "train.py", "out", "100", STEPS)
    assert returns(done) == [
        f"returned {n} {chief}" for n in (100, STEPS) for chief in (False, True)
    ]
    assert (tmp_path / "out" / WEIGHTS).read_bytes() == (trial / "out/calm" / WEIGHTS).read_bytes()
