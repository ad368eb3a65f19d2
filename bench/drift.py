"""On clicks whose effects drift, a job that follows its folder against one retrained each day."""

import json
import shutil
import statistics
from collections.abc import Sequence
from pathlib import Path

from bench import clicks, holdfast
from bench.freshness import JOB
from bench.harness import BenchError, Context, run, verdict

DAYS, QUICK_DAYS = 5, 2
SEGMENTS_A_DAY = 24
SEGMENT_ROWS = 4096
IDS = 10_000
DRIFT = 0.03
"""So half of the effects' variance is new after a day."""
DAILY_OPTIMIZERS = (
    "{type=rmsprop, learning_rate=0.003, rho=0.999}",
    "{type=rmsprop, learning_rate=0.001, rho=0.999}",
    "{type=adagrad, learning_rate=0.03}",
)
"""The retrained model has the best of these, and the followed job only its file's."""

Scores = dict[str, float]


def train(model_dir: Path, settings: Sequence[str]) -> None:
    flags = [f"--set={setting}" for setting in settings]
    run([holdfast.PROGRAM, "train", JOB, "--model-dir", model_dir, "--workers=1", *flags])


def followed_scores(folder: Path, segments: Sequence[Path]) -> list[Scores]:
    """Of each segment after the first day, before the job has trained on it."""
    out = folder / "followed"
    train(out, [f"data.train={segments[0].parent}/", f"train.max_segments={len(segments)}"])
    events = map(json.loads, (out / "events.jsonl").read_text().splitlines())
    scores = {Path(each["name"]).name: each for each in events if each["event"] == "segment"}
    if unscored := [path for path in segments[SEGMENTS_A_DAY:] if path.name not in scores]:
        raise BenchError(f"the followed job did not score {unscored[0]}")
    return [scores[path.name] for path in segments[SEGMENTS_A_DAY:]]


def daily_scores(folder: Path, segments: Sequence[Path], optimizer: str) -> list[Scores]:
    """Of the same segments, each by a new model of all the days before its own."""
    scores: list[Scores] = []
    for midnight in range(SEGMENTS_A_DAY, len(segments), SEGMENTS_A_DAY):
        out = folder / "daily"
        past = json.dumps(list(map(str, segments[:midnight])))
        train(out, ["data.follow=false", f"data.train={past}", f"optimizer={optimizer}"])
        for path in segments[midnight : midnight + SEGMENTS_A_DAY]:
            printed = run([holdfast.PROGRAM, "evaluate", out, "--data", path, "--json"])
            scores.append(json.loads(printed))
        shutil.rmtree(out)
    return scores


def mean(scores: Sequence[Scores], name: str) -> float:
    return statistics.fmean(each[name] for each in scores)


def compare(folder: Path, days: int, drift: float) -> bool:
    """Whether the followed job is the better by both scores."""
    sizes = [f"--segments={days * SEGMENTS_A_DAY}", f"--rows={SEGMENT_ROWS}", f"--ids={IDS}"]
    clicks.write_files(folder / "incoming", [*sizes, f"--drift={drift}"])
    segments = sorted((folder / "incoming").iterdir())
    followed = followed_scores(folder, segments)
    tried = {each: daily_scores(folder, segments, each) for each in DAILY_OPTIMIZERS}
    optimizer, daily = min(tried.items(), key=lambda item: mean(item[1], "log_loss"))

    wins = sum(a["log_loss"] < b["log_loss"] for a, b in zip(followed, daily, strict=True))
    print(f"  a drift of {drift} a segment; means of {len(followed)} segments not yet trained on")
    for name, scores in (("followed", followed), (f"daily, with {optimizer}", daily)):
        print(f"    {name}: AUC {mean(scores, 'auc'):.4f}, log loss {mean(scores, 'log_loss'):.4f}")
    print(f"    the followed job has the lower loss on {wins} of them")
    has_lower_loss = mean(followed, "log_loss") < mean(daily, "log_loss")
    return has_lower_loss and mean(followed, "auc") > mean(daily, "auc")


def measure(context: Context) -> bool:
    days = QUICK_DAYS if context.is_quick else DAYS
    is_better = compare(context.scratch / "drifting", days, DRIFT)
    if not context.is_quick:
        # How much of the gain is only that of a few hours' more data.
        compare(context.scratch / "steady", days, 0)
    return verdict("target better scores under drift", is_better)
