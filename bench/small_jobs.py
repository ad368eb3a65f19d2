"""The tutorial's job and the census, with no option about speed, against compiled peers."""

from collections.abc import Sequence
from pathlib import Path

from bench import holdfast
from bench.harness import ROOT, Context
from bench.peers.contenders import Peers
from bench.race import Contender, Race
from bench.scored_jobs import CENSUS_FILES, default_data

TUTORIAL, TUTORIAL_STEPS = ROOT / "examples" / "fashion-mnist.toml", 2350
CENSUS, CENSUS_STEPS = ROOT / "examples" / "wide-and-deep.toml", 8 * 1024
"""Eight times the job's own epochs, which take a fraction of a second."""
TARGET_RATIO = 1.3


def compare(
    context: Context, job: Path, settings: Sequence[str], theirs: Sequence[Contender]
) -> bool:
    def command(model_dir: Path) -> list[str | Path]:
        options = [word for setting in settings for word in ("--set", setting)]
        return [holdfast.PROGRAM, "train", job, "--model-dir", model_dir, *options]

    print(f" {job.name}")
    ours = holdfast.contender("Holdfast", command, "accuracy", theirs[0].steps)
    race = Race(context, "accuracy", [ours, *theirs])
    race.run()
    return race.is_faster(ours, theirs, TARGET_RATIO)


def measure(context: Context) -> bool:
    data = default_data()
    peers = Peers.prepare(TUTORIAL, data, context.scratch)
    theirs = [*peers.jax(TUTORIAL_STEPS), peers.compiled(TUTORIAL_STEPS)]
    is_met = compare(context, TUTORIAL, [], theirs)

    files = {key: data / name for key, name in CENSUS_FILES.items()}
    if missing := [file for file in files.values() if not file.is_file()]:
        print(f" {CENSUS.name}: not run, as there is no {missing[0]}; see HOLDFAST_SHARED")
        return is_met
    settings = [f"{key}={file}" for key, file in files.items()] + ["train.epochs=64"]
    jax = Peers.prepare(CENSUS, data, context.scratch).jax(CENSUS_STEPS)
    return compare(context, CENSUS, settings, jax) and is_met
