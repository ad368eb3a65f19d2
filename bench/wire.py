"""Pushes and pulls of 64 MB between two processes over TCP, against iperf3 on loopback."""

import json
import socket
import statistics
import subprocess
from collections import defaultdict

from bench import holdfast
from bench.harness import BenchError, Context, run, summary, verdict

PAYLOAD_BYTES = 64_000_000
SECONDS = 1
TARGET_SHARE = 0.8
LOOPBACK = "127.0.0.1"
MOVER = holdfast.PROGRAM.parent / "core" / "net" / "wire_bench"
IPERF_SETTINGS = {
    "iperf3": [],
    "iperf3, Reno": ["--congestion", "reno"],
    "iperf3, tuned": ["--congestion", "reno", "--length", "1M"],
}
"""The target is set against the fastest. Reno is what Holdfast chooses within a host."""


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return int(listener.getsockname()[1])


def iperf_gigabits(settings: list[str]) -> float:
    port = ["--port", str(free_port())]
    command = ["iperf3", "--server", "--one-off", "--forceflush", "--bind", LOOPBACK, *port]
    try:
        # The idle timeout also ends the wait for its first line.
        server = subprocess.Popen([*command, "--idle-timeout", "30"], stdout=subprocess.PIPE)
    except OSError as error:
        raise BenchError(f"cannot start iperf3: {error.strerror}") from error
    with server:
        try:
            if not any(b"listening" in line for line in server.stdout or ()):
                raise BenchError("iperf3's server did not start")
            client = ["iperf3", "--client", LOOPBACK, *port, "--time", str(SECONDS), "--json"]
            report = json.loads(run([*client, *settings]))
        finally:
            server.kill()
    if "error" in report:
        raise BenchError(f"iperf3: {report['error']}")
    return float(report["end"]["sum_received"]["bits_per_second"]) / 1e9


def holdfast_gigabits(encryption: str) -> dict[str, float]:
    """By direction."""
    rates = json.loads(run([MOVER, encryption, str(PAYLOAD_BYTES), str(SECONDS)]))
    return {direction: 8 * rate / 1e9 for direction, rate in rates.items()}


def measure(context: Context) -> bool:
    samples = defaultdict(list)
    for _ in range(context.rounds):
        for name, settings in IPERF_SETTINGS.items():
            samples[name].append(iperf_gigabits(settings))
        for encryption in ("plain", "tls"):
            for direction, rate in holdfast_gigabits(encryption).items():
                samples[f"{direction}, {encryption}"].append(rate)
    medians = {name: statistics.median(rates) for name, rates in samples.items()}
    for name, rates in samples.items():
        print(f"  {name + ':':<15}{summary(rates, '.1f')} Gbit/s")
    slower = min(medians["push, plain"], medians["pull, plain"])
    fastest = max(IPERF_SETTINGS, key=medians.__getitem__)
    share = slower / medians[fastest]
    print(f"  the slower direction has {slower / medians['iperf3']:.0%} of plain iperf3, and")
    claim = f"{share:.0%} of the fastest ({fastest}), target {TARGET_SHARE:.0%}"
    return verdict(claim, share >= TARGET_SHARE)
