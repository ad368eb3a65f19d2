"""The processes that `fit` forks."""

import os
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
