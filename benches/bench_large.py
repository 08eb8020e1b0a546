"""Data larger than memory, and a local cluster. `SCALE=0.001` runs a thousandth of the size."""

import os
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from harness import Row, alone, measured, timed
from workloads import true_model

import learnspace as ls

SIZE = int(100_000_000 * float(os.environ.get("SCALE", "1")))
#: The data are written as this many files, so that one of them is a tenth.
FILES = 10
ANSWERS_A_PERSON = 50


def write(folder):
    model, n = true_model("class"), SIZE // FILES
    for at in range(FILES):
        model.simulate(n, at).write_parquet(folder / f"wide{at}.parquet")
        if at == 0:
            pl.scan_parquet(folder / "wide0.parquet").sink_csv(folder / "wide.csv")
        random, people = np.random.default_rng(at), max(n // ANSWERS_A_PERSON, 1)
        log = {
            "person": at * people + random.integers(people, size=n),
            "item": pl.Series(model.items).gather(random.integers(len(model.items), size=n)),
            "correct": random.integers(2, size=n, dtype=np.int8),
            "order": np.arange(n),
        }
        pl.DataFrame(log).write_parquet(folder / f"log{at}.parquet")


def scan(path):
    """Every column is decoded and nothing is kept."""
    scanner = pl.scan_csv if path.suffix == ".csv" else pl.scan_parquet
    return timed(lambda: scanner(path).select(pl.all().sum()).collect())[0]


def read(path):
    return measured(lambda: ls.read_responses(path).n_patterns)


def fit(path):
    model = ls.Blim(true_model("class").structure)
    return measured(lambda: model.fit(ls.read_responses(path)).n_iter)


def score(path):
    model, responses = true_model("class"), ls.read_responses(path)
    return measured(lambda: ls.write_scores(model, responses, path.with_name("scores.parquet")))


def passes():
    """One pass here and on two local workers, whose difference is what Dask itself takes."""
    from distributed import Client

    model, job = true_model("state"), (None, None)
    parts = [model.simulate(SIZE // 200, seed) for seed in range(2)]
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": quiet}
    with Client(n_workers=2, threads_per_worker=1, **options):
        remote = model.bind(ls.Partitioned(parts, threads=1), job)
        seconds, (_, counts) = timed(lambda: remote.expect(model.core, job), 10)
    local = model.bind(ls.Responses(pl.concat(parts)), job)
    alone_seconds = timed(lambda: local.expect(model.core, job), 10)[0]
    work, note = (
        f"a pass over {SIZE // 100:,} people on 2 workers",
        f"{counts.nbytes:,} bytes each way",
    )
    return Row(work, seconds, "one process", alone_seconds, note=note)


def run():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        alone(write, folder)
        for files, n in [("0", SIZE // FILES), ("?", SIZE)]:
            wide, log = (folder / f"{kind}{files}.parquet" for kind in ("wide", "log"))
            seconds, patterns, memory = alone(read, wide)
            work, note = f"read {n:,} people × 20 items", f"{patterns:,} patterns"
            yield Row(work, seconds, "polars scan", alone(scan, wide), 1 / 1.5, memory, note=note)
            seconds, n_iter, memory = alone(fit, wide)
            yield Row(
                "read and fit them", seconds, memory=memory, note=f"{n_iter} passes; cap 2 GB"
            )
            seconds, _, memory = alone(read, log)
            yield Row(f"read a log of {n:,} rows", seconds, memory=memory, note="cap 4 GB")
        seconds, _, memory = alone(read, text := folder / "wide.csv")
        work = f"read {SIZE // FILES:,} people × 20 items from CSV"
        yield Row(work, seconds, "polars scan", alone(scan, text), 1 / 1.5, memory)
        seconds, _, memory = alone(score, folder / "wide0.parquet")
        yield Row(f"write the scores of {SIZE // FILES:,} people", seconds, memory=memory)
    yield passes()
