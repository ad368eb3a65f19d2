"""Runs clang-tidy in parallel, and remembers which sources were clean.

A source's key covers clang-tidy's version, its configuration, the compiler's flags, and the content
of the source and of every header that it reads. Paths inside the project count relative to its
root, so all checkouts share one cache. Findings are never cached.
"""

import argparse
import functools
import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TIDY = ["clang-tidy-19", "--quiet", "--checks=holdfast-skip-system-headers"]
JOBS = len(os.sched_getaffinity(0))
KEEP_SECONDS = 30 * 24 * 3600


@dataclass
class Unit:
    """A source, the commands that compile it, and what they read (nothing if the scan failed)."""

    source: Path
    commands: list[str] = field(default_factory=list)
    reads: set[Path] = field(default_factory=set)


@functools.cache
def real_path(path: str) -> Path:
    return Path(path).resolve()


@functools.cache
def digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def adapt_to_clang(build: Path) -> Path:
    """Writes a copy of the build's compilation database that Clang can follow."""
    # Clang's own omp.h is in a package that evicts other versions of itself, so it reads GCC's,
    # less one attribute argument that it does not know.
    gcc_headers = subprocess.check_output(["g++", "-print-file-name=include"], text=True).strip()
    flags = ["-idirafter", gcc_headers, "-D__malloc__(x)=__malloc__", "-Wno-unknown-warning-option"]
    entries = json.loads((build / "compile_commands.json").read_text())
    for entry in entries:
        entry["arguments"] = shlex.split(entry.pop("command")) + flags
    database = build / "tidy" / "compile_commands.json"
    database.parent.mkdir(exist_ok=True)
    database.write_text(json.dumps(entries))
    return database


def load_units(database: Path) -> dict[Path, Unit]:
    units: dict[Path, Unit] = {}
    for entry in json.loads(database.read_text()):
        source = real_path(entry["file"])
        units.setdefault(source, Unit(source)).commands += entry["arguments"]

    # A source that cannot be scanned is left out of the answer, and is linted every time.
    scan = subprocess.run(
        ["clang-scan-deps-19", f"--compilation-database={database}", "--format=experimental-full"],
        stdout=subprocess.PIPE,
        text=True,
    )
    for scanned in json.loads(scan.stdout or "{}").get("translation-units", []):
        for command in scanned["commands"]:
            units[real_path(command["input-file"])].reads |= set(
                map(real_path, command["file-deps"])
            )
    return units


def select(units: dict[Path, Unit], files: Iterable[Path]) -> tuple[list[Unit], list[str]]:
    """The units that cover `files`, heaviest first, and a complaint for each that none covers."""
    chosen: dict[Path, Unit] = {}
    complaints = []
    for file in sorted(files, key=lambda file: file.suffix == ".h"):
        if file in units:
            chosen[file] = units[file]
        elif readers := [unit for unit in units.values() if file in unit.reads]:
            best = min(readers, key=lambda unit: (unit.source not in chosen, len(unit.reads)))
            chosen[best.source] = best
        else:
            complaints.append(f"{file.relative_to(ROOT)}: no CMake target compiles or includes it")
    return sorted(chosen.values(), key=lambda unit: -len(unit.reads)), complaints


def key_of(unit: Unit, version: str) -> str:
    # Some checks take their options from the folder of each header.
    folders = {
        folder for file in unit.reads if file.is_relative_to(ROOT) for folder in file.parents
    }
    configs = {folder / ".clang-tidy" for folder in folders if folder.is_relative_to(ROOT)}
    inputs = unit.reads | {config for config in configs if config.exists()}
    lines = [version, *TIDY, *unit.commands]
    lines += sorted(f"{digest(file)} {file}".replace(str(ROOT), "") for file in inputs)
    return hashlib.sha256("\n".join(lines).replace(str(ROOT), "").encode()).hexdigest()


def lint(unit: Unit, database: Path, plugin: Path, mark: Path) -> bool:
    started = time.time()
    result = subprocess.run(
        [*TIDY, f"--load={plugin}", "-p", database.parent, unit.source],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    clean = result.returncode == 0
    verdict = "clean" if clean else f"FAILED\n{result.stdout}"
    name = os.path.relpath(unit.source, ROOT)
    print(f"{name} ({time.time() - started:.0f} s): {verdict}\n", end="", flush=True)
    # The verdict belongs to the key only if nothing was edited since the key was made.
    own_files = [file for file in unit.reads if file.is_relative_to(ROOT)]
    if clean and own_files and all(digest(file) == digest.__wrapped__(file) for file in own_files):
        mark.touch()
    return clean


def forget_unused(cache: Path) -> None:
    for mark in cache.iterdir():
        if mark.stat().st_mtime < time.time() - KEEP_SECONDS:
            mark.unlink(missing_ok=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="holds compile_commands.json")
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--plugin", type=Path, required=True, help="built from tidy_plugin.cc")
    parser.add_argument("files", type=real_path, nargs="+", help="sources and headers")
    args = parser.parse_args()

    database = adapt_to_clang(args.build)
    units, complaints = select(load_units(database), args.files)
    version = digest(real_path(shutil.which(TIDY[0]) or TIDY[0]))
    version += digest(ROOT / "scripts" / "tidy_plugin.cc")
    args.cache.mkdir(parents=True, exist_ok=True)
    pending = []
    for unit in units:
        mark = args.cache / key_of(unit, version)
        if mark.exists():
            mark.touch()
        else:
            pending.append((unit, mark))
    forget_unused(args.cache)
    print(f"{len(pending)} to lint, {len(units) - len(pending)} known to be clean", flush=True)

    with ThreadPoolExecutor(JOBS) as pool:
        runs = [pool.submit(lint, unit, database, args.plugin, mark) for unit, mark in pending]
        verdicts = [run.result() for run in runs]
    for complaint in complaints:
        print(complaint, file=sys.stderr)
    return 0 if all(verdicts) and not complaints else 1


if __name__ == "__main__":
    sys.exit(main())
