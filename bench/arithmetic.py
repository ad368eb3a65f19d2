"""The rate of large fp32 matmuls on all cores, which bounds every model's speed."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from bench.harness import Context, run, summary

SIDE = 1024
SECONDS = 2


def flops_of_one_core() -> float:
    left, right, product = np.ones((3, SIDE, SIDE), np.float32)
    began, count = time.monotonic(), 0
    while time.monotonic() < began + SECONDS:
        np.matmul(left, right, out=product)
        count += 1
    return 2 * SIDE**3 * count / (time.monotonic() - began)


def measure(context: Context) -> bool:
    def flops_on(core: int) -> float:
        return float(run(["taskset", "--cpu-list", str(core), sys.executable, "-m", __name__]))

    cores = os.sched_getaffinity(0)
    with ThreadPoolExecutor(len(cores)) as pool:
        rates = [sum(pool.map(flops_on, cores)) / 1e9 for _ in range(context.rounds)]
    print(f"  {summary(rates, '.0f')} GFLOP/s")
    return True


if __name__ == "__main__":
    print(flops_of_one_core())
