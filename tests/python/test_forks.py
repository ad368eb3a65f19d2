"""The processes that `fit` forks."""

import gc
import os
import tempfile
import time

import nets
import torch
from holdfast._torch import forks

MODEL = nets.job("cnn")["model"]


def compute():
    torch.set_num_threads(1)
    for size in (6, 5):
        MODEL(torch.ones(size, 1, 8, 8)).sum().backward()


def test_a_fork_can_compute_at_any_moment_after_a_thread_has():
    for attempt in range(60):
        forks.start_thread(compute).result()
        # This varies the moment, and waits for nothing.
        time.sleep(attempt % 10 * 3e-5)
        child = forks.fork(lambda: forks.start_thread(compute).result(timeout=20))
        assert os.waitpid(child, 0)[1] == 0


def test_a_fork_does_not_finalize_its_parents_garbage(tmp_path):
    log = (tmp_path / "log").open("w")
    log.write("once")
    scratch = tempfile.TemporaryDirectory(dir=tmp_path)
    gc.disable()
    try:
        cycle = [log, scratch]
        cycle.append(cycle)
        del log, scratch, cycle
        forks.call(gc.collect)
        assert len(list(tmp_path.iterdir())) == 2
        assert (tmp_path / "log").read_text() == ""
    finally:
        gc.enable()


def test_a_fork_starts_whenever_a_collection_is_due():
    thresholds = gc.get_threshold()
    gc.collect()
    try:
        for allocations in range(1, 100):
            gc.collect(0)
            gc.set_threshold(allocations)
            cycle = [open(__file__, "rb", buffering=0) for _ in range(2)]  # noqa: SIM115
            cycle.append(cycle)
            del cycle
            assert forks.call(gc.isenabled)
            assert gc.isenabled()
    finally:
        gc.set_threshold(*thresholds)
