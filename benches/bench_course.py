"""`Course` on real learners beside the baselines, and on a log of ten million answers."""

import importlib.util
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
from scipy.stats import rankdata

import learnspace as ls

SHARED = Path(__file__).resolve().parents[2] / "shared"
LOGS = SHARED / "reference" / "logs"
OVER_TIME = ["assist09", "assist15", "assist17", "assist17_timed"]
COLUMNS = ["Work", "Result"]


def auc(correct, chance):
    n = correct.sum()
    return (rankdata(chance)[correct].sum() - n * (n + 1) / 2) / n / (len(correct) - n)


def forecast(course, log):
    """The test rows' forecasts, and the processor time of the fit and those."""
    start, is_test = time.process_time(), pl.col("split") == "test"
    fit = course.fit(log.filter(~is_test), threads=1)
    if course.spec.learning:
        rows = fit.predict(log.filter(is_test), threads=1)
    else:
        blanked = log.with_columns(correct=pl.when(~is_test).then("correct"))
        rows = fit.predict(blanked, threads=1).filter(log["split"] == "test")
    return rows.with_columns(log.filter(is_test)["correct"]), time.process_time() - start


def scores(rows):
    correct, chance = rows["correct"].to_numpy() > 0, rows["chance"].to_numpy()
    masters = correct[rows["mastery"].to_numpy() > 0.9]
    error = np.abs(np.bincount((chance * 10).astype(int), correct - chance)).sum() / len(chance)
    return (
        f"AUC {auc(correct, chance):.4f}, calibration error {error:.4f}, "
        f"{masters.mean():.1%} right of the {len(masters) / len(correct):.1%} mastered"
    )


def baseline(script, needs, name):
    if importlib.util.find_spec(needs) is None:
        return f"{script} needs {needs}"
    command = [sys.executable, SHARED / "baselines" / f"{script}.py", LOGS / name / "log.parquet"]
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return f"{script} {found['auc']:.4f} in {found['seconds']} s"


def accuracy(baselines=True):
    links = pl.read_csv(LOGS / "junyi" / "prerequisites.csv")
    courses = [(name, "", ls.Course()) for name in OVER_TIME]
    courses += [(name, "", ls.Course(learning=False)) for name in ("assist09_static", "junyi")]
    courses += [("junyi", " with its map", ls.Course(soft=links, learning=False))]
    for name, remark, course in courses:
        rows, seconds = forecast(course, pl.read_parquet(LOGS / name / "log.parquet"))
        yield [f"{name}{remark}", f"{scores(rows)}, {seconds:.2f} s"]
        if baselines and name in OVER_TIME:
            yield [name, baseline("logistic", "sklearn", name)]
            yield [name, baseline("lstm", "torch", name)]


def scale(n_answers=10_000_000):
    """All of Marble's links among its mathematics topics count as hard."""
    import resource

    marble = SHARED / "reference" / "curricula" / "marble"
    topics = pl.read_csv(marble / "topics.csv").filter(subject="Mathematics")["item"].to_list()
    links = pl.read_csv(marble / "prerequisites.csv").select("prerequisite", "item")
    links = links.filter(pl.all_horizontal(pl.all().is_in(topics)))
    bank = [(f"{topic}#{n}", topic) for topic in topics for n in range(8)]
    course = ls.Course(ls.Structure.from_prerequisites(links, topics), bank)
    for rows in (n_answers // 10, n_answers):
        log = course.simulate(rows // 500, seed=1, length=500)
        start = time.perf_counter()
        course.fit(log)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        yield [f"Fit {rows:,} answers", f"{time.perf_counter() - start:.1f} s, peak {peak:.2f} GB"]


def run():
    if not LOGS.is_dir():
        yield ["The reference logs are not beside the checkout", ""]
        return
    yield from scale()
    yield from accuracy()
