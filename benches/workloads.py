"""Seeded inputs for the benchmarks."""

from pathlib import Path

import numpy as np
import polars as pl

import learnspace as ls

REFERENCE = Path(__file__).resolve().parents[2] / "shared" / "reference"

#: Items, most states and people.
SIZES = {
    "class": (20, 1_000, 100_000),
    "state": (30, 5_000, 1_000_000),
    "wide": (50, 20_000, 200_000),
}


def random_order(n_items, most_states, seed):
    """Items and random prerequisite pairs, added until at most `most_states` states remain."""
    random = np.random.default_rng(seed)
    items, pairs = [f"q{at:02}" for at in range(n_items)], []
    ranked = random.permutation(items).tolist()
    while ls.Structure.from_prerequisites(pairs, items).n_states > most_states:
        first, second = sorted(random.choice(n_items, 2, replace=False))
        pairs.append((ranked[first], ranked[second]))
    return items, pairs


def curriculum(n_topics, seed):
    """Topics in strands of 20, each of which builds on a recent one and some on another strand."""
    random, pairs = np.random.default_rng(seed), []
    for topic in range(1, n_topics):
        pairs.append((max(topic - random.integers(1, 5), topic // 20 * 20 - 10, 0), topic))
        if random.random() < 0.25:
            pairs.append((random.integers(max(topic - 60, 0), topic), topic))
    return ls.Structure.from_prerequisites(pairs, range(n_topics))


def true_model(name, seed=1):
    """A BLIM with slip and guess from 0.03 to 0.2 and a flat Dirichlet prior."""
    n_items, most_states, _ = SIZES[name]
    items, pairs = random_order(n_items, most_states, seed)
    structure, random = ls.Structure.from_prerequisites(pairs, items), np.random.default_rng(seed)
    slip, guess = random.uniform(0.03, 0.2, (2, n_items))
    return ls.Blim(structure, slip, guess, random.dirichlet(np.ones(structure.n_states)))


def workload(name, seed=1):
    """A structure and simulated answers to it."""
    model = true_model(name, seed)
    return model.structure, model.simulate(SIZES[name][2], seed)


def marble(hard=True):
    """The 503 mathematics topics of the Marble curriculum, if the reference data are there."""
    folder = REFERENCE / "curricula" / "marble"
    items = (
        pl.read_csv(folder / "topics.csv")
        .filter(pl.col("subject").str.to_lowercase() == "mathematics")["item"]
        .to_list()
    )
    links = pl.read_csv(folder / "prerequisites.csv").filter(
        pl.col("prerequisite").is_in(items) & pl.col("item").is_in(items)
    )
    return ls.Structure.from_prerequisites(links.filter(strength="hard") if hard else links, items)
