"""What each role spends in the simulator, with up to 1,000 workers and 100 servers."""

import csv

from bench import holdfast
from bench.harness import Context, run, verdict

SIMULATOR = holdfast.PROGRAM.parent / "tests" / "sim" / "simulate_growth"
SIZES = ((100, 10), (300, 30), (1000, 100))
PHASES = ("start", "calm", "worker lost", "server lost")
MOST_GROWTH = 1.3

Costs = dict[tuple[str, str], tuple[float, ...]]
"""Messages, bytes and processor seconds, by phase and role."""


def costs_of(workers: int, servers: int) -> Costs:
    """The master's are for each second and replica, the others' for each step and link."""
    costs: Costs = {}
    for row in csv.DictReader(run([SIMULATOR, str(workers), str(servers)]).splitlines()):
        if row["role"] == "master":
            work = float(row["seconds"]) * (workers + servers)
        else:
            work = float(row["steps"]) * workers * servers
        if row["phase"] in PHASES:
            spent = (float(row[column]) for column in ("messages", "bytes", "cpu_seconds"))
            costs[row["phase"], row["role"]] = tuple(amount / work for amount in spent)
    return costs


def measure(_context: Context) -> bool:
    roles = ("master", "ps", "worker")
    print("  the master's for each second and replica; the others' for each step and link")
    print(f"  {'':27}" + "".join(f"{role:>8}{'':15}" for role in roles).rstrip())
    print(f"  {'workers servers phase':27}" + "messages  bytes     us " * len(roles))
    by_size = []
    for workers, servers in SIZES:
        by_size.append(costs := costs_of(workers, servers))
        for phase in PHASES:
            cells = (costs[phase, role] for role in roles)
            figures = "".join(f"{m:8.1f} {b:6.0f} {s * 1e6:6.1f} " for m, b, s in cells)
            print(f"  {workers:7} {servers:7} {phase:11}{figures}")
    # Not the time, which also grows as all the replicas' memory outgrows one process's cache.
    least, most = by_size[0], by_size[-1]
    growth = max(most["calm", role][i] / least["calm", role][i] for role in roles for i in (0, 1))
    claim = f"calm messages and bytes grow by {growth:.2f} times, target at most {MOST_GROWTH}"
    return verdict(claim, growth <= MOST_GROWTH)
