"""Knowledge tracing against pyBKT's compiled back end, from a frame in memory to the result.

pyBKT's wheel is pure Python, so it is built from its source distribution in `.venv-pybkt`. That
takes a C++ compiler, and `python3.12` on the path: pyBKT needs an old scikit-learn and numpy, which
have no wheels for later versions. Both sides use their default settings.
"""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from harness import Row, timed

import learnspace as ls

PEER = "pyBKT 1.4.3, compiled"
PEER_PYTHON = "python3.12"
VENV = Path(__file__).resolve().parents[1] / ".venv-pybkt"
#: Rows and skills.
SIZES = [(1_000_000, 20), (10_000_000, 100)]

SCRIPT = """
import json, sys, time
import pandas as pd
from pyBKT.fit import E_step  # Only the compiled back end has this.
from pyBKT.models import Model

log, model = pd.read_csv(sys.argv[1]), Model(seed=42)
names = {"user_id": "person", "skill_name": "skill", "order_id": "order", "correct": "correct"}
start = time.perf_counter()
model.fit(data=log, defaults=names)
fitted = time.perf_counter()
model.predict(data=log)
found = {"fit": fitted - start, "predict": time.perf_counter() - fitted}
kinds = {"initial": "prior", "learn": "learns", "slip": "slips", "guess": "guesses"}
found["values"] = {
    kind: {skill: own[theirs].item() for skill, own in model.coef_.items()}
    for kind, theirs in kinds.items()
}
print(json.dumps(found))
"""


def peer_python():
    python, ready = VENV / "bin" / "python", VENV / "ready"
    if not ready.exists():
        install = [python, "-m", "pip", "install", "--quiet"]
        needs = ["numpy<2", "pandas<2.3", "scikit-learn<1.6", "requests", "setuptools", "wheel"]
        source = ["--no-build-isolation", "--no-deps", "--no-binary", "pyBKT", "pyBKT==1.4.3"]
        subprocess.run([PEER_PYTHON, "-m", "venv", "--clear", VENV], check=True)
        subprocess.run([*install, "--only-binary", ":all:", *needs], check=True)
        subprocess.run([*install, *source], check=True)
        subprocess.run([python, "-c", "from pyBKT.fit import E_step"], check=True)
        ready.touch()
    return python


def workload(rows, n_skills):
    """Each learner makes 5 to 30 attempts at each skill. The log is in the order of learners."""
    random = np.random.default_rng(1)
    ranges = {"initial": (0.1, 0.6), "learn": (0.05, 0.3), "slip": (0.03, 0.2), "guess": (0.1, 0.3)}
    truth = ls.KnowledgeTracing(
        skills=[f"skill{at:03}" for at in range(n_skills)],
        **{kind: random.uniform(*limits, n_skills) for kind, limits in ranges.items()},
    )
    people = round(rows / n_skills / 17.5)
    lengths = random.integers(5, 31, (people, 1, n_skills))
    kept = (np.arange(30)[:, None] < lengths).ravel()
    log = truth.simulate(people, seed=1, length=30).filter(kept)
    return log.select(pl.col("person").cast(pl.Int64), "skill", "correct").with_row_index("order")


def compare(rows, n_skills):
    log = workload(rows, n_skills)
    with tempfile.TemporaryDirectory() as folder:
        log.write_csv(path := Path(folder) / "log.csv")
        done = subprocess.run(
            [peer_python(), "-c", SCRIPT, path], check=True, stdout=subprocess.PIPE, text=True
        )
    theirs = json.loads(done.stdout.splitlines()[-1])
    fitting, fit = timed(lambda: ls.KnowledgeTracing().fit(log), 3)
    predicting, _ = timed(lambda: fit.model.predict(log), 3)
    lead = fit.log_likelihood - ls.KnowledgeTracing(**theirs["values"]).log_likelihood(log)
    size = f"{log.height:,} rows, {n_skills} skills"
    yield Row(f"Fit, {size}", fitting, PEER, theirs["fit"], 20, note=f"ends {lead:+,.2f} nats")
    yield Row(f"Predict, {size}", predicting, PEER, theirs["predict"], 20)


def run():
    if not shutil.which(PEER_PYTHON):
        print(f"| Skipped: pyBKT needs {PEER_PYTHON} on the path |")
        return
    for size in SIZES:
        yield from compare(*size)
