"""Compares the selection rules on three kinds of model, for docs/assessment.md."""

import numpy as np
import polars as pl
from workloads import true_model

import learnspace as ls
from learnspace import nodes, rules

RULES = [
    "information_gain",
    "posterior_variance",
    "classification_error",
    "success_gap",
    "predictive_gap",
    "agreement",
    "most_uncertain",
    "round_robin",
    "least_similar",
    "random",
]


def skill_network(random):
    skills = [
        nodes.skill(f"s{at}", rules.table(f"s{(at - 1) // 2}") if at else None) for at in range(8)
    ]
    tasks = []
    for at in range(60):
        needs = [f"s{one}" for one in random.choice(8, 1 + at % 3, replace=False)]
        slip, guess = random.uniform(0.03, 0.3, 2)
        tasks.append(
            nodes.task(f"q{at}", rules.dina(*needs, values={"slip": slip, "guess": guess}))
        )
    return ls.Network(skills, tasks)


def curriculum(random, n=500):
    pairs = [
        (f"t{random.integers(max(at - 25, 0), at)}", f"t{at}")
        for at in range(10, n)
        for _ in range(1 + (at % 4 == 0))
    ]
    structure = ls.Structure.from_prerequisites(pairs, [f"t{at}" for at in range(n)])
    return ls.Blim(structure, *random.uniform(0.03, 0.2, (2, n)), ls.SimpleLearning(0.97))


def main():
    random = np.random.default_rng(1)
    cases = {
        "20 items, 10 questions": (true_model("class"), 10, 4000),
        "8 skills, 15 questions": (skill_network(random), 15, 4000),
        "500 topics, 30 questions": (curriculum(random), 30, 300),
    }
    table = pl.DataFrame({"Rule": RULES})
    for name, (model, length, n) in cases.items():
        # On 500 targets, these two take a thousand updates a question.
        slow = ("posterior_variance", "classification_error") if len(model.items) > 100 else ()
        found = [
            ls.design_study(
                model, n // 10 if rule in slow else n, select=rule, stop=ls.stop.Questions(length)
            ).summary()
            for rule in RULES
        ]
        table = table.with_columns(
            pl.Series(
                name, [f"{one['accuracy'][0]:.3f} ± {one['accuracy_se'][0]:.3f}" for one in found]
            )
        )
    print("| " + " | ".join(table.columns) + " |\n" + "| --- " * table.width + "|")
    for row in table.rows():
        print("| " + " | ".join(row) + " |")


if __name__ == "__main__":
    main()
