"""The click data from Parquet against TSV, and starting on 1 and 10 GB of it."""

import os
import statistics
from pathlib import Path

import pyarrow as pa
from pyarrow import csv, parquet

from bench import clicks, many_files
from bench.decoding import DECODER, decoding_rate
from bench.harness import Context, summary, verdict

DAY_ROWS = 1_000_000
"""pyarrow and pandas write so many rows as one row group."""
DECODED_FILES = 16
TARGET_RATIO = 2.0
NAMES = ["clicked", *(f"I{n}" for n in range(1, 14)), *(f"C{n}" for n in range(1, 27))]


def convert(text: Path) -> Path:
    """With pyarrow's defaults: dictionaries and Snappy."""
    table = csv.read_csv(
        text,
        csv.ReadOptions(column_names=NAMES),
        csv.ParseOptions(delimiter="\t"),
        csv.ConvertOptions(column_types={n: pa.string() for n in NAMES if n.startswith("C")}),
    )
    parquet.write_table(table, text.with_suffix(".parquet"))
    return text.with_suffix(".parquet")


def job_on_links(original: Path, count: int) -> Path:
    """Hard links stand for copies, so the data takes no room and is read from memory."""
    folder = original.with_name(f"{original.suffix[1:]}-{count}")
    folder.mkdir(exist_ok=True)
    for index in range(count):
        link = folder / f"part-{index:05}{original.suffix}"
        link.unlink(missing_ok=True)
        link.hardlink_to(original)
    job = folder.with_suffix(".toml")
    job.write_text(clicks.JOB.read_text().replace("[data]", f'[data]\ntrain = "{folder}"'))
    return job


def compare_decoding(text: Path, columns: Path, context: Context) -> bool:
    one_core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    jobs = {file.suffix: job_on_links(file, DECODED_FILES) for file in (text, columns)}
    rates: dict[str, list[float]] = {suffix: [] for suffix in jobs}
    for _ in range(context.rounds):
        for suffix, job in jobs.items():
            rates[suffix].append(decoding_rate([*one_core, DECODER, job], DECODED_FILES * DAY_ROWS))
    for suffix, measured in rates.items():
        print(f"  {suffix[1:]}, shuffled into batches on one core: {summary(measured, ',.0f')}")
    ratio = statistics.median(rates[".parquet"]) / statistics.median(rates[".tsv"])
    return verdict(f"{ratio:.2f} times, target {TARGET_RATIO:g}", ratio >= TARGET_RATIO)


def measure(context: Context) -> bool:
    clicks.write_files(context.scratch, ["--days=1", f"--rows={DAY_ROWS}", "--test-rows=1"])
    text = context.scratch / "day_0.tsv"
    columns = convert(text)
    verdicts = [compare_decoding(text, columns, context)]

    starts = []
    for gigabytes in (1, 10):
        count = gigabytes * 10**9 // columns.stat().st_size + 1
        print(f"  {count} files, {count * columns.stat().st_size / 1e9:.1f} GB")
        starts.append(many_files.measure_start(job_on_links(columns, count), context))
    (small_seconds, small_megabytes), (seconds, megabytes) = starts
    limit = many_files.FIRST_STEP_SECONDS
    verdicts += [
        verdict(f"first step within {limit:g} s", max(small_seconds, seconds) < limit),
        verdict("memory level", megabytes < many_files.LEVEL * small_megabytes),
    ]
    return all(verdicts)
