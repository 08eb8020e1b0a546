"""How often each test rejects a true model at the 5% level, and how often intervals cover.

Run as `python benches/study_sizes.py [samples] [study ...]`. The residual checks are measured by
study_criticism.py, and the checks of links and of a Q-matrix by study_discovery.py.
"""

import sys
import warnings
from collections import defaultdict

import numpy as np
import polars as pl
from study_discovery import answers, flipped, network, random_rows

import learnspace as ls
from learnspace import nodes, rules
from learnspace.discover.qmatrix import no_effect

LEVEL, PEOPLE = 0.05, 600
ITEMS = [f"q{at}" for at in range(10)]
SLOPES, INTERCEPTS = np.linspace(0.9, 1.8, 10), np.linspace(-1.5, 1.5, 10)[::-1]
NEEDS = np.resize([[1, 0], [0, 1], [1, 1]], (10, 2))
QMATRIX = pl.DataFrame({"item": ITEMS, "a": NEEDS[:, 0], "b": NEEDS[:, 1]})
TREE = ls.Structure.from_prerequisites([(ITEMS[at // 2], ITEMS[at + 1]) for at in range(7)])
MODELS = {
    "2PL": (
        ls.Network(
            nodes.trait("ability"),
            (
                nodes.task(item, rules.compensatory("ability", values={"slope": a, "intercept": b}))
                for item, a, b in zip(ITEMS, SLOPES, INTERCEPTS, strict=True)
            ),
        )
    ),
    "DINA": ls.Network.from_qmatrix(QMATRIX),
    "BLIM": ls.Blim(TREE, 0.1, 0.15, ls.SimpleLearning(0.75)),
}


def fitted(model, data, **options):
    return model.fit(data, starts=1, tol=1e-3, threads=1, **options)


def with_gaps(frame, seed):
    kept = np.random.default_rng(seed).random(frame.shape) < 0.75
    return pl.DataFrame(np.where(kept, frame.to_numpy(), np.nan), frame.columns, orient="row")


def margins(seed):
    for name, truth in MODELS.items():
        frame = truth.simulate(PEOPLE, seed)
        for design, data in (("complete", frame), ("gaps", with_gaps(frame, seed))):
            fit = fitted(truth, data)
            m2 = fit.m2(threads=1)
            yield f"m2, {name}, {design}", m2.p_value < LEVEL
            yield f"item_fit, {name}, {design}", (fit.item_fit()["p_value"] < LEVEL).mean()


def patterns(seed):
    """Tests over whole patterns, on a table that is well filled and on a sparse one."""
    for design, n_items in (("5 items", 5), ("10 items", 10)):
        truth = ls.Network.from_qmatrix(QMATRIX[:n_items].with_columns(a=1).drop("b"))
        fit = fitted(truth, frame := truth.simulate(PEOPLE, seed))
        yield f"goodness_of_fit, {design}", fit.goodness_of_fit(19, seed=seed).p_value <= LEVEL
        yield f"chi_squared, {design}", ls.chi_squared(fit, n=19, seed=seed).p_value <= LEVEL
        tied = fitted(truth, frame, tied=["slip"])
        yield f"likelihood_ratio, {design}", ls.likelihood_ratio(tied, fit).p_value < LEVEL


def fairness(seed):
    """The second group is abler. With bias, two of the ten items are much harder for it."""
    random, group = np.random.default_rng(seed), np.arange(2 * PEOPLE) % 2
    logits = np.outer(random.normal(0.7 * group), SLOPES) + INTERCEPTS
    for design, shift in (("2PL", 0), ("2PL, beside biased items", 1.0)):
        shifted = logits - shift * np.outer(group, np.isin(np.arange(10), (3, 6)))
        frame = pl.DataFrame(random.logistic(size=logits.shape) < shifted, ITEMS)
        responses = ls.Responses(frame.with_columns(group=group), group="group")
        table = ls.check_dif(fitted(MODELS["2PL"], responses))
        fair = table.filter(~pl.col("item").is_in(["q3", "q6"]))
        yield f"check_dif, {design}", (fair["p_value"] < LEVEL).mean()
    truth = MODELS["DINA"]
    log = ls.design_study(truth, 2 * PEOPLE, seed=seed, stop=ls.stop.Questions(7), among_best=3).log
    log = ls.Responses.from_long(log.with_columns(group=pl.col("person") % 2), group="group")
    yield "check_dif, DINA, adaptive", (ls.check_dif(fitted(truth, log))["p_value"] < LEVEL).mean()


def abilities(seed):
    random = np.random.default_rng(seed)
    theta = random.normal(size=PEOPLE)
    logits = np.outer(theta, SLOPES) + INTERCEPTS
    frame = pl.DataFrame(random.logistic(size=logits.shape) < logits, ITEMS)
    found = fitted(MODELS["2PL"], frame).abilities(frame)
    misses = np.abs(found["ability"].to_numpy() - theta) > 1.96 * found["ability_se"].to_numpy()
    yield "outside ability ± 1.96 se", misses.mean()


def effects(seed):
    random = np.random.default_rng(seed)
    rows = random_rows(random)
    flawed, (item, skill) = flipped(rows, 0, random)
    for design in ("complete", "adaptive"):
        model = network(flawed, "gdina")
        data = answers(network(rows, "gdina"), design, 1000, seed, model)
        # Refits of all the other entries would take twenty times as long.
        needed = next(name for name in model.parents(item) if name != skill)
        entries = {"item": item, "skill": [skill, needed], "change": "remove", "effect": 0.0}
        found = no_effect(fitted(model, data).model, data, pl.DataFrame(entries), 2, 1) < LEVEL
        yield f"p_no_effect, G-DINA, {design}", found[0]
        yield f"its power on a needed skill, {design}", found[1]


STUDIES = {study.__name__: study for study in (margins, patterns, fairness, abilities, effects)}


def main(samples="200", *names):
    warnings.simplefilter("ignore", ls.ConvergenceWarning)
    for name in names or STUDIES:
        rates = defaultdict(list)
        for seed in range(int(samples)):
            for test, rate in STUDIES[name](seed):
                rates[test].append(float(rate))
        for test, own in sorted(rates.items()):
            error = np.std(own, ddof=1) / np.sqrt(len(own))
            print(f"| {test} | {np.mean(own):.1%} ± {error:.1%} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
