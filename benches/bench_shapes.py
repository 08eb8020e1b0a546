"""The main calls on shapes that nothing was tuned to, beside a numpy E-step where one fits."""

import itertools
import os
import subprocess
import sys
import warnings
from functools import partial

import baselines
import numpy as np
from bench_listed import numpy_step
from harness import Row, measured, timed

import learnspace as ls

warnings.simplefilter("ignore")


def shapes(random):
    """A name, a structure, a number of people, an error rate and a share of missing answers."""

    def names(n):
        return [f"q{at}" for at in range(n)]

    def unstructured(n_states, n_items):
        return ls.Structure.from_states(random.random((n_states, n_items)) < 0.5, names(n_items))

    chain, antichain = (
        ls.Structure.from_prerequisites(itertools.pairwise(names(200))),
        ls.Structure.from_prerequisites([], names(12)),
    )
    yield "tiny", ls.Structure.from_prerequisites(itertools.pairwise(names(5))), 100, 0.1, 0
    yield "chain of 200", chain, 50_000, 0.1, 0
    yield "antichain of 12", antichain, 50_000, 0.1, 0
    yield "2,000 unstructured states", unstructured(2000, 40), 20_000, 0.1, 0
    yield "the same, ten times the people", unstructured(2000, 40), 200_000, 0.1, 0
    yield "90% missing", unstructured(2000, 40), 20_000, 0.1, 0.9
    yield "noisy", unstructured(2000, 40), 20_000, 0.4, 0
    yield "few people, 100,000 states", unstructured(100_000, 30), 200, 0.1, 0
    yield "many people, 10 states", unstructured(10, 30), 2_000_000, 0.1, 0


def passes(random):
    """One more EM update, against an E-step in numpy at its best size of chunk."""
    structures = {name: structure for name, structure, *_ in shapes(random)}
    for name, n in (("chain of 200", 8000), ("2,000 unstructured states", 20_000)):
        model = ls.Blim(structures[name])
        frame = model.simulate(n, seed=77)
        fit = partial(model.fit, ls.Responses(frame), accelerate=False, tol=0)
        few, many = (timed(partial(fit, max_iter=steps), 3)[0] for steps in (1, 41))
        theirs = numpy_step(structures[name], frame.to_numpy().astype(float), np.ones(n))[0]
        yield Row(f"EM pass, {name}", (many - few) / 40, "numpy", theirs, 30)


def run():
    random = np.random.default_rng(77)
    for name, structure, n, error, missing in shapes(random):
        model = ls.Blim(
            structure, error, error, np.full(structure.n_states, 1 / structure.n_states)
        )
        answers = model.simulate(n, seed=77).to_numpy().astype(np.float32)
        answers[random.random(answers.shape) < missing] = np.nan
        responses = ls.Responses(answers, structure.items)
        theirs, expected = timed(
            lambda model=model, answers=answers: baselines.mastery(model, answers)
        )
        seconds, found, memory = measured(partial(model.mastery, responses))
        seconds = min(seconds, timed(partial(model.mastery, responses))[0])
        np.testing.assert_allclose(found[:1000], expected[:1000], atol=1e-9)
        score = timed(lambda model=model, responses=responses: model.score(responses))[0]
        fit = timed(
            lambda model=model, responses=responses: model.fit(
                responses, accelerate=False, max_iter=10, tol=0
            )
        )[0]
        yield Row(
            f"Mastery, {name}",
            seconds,
            "numpy",
            theirs,
            1,
            memory,
            note=f"score {score * 1e3:,.0f} ms; 10 EM updates {fit * 1e3:,.0f} ms",
        )

    yield from passes(random)

    def importing(modules):
        # An installed package has its bytecode cached.
        cached = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
        command = [sys.executable, "-c", f"import {modules}"]
        return timed(lambda: subprocess.run(command, check=True, env=cached), 5)[0]

    yield Row("Import", importing("learnspace"), "numpy and polars", importing("numpy, polars"))
