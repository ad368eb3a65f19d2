"""What the master and the servers spend on 2 to 64 real workers, with 1 to 8 servers."""

from dataclasses import dataclass, replace

from bench import scaling_job, usage
from bench.harness import BenchError, Context, verdict
from bench.watched_job import watched_job

WINDOW_SECONDS = 2
SMALL_WIDTH = 128
LARGE_WIDTH = 1024
MOST_GROWTH = 2.0
"""From 8 workers to 64, for each worker. A cost that grew with their square would show 8."""


@dataclass(frozen=True)
class Size:
    workers: int
    servers: int
    transport: str = "auto"
    width: int = SMALL_WIDTH


@dataclass(frozen=True)
class Cost:
    steps_per_second: float
    master_cores: float
    master_bytes: int
    server_seconds: float
    """Of all servers, for each step and worker."""
    server_bytes: int
    """Of the largest."""


SIZES = [
    *(Size(workers, 1) for workers in (2, 8, 32, 64)),
    *(Size(workers, workers // 8) for workers in (32, 64)),
    Size(8, 8),
    *(Size(workers, servers, "tcp") for workers, servers in ((2, 1), (8, 1), (64, 1), (64, 8))),
    *(Size(workers, 1, kind, LARGE_WIDTH) for kind in ("auto", "tcp") for workers in (2, 16)),
]


def cost_of(size: Size, context: Context) -> Cost:
    model_dir = context.scratch / f"{size.workers}-{size.servers}-{size.transport}-{size.width}"
    settings = [f"model.layers.{name}.units={size.width}" for name in ("first", "second")]
    settings.append(f"cluster.transport={size.transport}")
    command = scaling_job.command(model_dir, size.workers, settings)
    command += ["--workers", str(size.workers), "--ps", str(size.servers)]
    with watched_job(command, model_dir, scaling_job.LOOK_SECONDS) as job:
        scaling_job.await_steady_state(job, size.workers)
        (master,), servers = job.pids("master"), job.pids("ps")

        def reading() -> tuple[float, ...]:
            now = scaling_job.await_next_step(job)
            serving = sum(map(usage.cpu_seconds, servers))
            return now, job.status["step"], usage.cpu_seconds(master), serving

        before = reading()
        job.watch_for(WINDOW_SECONDS)
        seconds, steps, mastering, serving = (b - a for a, b in zip(before, reading(), strict=True))
        if job.status["recoveries"]:
            raise BenchError(f"a replica was lost or benched in the run of {size}")
        return Cost(
            steps_per_second=steps / seconds,
            master_cores=mastering / seconds,
            master_bytes=usage.memory_of(master),
            server_seconds=serving / steps / size.workers,
            server_bytes=max(map(usage.memory_of, servers)),
        )


def print_row(size: Size, cost: Cost) -> None:
    master_seconds = cost.master_cores / cost.steps_per_second / size.workers
    print(
        f"  {size.workers:7} {size.servers:7} {size.transport:>9}"
        f" {scaling_job.gradient_bytes(size.width) / 1e6:8.2f} {cost.steps_per_second:8.0f}"
        f" {cost.master_cores:8.2%} {master_seconds * 1e6:6.2f} {cost.master_bytes / 1e6:6.1f}"
        f" {cost.server_seconds * 1e6:8.1f} {cost.server_bytes / 1e6:6.1f}"
    )


def print_unit_costs(costs: dict[Size, Cost], transport: str) -> None:
    """Fits a server's step to `workers * (exchange + bytes * moving) + bytes * updating`."""

    def step(size: Size) -> float:
        return costs[size].server_seconds * size.workers

    def for_each_worker(few: Size, workers: int) -> float:
        return (step(replace(few, workers=workers)) - step(few)) / (workers - few.workers)

    small, large = Size(2, 1, transport), Size(2, 1, transport, LARGE_WIDTH)
    small_bytes, large_bytes = map(scaling_job.gradient_bytes, (SMALL_WIDTH, LARGE_WIDTH))
    moving = (for_each_worker(large, 16) - for_each_worker(small, 64)) / (large_bytes - small_bytes)
    exchange = for_each_worker(small, 64) - moving * small_bytes
    updating = (step(large) - large.workers * for_each_worker(large, 16)) / large_bytes
    print(
        f"  {transport}: a worker costs a server {exchange * 1e6:.1f} us a step and"
        f" {moving * 1e9:.3f} ns a byte of gradient; the update {updating * 1e9:.3f} ns a byte"
    )


def measure(context: Context) -> bool:
    scaling_job.write_rows(context.scratch)
    print("  us: processor time for each step and worker; MB: resident in the largest process")
    print(f"  {'':44}{'master':22} servers")
    print("  workers servers transport MB/model  steps/s   a core     us     MB       us     MB")
    costs = {}
    for size in SIZES:
        costs[size] = cost_of(size, context)
        print_row(size, costs[size])
    for transport in ("auto", "tcp"):
        print_unit_costs(costs, transport)
    few, many = costs[Size(8, 1)], costs[Size(64, 1)]
    growths = {
        "the master's time a second": many.master_cores / few.master_cores / 8,
        "the server's time a step": many.server_seconds / few.server_seconds,
    }
    verdicts = [
        verdict(
            f"{name} and worker is {growth:.2f} times with 64 what it is with 8,"
            f" target at most {MOST_GROWTH:g}",
            growth <= MOST_GROWTH,
        )
        for name, growth in growths.items()
    ]
    return all(verdicts)
