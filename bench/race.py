"""Runs trainers in turns on one job, and prints their speeds, scores, memory and ratios."""

import statistics
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.harness import Context, Training, summary, verdict
from bench.peak_memory import peak_bytes


@dataclass(frozen=True)
class Contender:
    name: str
    train: Callable[[Path, int], Training]
    """Trains once, given an empty folder and the number of steps."""
    steps: int
    is_asynchronous: bool = False


class Race:
    def __init__(self, context: Context, metric: str, contenders: Sequence[Contender]) -> None:
        self._context, self._metric = context, metric
        self._runs: dict[Contender, list[Training]] = {each: [] for each in contenders}
        self._width = max(len(each.name) for each in contenders)

    def run(self) -> None:
        # Taking turns spreads any drift in the machine's speed over all of them.
        for number in range(1, self._context.rounds + 1):
            for contender, runs in self._runs.items():
                runs.append(self._train(contender, contender.steps))
                speed = runs[-1].examples_per_second
                print(f"  round {number}: {contender.name:<{self._width}} {speed:9,.0f} examples/s")
        for contender, runs in self._runs.items():
            score = statistics.median(training.score for training in runs)
            updates = "asynchronous steps" if contender.is_asynchronous else "steps"
            print(
                f"  {contender.name:<{self._width}} {summary(self._speeds(contender), ',.0f')} "
                f"examples/s, {self._metric} {score:#.4g} after {contender.steps:,} {updates}"
            )

    def is_faster(self, ours: Contender, peers: Sequence[Contender], target: float) -> bool:
        """Prints the verdict on `ours` against the fastest of `peers`, after `run`."""
        peer = max(peers, key=self._median_speed)
        ratio = self._median_speed(ours) / self._median_speed(peer)
        claim = f"{ours.name}: {ratio:.2f} times {peer.name}, target {target:g}"
        return verdict(claim, ratio >= target)

    def memory_ratio(self, ours: Contender, peer: Contender, steps: int) -> float:
        """Prints the peak of all processes of each, from a further run that is not timed."""
        our_peak, their_peak = self._peak_bytes(ours, steps), self._peak_bytes(peer, steps)
        print(
            f"  peak memory over {steps:,} steps: {ours.name} {our_peak / 1e6:,.0f} MB, "
            f"{peer.name} {their_peak / 1e6:,.0f} MB"
        )
        return our_peak / their_peak

    def _train(self, contender: Contender, steps: int) -> Training:
        with tempfile.TemporaryDirectory(dir=self._context.scratch) as folder:
            return contender.train(Path(folder), steps)

    def _peak_bytes(self, contender: Contender, steps: int) -> int:
        return peak_bytes(lambda: self._train(contender, steps))

    def _speeds(self, contender: Contender) -> list[float]:
        return [training.examples_per_second for training in self._runs[contender]]

    def _median_speed(self, contender: Contender) -> float:
        return statistics.median(self._speeds(contender))
