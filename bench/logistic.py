"""Examples a second of logistic regression on the clicks, from text, against Vowpal Wabbit."""

from pathlib import Path

from bench import clicks, holdfast
from bench.harness import ROOT, Context
from bench.peers.contenders import Peers
from bench.race import Race

JOB = ROOT / "bench" / "logistic.toml"
TARGET_RATIO = 1.7


def measure(context: Context) -> bool:
    folder = context.scratch / "data"
    files = clicks.write_files(folder, clicks.SIZES)

    def command(model_dir: Path) -> list[str | Path]:
        return [holdfast.PROGRAM, "train", JOB, "--model-dir", model_dir, *files]

    # The peer parses all its text on the clock.
    ours = holdfast.contender("Holdfast", command, "auc", clicks.STEPS, counts_start=True)
    peers = Peers.prepare(clicks.JOB, folder, context.scratch)
    peer = peers.vowpal_wabbit(clicks.DAYS * clicks.DAY_ROWS)
    race = Race(context, "AUC", [ours, peer])
    race.run()
    return race.is_faster(ours, [peer], TARGET_RATIO)
