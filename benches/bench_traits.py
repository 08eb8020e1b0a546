"""Item response models against R's mirt.

mirt is optional. Install `r-mirt` from conda-forge and put its `Rscript` on the path.
"""

import shutil
import subprocess
import tempfile

import numpy as np
import polars as pl
from harness import Row, timed
from workloads import REFERENCE

import learnspace as ls

MIRT = """
suppressMessages(library(mirt)); dat <- read.csv(commandArgs(TRUE)[1])
run <- function() system.time(fit <<- mirt(dat, 1, verbose = FALSE))[["elapsed"]]
cat(min(run(), run()), sprintf("%.6f", logLik(fit)))
"""


def run_mirt(answers):
    """Its time and log-likelihood, if it is installed."""
    if not shutil.which("Rscript"):
        return None
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        answers.write_csv(file.name)
        peer = subprocess.run(["Rscript", "-e", MIRT, file.name], capture_output=True, check=False)
    return None if peer.returncode else tuple(map(float, peer.stdout.split()[-2:]))


def against_mirt(work, answers, target):
    seconds, fit = timed(lambda: ls.Network.item_response(answers.columns).fit(answers), 3)
    if (peer := run_mirt(answers)) is None:
        return Row(work, seconds)
    note = f"log-likelihood {fit.log_likelihood - peer[1]:+.3f}"
    return Row(work, seconds, "mirt", peer[0], target, note=note)


def run():
    random = np.random.default_rng(1)
    logits = random.lognormal(0.1, 0.3, 60) * (
        random.normal(size=(20_000, 1)) - random.normal(size=60)
    )
    answers = pl.DataFrame((random.logistic(size=logits.shape) < logits).astype(np.int8))
    yield against_mirt("2PL, 20,000 people × 60 items", answers, 25)
    if REFERENCE.is_dir():
        yield against_mirt("2PL, `sat12`", pl.read_csv(REFERENCE / "sat12" / "responses.csv"), 10)
        log = pl.read_parquet(REFERENCE / "logs" / "assist09_static" / "log.parquet")
        responses = ls.Responses.from_long(log)
        seconds, fit = timed(lambda: ls.Network.item_response(responses.items).fit(responses))
        work = f"2PL, `assist09_static`, {len(responses.items):,} items"
        yield Row(work, seconds, note=f"{fit.n_iter} passes")
