"""How often the checks find a planted fault, and how often they cry wolf without one.

Usage: python benches/study_discovery.py [replicates] [study ...]
"""

import sys

import numpy as np
import polars as pl
from workloads import random_order

import learnspace as ls

ALPHA = 0.05
DESIGNS = ("complete", "gaps", "adaptive")


def answers(truth, design, n, seed, examiner):
    """Complete answers, half of them, or the log of adaptive tests that use `examiner`."""
    if design == "adaptive":
        length = ls.stop.Questions(len(truth.items) * 2 // 3)
        study = ls.design_study(examiner, n, truth=truth, seed=seed, stop=length, among_best=3)
        return ls.Responses.from_long(study.log)
    frame = truth.simulate(n, seed)
    if design == "gaps":
        kept = np.random.default_rng(seed).random(frame.shape) < 0.5
        frame = pl.DataFrame(np.where(kept, frame.to_numpy(), np.nan), frame.columns, orient="row")
    return ls.Responses(frame)


def verdicts(clean, faulty, fault):
    """What the tables without and with a fault show. `fault` holds the first columns of its row."""
    planted = faulty.filter(
        *(pl.nth(at) == value for at, value in enumerate(fault)), pl.col("p_adjusted") < ALPHA
    )
    return {
        "Found": planted.height > 0,
        "Ranked first": faulty.row(0)[: len(fault)] == tuple(fault),
        "False alarms a test": (clean["p_value"] < ALPHA).mean(),
        "Any false alarm": (clean["p_adjusted"] < ALPHA).any(),
    }


def links(design, seed):
    items, pairs = random_order(12, 100, seed)
    structure, random = ls.Structure.from_prerequisites(pairs, items), np.random.default_rng(seed)
    links, order = structure.prerequisites().rows(), set(structure.surmise_relation().rows())
    slip, guess = random.uniform(0.05, 0.15, (2, len(items)))
    prior = ls.SimpleLearning(random.uniform(0.6, 0.85, len(items)), levels=3, spread=0.5)
    truth = ls.Blim(structure, slip, guess, prior)
    while True:
        false = tuple(random.choice(items, 2, replace=False).tolist())
        if false not in order and false[::-1] not in order:
            break
    missing = links[random.integers(len(links))]

    def fitted(links):
        believed = ls.Structure.from_prerequisites(links, items)
        model = ls.Blim(believed, prior=ls.SimpleLearning(float(np.mean(prior.learn)), levels=3))
        data = answers(truth, design, 2000, seed, model)
        return model.fit(data, starts=1, tol=0.01), data

    clean = fitted(links)
    doubts = ls.check_prerequisites(*clean), ls.check_prerequisites(*fitted([*links, false]))
    yield "false link", verdicts(*doubts, false)
    fewer = fitted([link for link in links if link != missing])
    hints = ls.suggest_prerequisites(*clean), ls.suggest_prerequisites(*fewer)
    yield "missing link", verdicts(*hints, missing)


def free(design, seed):
    """Suggestions where each state has a probability of its own, from a flat Dirichlet."""
    random = np.random.default_rng(seed)
    items, pairs = random_order(*((8, 40), (12, 100))[seed % 2], seed)
    structure = ls.Structure.from_prerequisites(pairs, items)
    prior = random.dirichlet(np.ones(structure.n_states))
    truth = ls.Blim(structure, *random.uniform(0.05, 0.15, (2, len(items))), prior)
    links = structure.prerequisites().rows()
    missing = links[random.integers(len(links))]

    def hints(links):
        model = ls.Blim(ls.Structure.from_prerequisites(links, items))
        data = answers(truth, design, 2000, seed, model)
        return ls.suggest_prerequisites(model.fit(data, starts=1, tol=0.01), data)

    fewer = [link for link in links if link != missing]
    yield "missing link, free prior", verdicts(hints(links), hints(fewer), missing)


SKILLS, TASKS = list("ABCD"), [f"q{at}" for at in range(20)]


def random_rows(random):
    sizes = [2] * 8 + [3] * 4
    return np.array([*np.eye(4), *np.eye(4), *(random.permutation(4) < n for n in sizes)], int)


def network(rows, rule="dina"):
    qmatrix = pl.DataFrame({"item": TASKS, **dict(zip(SKILLS, rows.T, strict=True))})
    return ls.Network.from_qmatrix(qmatrix, rule)


def flipped(rows, value, random):
    """The rows with an entry of this value changed, and that entry's item and skill."""
    places = np.argwhere((rows == value) & (rows.sum(axis=1, keepdims=True) > value))
    item, skill = places[random.integers(len(places))]
    flawed = rows.copy()
    flawed[item, skill] = 1 - value
    return flawed, (TASKS[item], SKILLS[skill])


def entries(design, seed):
    random = np.random.default_rng(seed)
    rows = random_rows(random)

    def checked(rows):
        model = network(rows)
        data = answers(truth, design, 1000, seed, model)
        return ls.check_qmatrix(model.fit(data, starts=1, tol=0.01), data)

    truth = network(rows)
    clean = checked(rows)
    for name, value in (("needless Q entry", 0), ("missing Q entry", 1)):
        flawed, fault = flipped(rows, value, random)
        yield name, verdicts(clean, checked(flawed), fault)


STUDIES = {"links": links, "free": free, "entries": entries}


def main(replicates="100", *names):
    for name in names or STUDIES:
        for design in DESIGNS:
            rows = [
                {"Case": case, "Answers": design, **found}
                for seed in range(int(replicates))
                for case, found in STUDIES[name](design, seed)
            ]
            means = pl.DataFrame(rows).group_by("Case", "Answers", maintain_order=True).mean()
            if design == DESIGNS[0]:
                print(f"\n| {' | '.join(means.columns)} |\n{'| --- ' * means.width}|")
            for row in means.rows():
                cells = [*row[:2], *(f"{rate:.1%}" for rate in row[2:])]
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
