"""How often each check finds a planted fault, and how often it raises a false alarm.

Run as `python benches/study_criticism.py [samples] [samples with posterior draws]`.
"""

import sys
import warnings
from collections import defaultdict

import numpy as np
import polars as pl

import learnspace as ls

ITEMS = list("abcdefghij")
LINKS = ["ab", "bc", "cd", "ae", "ef", "fg", "bh", "eh", "hi", "ij"]
STRUCTURE = ls.Structure.from_prerequisites([tuple(link) for link in LINKS])
TRUTH = ls.Blim(STRUCTURE, 0.1, 0.15, ls.SimpleLearning(0.75))
PEOPLE, INSTANCES, CARELESS = 1000, 4, 100
#: Up to 15 questions by information gain, with each instance at most once.
DESIGN = {"instances": dict.fromkeys(ITEMS, range(INSTANCES)), "stop": ls.stop.Questions(15)}
FAULTS = ["none", "rare", "stimulus", "instance", "item", "people"]


def chances(fault, states, random):
    """The chance of a right answer, by person, item and instance."""
    right = np.repeat(np.where(states, 0.9, 0.15)[:, :, None], INSTANCES, axis=2)
    if fault == "rare":  # No fault, but errors so rare that a sample holds few.
        right = np.where(right > 0.5, 0.96, 0.04)
    elif fault == "stimulus":  # A quarter of the people misread what b and e share.
        right[np.ix_(random.random(PEOPLE) < 0.25, [1, 4])] = 0.15
    elif fault == "instance":  # One instance of b has a slip of 0.4.
        right[states[:, 1], 1, 0] = 0.6
    elif fault == "item":  # Those who master e get c right half of the time without mastering it.
        right[states[:, 4] & ~states[:, 2], 2] = 0.5
    elif fault == "people":  # A tenth answer at random.
        right[:CARELESS] = 0.5
    return right


def answers(kind, fault, seed):
    """A log of complete answers, of answers with 30% missing, or of adaptive tests."""
    random = np.random.default_rng(seed)
    states = TRUTH.simulate(PEOPLE, seed, states=True)[1].select(ITEMS).to_numpy() > 0
    right = chances(fault, states, random)
    right = random.random(right.shape) < right
    if kind == "adaptive":
        rows = []
        for person in range(PEOPLE):
            test = ls.Assessment(TRUTH, seed=seed * PEOPLE + person, **DESIGN)
            while question := test.next_question():
                row = (person, ITEMS.index(question.item), question.instance)
                test.record(question, correct=bool(right[row]))
                rows.append(row)
        person, item, instance = np.array(rows).T
    else:
        person, item = np.nonzero(random.random(states.shape) >= (0.3 if kind == "gaps" else 0))
        instance = random.integers(INSTANCES, size=len(person))
    log = {"person": person, "item": np.array(ITEMS)[item], "instance": instance}
    log["correct"] = right[person, item, instance]
    return ls.Responses.from_long(pl.DataFrame(log), instance="instance")


def share(table, condition):
    return table.select(condition.mean()).item()


def rates(kind, fault, seed, with_draws):
    """Each rate that this sample bears on."""
    fit = TRUTH.fit(answers(kind, fault, seed), starts=1)
    selection = ls.Assessment(TRUTH, **DESIGN) if kind == "adaptive" else "fixed"
    item, p_value = pl.col("item"), pl.col("p_value")
    the_pair = item.is_in(["b", "e"]) & pl.col("other").is_in(["b", "e"])
    planted = {
        "stimulus": (ls.check_pairs, the_pair),
        "instance": (ls.check_instances, (item == "b") & (pl.col("instance") == 0)),
        "item": (ls.check_items, item == "c"),
    }
    for name, (check, is_planted) in planted.items():
        if fault == "none":
            table = check(fit)
            yield f"{check.__name__}: p < 0.05 without a fault", share(table, p_value < 0.05)
            yield f"{check.__name__}: any flag without a fault", table["flagged"].any()
        elif fault == "rare":
            yield f"{check.__name__}: any flag with rare errors", check(fit)["flagged"].any()
        elif fault == name:
            table = check(fit)
            yield f"{check.__name__}: {name} flagged", table.filter(is_planted)["flagged"].any()
            false = table.filter(~is_planted)["flagged"].sum() / max(table["flagged"].sum(), 1)
            yield f"{check.__name__}: share of flags elsewhere", false
    if fault in ("none", "people"):
        table = ls.check_people(fit, selection=selection, n=199, seed=seed)
        table = table.head(CARELESS) if fault == "people" else table
        yield f"check_people: p <= 0.05 with fault {fault}", share(table, p_value <= 0.05)
    if with_draws and fault in ("none", "stimulus"):
        draws = ls.sample_posterior(fit, 100, tune=150, chains=1, seed=seed)
        check = ls.check_posterior(draws, selection=selection, n=40, seed=seed).table
        extreme, statistic = (p_value - 0.5).abs() > 0.475, pl.col("statistic")
        if fault == "stimulus":
            yield "check_posterior: stimulus in odds ratio", share(check.filter(the_pair), extreme)
            yield (
                "check_posterior: stimulus in gddm",
                share(check.filter(statistic == "gddm"), extreme),
            )
            return
        for (name,), table in check.group_by("statistic", maintain_order=True):
            yield f"check_posterior: {name} without a fault", share(table, extreme)
        if kind == "adaptive":
            wrong = ls.check_posterior(draws, ["proportion_correct"], selection="fixed", n=40).table
            yield "check_posterior: proportion_correct if not replayed", share(wrong, extreme)


def main(samples=80, with_draws=8):
    warnings.simplefilter("ignore", ls.ConvergenceWarning)
    kinds = ["complete", "gaps", "adaptive"]
    found = defaultdict(lambda: defaultdict(list))
    for kind in kinds:
        for fault in FAULTS:
            for seed in range(samples if fault in ("none", "rare") else samples // 4):
                for name, rate in rates(kind, fault, seed, seed < with_draws):
                    found[name][kind].append(rate)
    print("| Rate |", " | ".join(kinds), "|")
    for name, own in sorted(found.items()):
        cells = (f"{np.mean(own[kind]):.1%}" if own[kind] else "" for kind in kinds)
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
