"""What a user would write in numpy: matrices of people by states, in chunks that fit the cache."""

import numpy as np


def posteriors(model, answers):
    """For each chunk of answers, in which NaN is missing: its posteriors and likelihoods."""
    states = model.structure.states()
    right = np.where(states, 1 - model.slip, model.guess)
    logs, prior = np.hstack([np.log(right), np.log(1 - right)]).T, model.state_probabilities()
    size = max(200_000 // len(states), 16)
    for start in range(0, len(answers), size):
        chunk = answers[start : start + size]
        joint = np.exp(np.hstack([chunk == 1, chunk == 0]).astype(float) @ logs)
        joint *= prior
        total = joint.sum(axis=1)
        joint /= total[:, None]
        yield joint, total


def log_likelihood(model, answers):
    return sum(np.log(total).sum() for _, total in posteriors(model, answers))


def mastery(model, answers):
    states = model.structure.states().astype(float)
    return np.vstack([joint @ states for joint, _ in posteriors(model, answers)])


def score(model, answers):
    return [
        (joint.argmax(axis=1), joint.max(axis=1), -(joint * np.log2(joint + 1e-300)).sum(axis=1))
        for joint, _ in posteriors(model, answers)
    ]


def simulate(model, n):
    random, states = np.random.default_rng(1), model.structure.states()
    held = states[random.choice(len(states), n, p=model.state_probabilities())]
    return random.random(held.shape) < np.where(held, 1 - model.slip, model.guess)


def trace(log, initial=0.35, learn=0.15, slip=0.1, guess=0.2):
    """Knowledge tracing's filter, for a log whose sequences all have ten attempts."""
    correct = log.sort("person", "skill", "order")["correct"].to_numpy().reshape(-1, 10)
    known, chances = np.full(len(correct), initial), np.empty(correct.shape)
    for step, right in enumerate(correct.T):
        chances[:, step] = chance = known * (1 - slip) + (1 - known) * guess
        known = np.where(right, known * (1 - slip) / chance, known * slip / (1 - chance))
        known += (1 - known) * learn
    return chances
