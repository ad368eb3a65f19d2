"""One `holdfast chaos` of the soak: its command, the watch on it, and its verdict."""

import contextlib
import json
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.harness import verdict
from bench.holdfast import PROGRAM
from bench.soak.footprints import Footprints
from bench.usage import parent_of

ROLES = ("worker", "ps", "master")
# A restart hides these from the weights. Chaos itself causes only signals 9 and 15.
CRASH = re.compile(r"(was killed by signal (?!9\b)\d+|exited with status \d+|failed \().*")


@dataclass(frozen=True)
class Setup:
    name: str
    copies: int
    roles: tuple[str, ...]
    kinds: str
    faults: int
    job: str = "dense.toml"
    """A toy job's file, or "fit" for the PyTorch script."""
    servers: int = 3
    hosts: int = 1

    def long_lived(self) -> list[str]:
        present = [role for role in ROLES if role != "ps" or self.servers > 0]
        spared = [role for role in present if role not in self.roles]
        return ["supervisor", *spared] if self.hosts == 1 else []

    def subject(self, jobs: Path, runs: Path, steps: int) -> list[str | Path]:
        """The end of chaos's command line."""
        if self.job == "fit":
            script = [sys.executable, "-P", "-m", "bench.soak.toy_fit"]
            return ["--", *script, runs, str(steps), str(self.servers)]
        cluster = f"--hosts={self.hosts}" if self.hosts > 1 else "--workers=3"
        return [jobs / self.job, cluster, f"--ps={self.servers}", f"--set=train.max_steps={steps}"]


class Trial:
    """Starts at once. `close` ends it, and with it the job."""

    def __init__(self, setup: Setup, jobs: Path, folder: Path, steps: int, seed: int) -> None:
        self.setup = setup
        self.steps = steps
        self._folder = folder
        self._footprints = Footprints()
        self._faults_told = 0
        folder.mkdir()
        runs = folder / "runs"
        # A script trains in the directory itself.
        self._status = (runs if setup.job == "fit" else runs / "disturbed") / "control/status.json"
        command: list[str | Path] = [PROGRAM, "chaos", "--model-dir", runs, "--json"]
        command += [f"--set=cluster.ps_copies={setup.copies}", f"--seed={seed}", "--every=0.1"]
        command += [f"--roles={','.join(setup.roles)}", f"--faults={setup.kinds}"]
        command += [f"--count={setup.faults}", *setup.subject(jobs, runs, steps)]
        with (folder / "report.json").open("w") as report, (folder / "chaos.txt").open("w") as log:
            self._process = subprocess.Popen(command, stdout=report, stderr=log)

    def close(self) -> None:
        self._process.terminate()
        self._process.wait(timeout=60)

    def is_running(self) -> bool:
        return self._process.poll() is None

    def progress(self) -> str:
        told = self._faults_told
        return f"{self.setup.name}: " + (f"{told} faults" if told else "calm run")

    def sample(self) -> None:
        self._faults_told = (self._folder / "chaos.txt").read_text().count(": fault ")
        if not 0 < self._faults_told < self.setup.faults:
            return
        with contextlib.suppress(OSError):
            replicas = json.loads(self._status.read_text())["replicas"]
            for replica in replicas:
                self._footprints.sample(replica["role"], replica["pid"])
            self._footprints.sample("supervisor", parent_of(replicas[0]["pid"]))

    def report(self) -> dict[str, Any]:
        text = (self._folder / "report.json").read_text()
        if not text:
            return {"passed": False, "error": (self._folder / "chaos.txt").read_text()}
        report: dict[str, Any] = json.loads(text)
        return report

    def landed(self) -> int:
        """The faults of a run that has passed."""
        report = self.report()
        return len(report["faults"]) if report["passed"] else 0

    def judge(self) -> bool:
        report = self.report()
        if not report["passed"]:
            return verdict(report["error"], False)
        faults = report["faults"]
        for key in ("role", "kind", "scope"):
            counts = sorted(Counter(fault[key] for fault in faults).items())
            print("  " + ", ".join(f"{count} {name}" for name, count in counts))
        print(
            f"  {report['calm']['steps']:,} steps, the last fault at {faults[-1]['step']:,}; "
            f"{report['calm']['seconds']:.0f} s calm, {report['disturbed']['seconds']:.0f} s "
            f"disturbed; {len(report['other_recoveries'])} recoveries besides"
        )
        crashes = [
            f"{log.name}: {crash[0]}"
            for log in self._folder.glob("runs/*/logs/supervisor-*.log")
            for crash in CRASH.finditer(log.read_text())
        ]
        verdicts = [
            verdict("the same bytes", report["same_bytes"]),
            verdict(" ".join(["no crash of its own", *crashes[:3]]), not crashes),
        ]
        return all(verdicts)

    def judge_memory(self) -> bool:
        verdicts = []
        for role in self.setup.long_lived():
            text, is_level = self._footprints.compare(role)
            verdicts.append(verdict(f"level {text}", is_level))
        return all(verdicts)
