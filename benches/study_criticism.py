"""How often each check finds a planted fault, and how often it raises a false alarm.

Run as `python benches/study_criticism.py [samples] [samples with posterior draws] [kinds]`.
"""

import itertools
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
SKILLS, ROUNDS = list("abcde"), 8
CHAIN = ls.Structure.from_prerequisites(list(itertools.pairwise(SKILLS)))
#: The kinds of log over time, and the model of each.
LEARNING = {
    "fixed": ls.KnowledgeTracing(),
    "mastery": ls.KnowledgeTracing(),
    "structure": ls.StructureTracing(CHAIN),
}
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


def practice(kind, fault, seed):
    """A log of rounds in which each learner tries each skill, unless a streak has ended that."""
    random, shape = np.random.default_rng(seed), (PEOPLE, len(SKILLS))
    is_chain, is_strong = kind == "structure", random.random((PEOPLE, 1)) < 0.5
    shift = np.where(is_strong, 1.6, 0.4) if fault == "item" else np.ones((PEOPLE, 1))
    known = random.random(shape) < 0.3 * shift
    if is_chain:
        known = np.arange(len(SKILLS)) < random.integers(len(SKILLS) + 1, size=(PEOPLE, 1))
    slip, guess = (0.04, 0.04) if fault == "rare" else (0.1, 0.15)
    misreads, streak, rows = random.random(PEOPLE) < 0.25, np.zeros(shape), []
    for order in range(ROUNDS * len(SKILLS)):
        at, instance = order % len(SKILLS), random.integers(INSTANCES, size=PEOPLE)
        chance = np.where(known[:, at], 1 - slip, guess)
        if fault == "stimulus" and SKILLS[at] in "be":
            chance[misreads] = guess
        elif fault == "instance" and SKILLS[at] == "b":
            chance[known[:, at] & (instance == 0)] = 0.6
        elif fault == "item" and is_chain and SKILLS[at] == "c":
            chance[known[:, 1] & ~known[:, 2]] = 0.5
        elif fault == "people":
            chance[:CARELESS] = 0.5
        right, asked = random.random(PEOPLE) < chance, (streak[:, at] < 3) | (kind == "fixed")
        streak[asked, at] = ((streak[:, at] + 1) * right)[asked]
        learn = 0.2 * known[:, :at].all(axis=1) if is_chain else 0.2 * shift[:, 0]
        known[:, at] |= asked & (random.random(PEOPLE) < learn)
        row = pl.DataFrame({"person": np.arange(PEOPLE), "instance": instance, "correct": right})
        rows.append(row.with_columns(order=order, item=pl.lit(SKILLS[at])).filter(asked))
    return ls.Responses.from_long(pl.concat(rows), order="order", instance="instance")


def share(table, condition):
    return table.select(condition.mean()).item()


def rates(kind, fault, seed, with_draws):
    """Each rate that this sample bears on."""
    if kind in LEARNING:
        fit = LEARNING[kind].fit(practice(kind, fault, seed), starts=1)
        selection = "fixed" if kind == "fixed" else None
    else:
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
            if fault != "item" or kind not in ("fixed", "mastery"):  # There it is in every skill.
                yield f"{check.__name__}: share of flags elsewhere", false
                yield f"{check.__name__}: {name} first", table.head(1).filter(is_planted).height
    if fault in ("none", "people"):
        table = ls.check_people(
            fit, selection=selection, n=39 if kind in LEARNING else 199, seed=seed
        )
        table = table.head(CARELESS) if fault == "people" else table
        yield f"check_people: p <= 0.05 with fault {fault}", share(table, p_value <= 0.05)
    if with_draws and selection and fault in ("none", "stimulus"):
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


def main(samples=80, with_draws=8, *kinds):
    warnings.simplefilter("ignore", ls.ConvergenceWarning)
    samples, with_draws = int(samples), int(with_draws)
    kinds = kinds or ["complete", "gaps", "adaptive", *LEARNING]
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
    main(*sys.argv[1:])
