"""How often the checks find a planted fault, and how often they cry wolf without one.

Usage: python benches/study_discovery.py [replicates] [study ...]
"""

import sys

import numpy as np
import polars as pl
from workloads import marble, random_order

import learnspace as ls

ALPHA = 0.05
DESIGNS = ("complete", "gaps", "adaptive")


def answers(truth, design, n, seed, examiner):
    """Complete answers, half of them, or the log of adaptive tests that use `examiner`."""
    if design == "adaptive":
        length = ls.stop.Questions(min(len(truth.items) * 2 // 3, 30))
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
        "found": planted.height > 0,
        "first": faulty.row(0)[: len(fault)] == tuple(fault),
        "alarms a test": (clean["p_value"] < ALPHA).mean(),
        "any alarm": (clean["p_adjusted"] < ALPHA).any(),
    }


def link_faults(structure, learn, design, seed, n=2000):
    random, items = np.random.default_rng(seed), structure.items
    links, order = structure.prerequisites().rows(), set(structure.surmise_relation().rows())
    slip, guess = random.uniform(0.05, 0.15, (2, len(items)))
    prior = ls.SimpleLearning(random.uniform(*learn, len(items)), levels=3, spread=0.5)
    truth = ls.Blim(structure, slip, guess, prior)
    while True:
        false = tuple(random.choice(items, 2, replace=False).tolist())
        if false not in order and false[::-1] not in order:
            break
    missing = links[random.integers(len(links))]

    def fitted(links):
        believed = ls.Structure.from_prerequisites(links, items)
        model = ls.Blim(believed, prior=ls.SimpleLearning(float(np.mean(prior.learn)), levels=3))
        data = answers(truth, design, n, seed, model)
        return model.fit(data, starts=1, tol=0.5 if len(items) > 100 else 0.01), data

    clean = fitted(links)
    doubts = ls.check_prerequisites(*clean), ls.check_prerequisites(*fitted([*links, false]))
    yield "false link", verdicts(*doubts, false)
    fewer = fitted([link for link in links if link != missing])
    hints = ls.suggest_prerequisites(*clean), ls.suggest_prerequisites(*fewer)
    yield "missing link", verdicts(*hints, missing)


def links(design, seed):
    items, pairs = random_order(12, 100, seed)
    return link_faults(ls.Structure.from_prerequisites(pairs, items), (0.6, 0.85), design, seed)


def curriculum(design, seed):
    return link_faults(marble(), (0.85, 0.95), design, seed)


def entries(design, seed):
    random = np.random.default_rng(seed)
    skills, items = list("ABCD"), [f"q{at}" for at in range(20)]
    sizes = [2] * 8 + [3] * 4
    rows = np.array([*np.eye(4), *np.eye(4), *(random.permutation(4) < n for n in sizes)], int)

    def network(rows):
        qmatrix = pl.DataFrame({"item": items, **dict(zip(skills, rows.T, strict=True))})
        return ls.Network.from_qmatrix(qmatrix)

    def checked(rows):
        model = network(rows)
        data = answers(truth, design, 1000, seed, model)
        return ls.check_qmatrix(model.fit(data, starts=1, tol=0.01), data)

    truth = network(rows)
    clean = checked(rows)
    for name, value in (("needless Q entry", 0), ("missing Q entry", 1)):
        places = np.argwhere((rows == value) & (rows.sum(axis=1, keepdims=True) > value))
        item, skill = places[random.integers(len(places))]
        flawed = rows.copy()
        flawed[item, skill] = 1 - value
        yield name, verdicts(clean, checked(flawed), (items[item], skills[skill]))


STUDIES = {"links": links, "entries": entries, "curriculum": curriculum}


def main(replicates="100", *names):
    print("| Fault | Answers | Found | Ranked first | False alarms a test | Any false alarm |")
    print("| --- " * 6 + "|")
    for name in names or ("links", "entries"):
        for design in DESIGNS[:: 2 if name == "curriculum" else 1]:
            rows = [
                {"fault": fault, **found}
                for seed in range(int(replicates))
                for fault, found in STUDIES[name](design, seed)
            ]
            for fault, *rates in pl.DataFrame(rows).group_by("fault").mean().sort("fault").rows():
                cells = [f"{rate:.{at == 2:d}%}" for at, rate in enumerate(rates)]
                print(f"| {' | '.join([fault, design, *cells])} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
