"""Slow and obvious twins of the library's sums."""

import itertools

import numpy as np

import learnspace as ls


def random_structure(seed, n=7, density=0.3):
    random = np.random.default_rng(seed)
    items = [f"q{at}" for at in range(n)]
    pairs = [pair for pair in itertools.combinations(items, 2) if random.random() < density]
    return ls.Structure.from_prerequisites(pairs, items)


def random_blim(seed, structure=None):
    structure, random = structure or random_structure(seed), np.random.default_rng(seed)
    slip, guess = random.uniform(0.05, 0.25, (2, len(structure.items)))
    return ls.Blim(structure, slip, guess, random.dirichlet(np.full(structure.n_states, 4)))


def joint(model, answers):
    """P(state, answers), people by states, for a matrix of 0, 1 and NaN."""
    right = np.where(model.structure.states(), 1 - model.slip, model.guess)
    answers = np.asarray(answers, dtype=float)[:, None, :]
    factors = np.where(np.isnan(answers), 1, np.where(answers == 1, right, 1 - right))
    return factors.prod(axis=2) * model.state_probabilities()


def full_joint(network):
    """The probability of every joint level of a network's nodes, with an axis a node."""
    names = list(network.variables)
    operands = []
    for name in names:
        operands += [network.table(name), [names.index(at) for at in (*network.parents(name), name)]]
    return np.einsum(*operands, range(len(names)))


def entropy(weights):
    p = weights[weights > 0] / weights.sum()
    return -(p * np.log2(p)).sum()
