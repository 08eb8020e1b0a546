"""Diagnostic models against R's CDM, and EM on a network against pyAgrum and pgmpy.

CDM is optional. Install `r-cdm` from conda-forge and put its `Rscript` on the path.
"""

import logging
import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pyagrum as gum
from harness import Row, measured, timed
from workloads import REFERENCE

import learnspace as ls
from learnspace import nodes, rules

warnings.simplefilter("ignore")

#: The seconds after which CDM is stopped.
PATIENCE = 150
CDM = """
suppressMessages(library(CDM)); a <- commandArgs(TRUE)
dat <- read.csv(a[1]); Q <- as.matrix(read.csv(a[2])[, -1])
run <- function() if (a[3] == "DINA") din(dat, Q, progress = FALSE) else
  gdina(dat, Q, rule = a[3], reduced.skillspace = FALSE, calc.se = FALSE, progress = FALSE)
cat("started\\n"); flush(stdout())
seconds <- system.time(fit <- run())[["elapsed"]]
if (seconds < 2) seconds <- min(seconds, system.time(run())[["elapsed"]])
cat(seconds, sprintf("%.6f", fit$loglike))
"""


def run_cdm(*arguments):
    """Its time and log-likelihood. If it is stopped, our goal is the maximum itself."""
    with subprocess.Popen(["Rscript", "-e", CDM, *arguments], stdout=subprocess.PIPE) as peer:
        peer.stdout.readline()
        try:
            peer.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            peer.kill()
            return PATIENCE, np.inf
        return map(float, peer.stdout.read().split()[-2:])


def against_cdm(name, responses, qmatrix, rule):
    theirs, goal = run_cdm(responses, qmatrix, rule)
    frame, skills = pl.read_csv(responses, infer_schema_length=None), pl.read_csv(qmatrix)

    def fit(**options):
        return ls.Network.from_qmatrix(skills, rule).fit(
            frame, starts=1, informative=False, **options
        )

    trace = fit().trace
    needed = int(np.argmax(trace >= min(goal, trace[-1])))
    seconds, _, memory = measured(lambda: fit(max_iter=needed), 30 if theirs < 10 else 2)
    if trace[-1] + 1e-3 < goal < np.inf:
        return Row(
            f"{rule}, {name}",
            seconds,
            memory=memory,
            note=f"one start ends {goal - trace[-1]:.2f} below CDM",
        )
    note = f"{needed} passes" + ("; CDM was stopped unfinished" if goal == np.inf else "")
    return Row(f"{rule}, {name}", seconds, "CDM", theirs, 100, memory, note=note)


def diagnostic_models(folder):
    for name, qmatrix in (
        ("fraction_subtraction", "qmatrix"),
        ("ecpe", "qmatrix"),
        ("timss11", "qmatrix_content"),
    ):
        for rule in ("DINA", "GDINA") if REFERENCE.is_dir() else ():
            yield against_cdm(
                name, REFERENCE / name / "responses.csv", REFERENCE / name / f"{qmatrix}.csv", rule
            )
    random = np.random.default_rng(1)
    needs = (
        np.eye(10, dtype=int)[np.arange(40) % 10]
        | (random.random((40, 10)) < 0.12) * (np.arange(40) >= 10)[:, None]
    )
    qmatrix = pl.DataFrame(needs).insert_column(
        0, pl.Series("item", [f"q{at}" for at in range(40)])
    )
    qmatrix.write_csv(folder / "q.csv")
    ls.Network.from_qmatrix(qmatrix, skills="higher_order").simulate(100_000, seed=1).write_csv(
        folder / "answers.csv"
    )
    yield against_cdm("100,000 × 40 × 10 skills", folder / "answers.csv", folder / "q.csv", "DINA")


def pyagrum_em(network, frame, folder, passes):
    peer = gum.BayesNet()
    for name in network.variables:
        peer.add(gum.LabelizedVariable(name, name, 2))
        for parent in reversed(network.parents(name)):
            peer.addArc(parent, name)
        peer.cpt(name)[:] = network.table(name)
    frame.with_columns(pl.lit("?").alias(skill) for skill in network.skills).write_csv(
        folder / "gum.csv"
    )
    learner = gum.BNLearner(str(folder / "gum.csv"), peer, ["?"])
    learner.useEM(1e-12)
    learner.EMsetMaxIter(passes)
    seconds, _ = timed(lambda: learner.learnParameters(peer))
    return seconds / learner.EMnbrIterations()


def pgmpy_em(network, frame, passes):
    import pandas as pd
    from pgmpy.estimators import ExpectationMaximization
    from pgmpy.models import DiscreteBayesianNetwork

    logging.disable()
    links = [(parent, name) for name in network.variables for parent in network.parents(name)]
    peer = DiscreteBayesianNetwork(links, latents=set(network.skills))
    estimator = ExpectationMaximization(peer, pd.DataFrame(frame.to_dict(as_series=False)))
    return (
        timed(lambda: estimator.get_parameters(max_iter=passes, seed=1, show_progress=False))[0]
        / passes
    )


def run():
    with tempfile.TemporaryDirectory() as name:
        skills = [
            nodes.skill(f"s{at}", rules.table(f"s{at // 2}") if at else None) for at in range(4)
        ]
        tasks = [
            nodes.task(f"q{at}", rules.table(*{f"s{at % 4}": 0, f"s{at // 4}": 0}))
            for at in range(12)
        ]
        network = ls.Network(skills, tasks)
        frame = network.simulate(2000, seed=1)
        seconds = timed(lambda: network.fit(frame, accelerate=False, max_iter=10, tol=0), 5)[0] / 10
        work = "EM pass, 4 hidden skills, 12 tasks, 2,000 people"
        yield Row(work, seconds, "pyAgrum", pyagrum_em(network, frame, Path(name), 5), 100)
        yield Row(work, seconds, "pgmpy", pgmpy_em(network, frame, 2), 100)
        if shutil.which("Rscript"):
            yield from diagnostic_models(Path(name))
