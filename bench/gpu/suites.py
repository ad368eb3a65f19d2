"""The C++ tests that need a GPU. A rehearsal gives them an emulated one, and shared memory."""

import json

from bench.gpu.rig import Rig
from bench.harness import verdict


def run_suite(rig: Rig, program: str, pattern: str) -> bool:
    """A test that fails raises BenchError, with all that the program has printed."""
    report = rig.scratch / f"{program}.json"
    rig.run(rig.command(program, f"--gtest_filter={pattern}", f"--gtest_output=json:{report}"), 100)
    suites = json.loads(report.read_text())["testsuites"]
    tests = [test for suite in suites for test in suite["testsuite"]]
    skipped = [test["name"] for test in tests if test["result"] != "COMPLETED"]
    for name in skipped:
        print(f"  skipped: {name}")
    passed = len(tests) - len(skipped)
    return verdict(f"{passed} tests passed", passed > 0)


def check_operations(rig: Rig) -> bool:
    return run_suite(rig, "gpu_test", "Gpu*:Bf16.*Gpu*:ResidentModel.*")


def check_collectives(rig: Rig) -> bool:
    return run_suite(rig, "collectives_test", "*/gpu_*" if rig.gpus else "*/shared_memory")
