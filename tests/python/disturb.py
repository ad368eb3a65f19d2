"""Watches a script that trains, and kills its workers."""

import json
import os
import signal
import subprocess
import time

from holdfast._native import COMMAND


def status_when(folder, script, is_wanted):
    deadline = time.monotonic() + 120
    while script.poll() is None and time.monotonic() < deadline:
        asked = subprocess.run(
            [COMMAND, "status", folder, "--json"], capture_output=True, check=False
        )
        status = json.loads(asked.stdout or "{}")
        if "replicas" in status and is_wanted(status):
            return status
        time.sleep(0.05)
    raise AssertionError("the job never came to the wanted state")


def workers_of(status):
    return [replica for replica in status["replicas"] if replica["role"] == "worker"]


def kill_each_worker_and_stop(command, folder, workers, **options):
    """Each dies once all train again, so that every copy of the state has been handed over.

    Returns the step at which the job has stopped.
    """

    def trains_after(step):
        def is_wanted(status):
            states = [worker["state"] for worker in workers_of(status) if worker["slices"]]
            return (
                status["step"] > step
                and states == ["running"] * workers
                and not lost & {worker["pid"] for worker in workers_of(status)}
            )

        return status_when(folder, script, is_wanted)

    lost = set()
    with subprocess.Popen(command, **options) as script:
        try:
            status = trains_after(2)
            for index in range(workers):
                lost.add(victim := workers_of(status)[index]["pid"])
                os.kill(victim, signal.SIGKILL)
                status = trains_after(trains_after(status["step"])["step"])
            subprocess.run([COMMAND, "stop", folder], check=True, timeout=120)
            assert script.wait(timeout=60) == 143
        finally:
            script.kill()
    result = json.loads((folder / "result.json").read_text())
    assert [recovery["steps_replayed"] for recovery in result["recoveries"]] == [0] * workers
    return result["steps"]
