"""Trains the MLP on two workers until it is stopped, and logs every forward pass."""

import argparse
import os
import signal
import socket
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path
from typing import Any

import holdfast
import torch
import torch.distributed as dist
from torch import Tensor, nn

from bench.fit import step_log
from bench.fit.workloads import classify, make_mlp, read_images
from bench.harness import Mnist
from bench.peers.loopback import raise_loopback
from bench.peers.torch_training import replicate
from bench.peers.workload import take_cores

WORKERS, MOST_STEPS = 2, 20_000
CHECKPOINT_EVERY_STEPS = 100
# torchft waits for a dead replica's heartbeat to lapse. Its default is 5 s.
HEARTBEAT_MS, HEARTBEAT_TIMEOUT_MS, QUORUM_TICK_MS = 5, 30, 1
# Gloo reports a closed connection at once, so no pause waits for this.
TORCHFT_TIMEOUT = timedelta(seconds=5)


class LoggedMlp(nn.Module):
    """The MLP's loss on a half of a batch, and a tally that shows what the weights have learned.

    The tally is a parameter whose gradient is -1 at the half. With a rate of 1, an update adds 1 in
    all, shared among the halves that really went into it.
    """

    def __init__(self, data: Path, scratch: Path) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.mlp = make_mlp()
        self.tally = nn.Parameter(torch.zeros(WORKERS * MOST_STEPS))
        columns = read_images(Mnist.find(data).train, 100 * step_log.HALF_BATCH)
        self._halves = list(zip(*(c.split(step_log.HALF_BATCH) for c in columns), strict=True))
        self._log = (scratch / "steps").open("ab", buffering=0)

    def forward(self, half: int) -> Tensor:
        tally = self.tally.detach()
        progress = round(float(tally.sum())), int(tally.count_nonzero())
        step_log.append(self._log, step_log.Entry(time.monotonic(), os.getpid(), half, *progress))
        return classify(self.mlp, list(self._halves[half % len(self._halves)])) - self.tally[half]

    def make_optimizer(self) -> torch.optim.Optimizer:
        groups: list[dict[str, Any]] = [
            {"params": self.mlp.parameters(), "lr": 0.01, "momentum": 0.9},
            {"params": [self.tally], "lr": 1},
        ]
        return torch.optim.SGD(groups, fused=True)


class State:
    """What a checkpoint holds, and what a new replica copies."""

    def __init__(self, args: argparse.Namespace, rank: int) -> None:
        torch.set_flush_denormal(True)
        torch.set_num_threads(take_cores(rank, WORKERS))
        self.model = LoggedMlp(args.data, args.scratch)
        self.optimizer = self.model.make_optimizer()

    def save(self) -> dict[str, Any]:
        return {"model": self.model.state_dict(), "optimizer": self.optimizer.state_dict()}

    def load(self, saved: dict[str, Any]) -> None:
        self.model.load_state_dict(saved["model"])
        self.optimizer.load_state_dict(saved["optimizer"])


def run_holdfast(args: argparse.Namespace) -> None:
    model = LoggedMlp(args.data, args.scratch)
    holdfast.fit(
        model,
        lambda model, halves: model(int(halves)),
        range(WORKERS * MOST_STEPS),
        optimizer=model.make_optimizer(),
        batch_size=WORKERS,
        slices=WORKERS,
        epochs=1,
        shuffle=False,
        model_dir=args.scratch / "model",
        workers=WORKERS,
    )


def command_for(role: str, args: argparse.Namespace) -> list[str]:
    return [sys.executable, "-P", "-m", __spec__.name, role, str(args.data), str(args.scratch)]


def set_up_network() -> None:
    """Both peers listen on every interface and announce the host's name."""
    raise_loopback()
    socket.sethostname("localhost")
    os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "TORCHFT_USE_OTEL": "false"}


def run_torchrun(args: argparse.Namespace) -> None:
    set_up_network()
    options = [f"--nproc-per-node={WORKERS}", "--max-restarts=100", "--monitor-interval=0.01"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", *options]
    os.execv(sys.executable, [*torchrun, "--no-python", *command_for("torchrun-rank", args)])


def run_torchrun_rank(args: argparse.Namespace) -> None:
    rank, checkpoint = int(os.environ["RANK"]), args.scratch / "checkpoint.pt"
    state, first = State(args, rank), 0
    if checkpoint.exists():
        state.load(saved := torch.load(checkpoint))
        first = saved["step"]
    meeting = args.scratch / f"start-{os.environ['TORCHELASTIC_RESTART_COUNT']}"
    meeting.mkdir(exist_ok=True)
    replica = replicate(state.model, meeting, rank, WORKERS)
    for step in range(first, MOST_STEPS):
        if rank == 0 and step % CHECKPOINT_EVERY_STEPS == 0 and step != first:
            torch.save(state.save() | {"step": step}, args.scratch / "partial.pt")
            (args.scratch / "partial.pt").replace(checkpoint)
        state.optimizer.zero_grad()
        replica(WORKERS * step + rank).backward()
        state.optimizer.step()


def run_torchft(args: argparse.Namespace) -> None:
    """A lighthouse, and a scheduler that starts a new replica the moment that one dies."""
    set_up_network()
    from torchft.coordination import LighthouseServer

    lighthouse = LighthouseServer(
        bind="127.0.0.1:0",
        min_replicas=1,
        join_timeout_ms=1000,
        quorum_tick_ms=QUORUM_TICK_MS,
        heartbeat_timeout_ms=HEARTBEAT_TIMEOUT_MS,
    )
    environment = os.environ | {"TORCHFT_LIGHTHOUSE": lighthouse.address()}
    replicas: dict[int, subprocess.Popen[bytes]] = {}
    command = command_for("torchft-replica", args)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        while True:
            for rank in range(WORKERS):
                if rank not in replicas or replicas[rank].poll() == -signal.SIGKILL:
                    replicas[rank] = subprocess.Popen(
                        command, env=environment | {"RANK": str(rank)}
                    )
                elif replicas[rank].returncode is not None:
                    sys.exit(f"replica {rank} ended with status {replicas[rank].returncode}")
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
    finally:
        for replica in replicas.values():
            replica.kill()
            replica.wait()


def run_torchft_replica(args: argparse.Namespace) -> None:
    import torchft

    rank = int(os.environ["RANK"])
    state = State(args, rank)
    store = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    manager = torchft.Manager(
        torchft.ProcessGroupGloo(TORCHFT_TIMEOUT),
        state.load,
        state.save,
        min_replica_size=1,
        timeout=TORCHFT_TIMEOUT,
        rank=0,
        world_size=1,
        store_addr="127.0.0.1",
        store_port=store.port,
        replica_id=f"replica{rank}",
        heartbeat_interval=timedelta(milliseconds=HEARTBEAT_MS),
    )
    optimizer = torchft.Optimizer(manager, state.optimizer)
    while (step := manager.current_step()) < MOST_STEPS:
        optimizer.zero_grad()
        # Each replica has its own share of the data, as with torchft's DistributedSampler.
        state.model(WORKERS * step + rank).backward()
        # torchft's DistributedDataParallel fails an assertion if a peer dies during an all-reduce.
        for work in [manager.allreduce(weight.grad) for weight in state.model.parameters()]:
            work.wait()
        optimizer.step()


ROLES = {
    "holdfast": run_holdfast,
    "torchrun": run_torchrun,
    "torchrun-rank": run_torchrun_rank,
    "torchft": run_torchft,
    "torchft-replica": run_torchft_replica,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("role", choices=ROLES)
    parser.add_argument("data", type=Path, help="holds MNIST's four IDX files")
    parser.add_argument("scratch", type=Path, help="a folder, where the log is called `steps`")
    args = parser.parse_args()
    ROLES[args.role](args)


if __name__ == "__main__":
    main()
