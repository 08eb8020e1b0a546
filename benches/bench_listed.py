"""The listed engine, the optimiser and the adaptive test, against knowledgespaces and numpy."""

import hashlib
import itertools
import os
import statistics
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from harness import Row, alone, measured, step_time, timed
from knowledgespaces import KnowledgeStructure, api, assessment, estimation
from workloads import random_order, true_model, workload

import learnspace as ls

PEER = "knowledgespaces"
warnings.simplefilter("ignore")


def peer_structure(structure):
    states = [frozenset(itertools.compress(structure.items, row)) for row in structure.states()]
    return KnowledgeStructure(structure.items, states)


def patterns_of(frame):
    counted = frame.group_by(frame.columns).len()
    return counted.drop("len").to_numpy(), counted["len"].to_numpy().astype(float)


def em(model, responses, passes, threads=None):
    return model.fit(responses, accelerate=False, max_iter=passes, tol=0, threads=threads)


def our_pass(name, threads=None):
    """One more EM update through `fit`, and the memory of a fit from the frame."""
    structure, frame = workload(name)
    model, passes = ls.Blim(structure), 300 if name == "class" else 30
    _, _, memory = measured(lambda: em(model, frame, 2, threads))
    responses = ls.Responses(frame)
    few, many = (timed(lambda n=n: em(model, responses, n, threads), 3)[0] for n in (1, passes + 1))
    return (many - few) / passes, memory


def peer_pass():
    structure, frame = workload("class")
    peer, (patterns, counts) = peer_structure(structure), patterns_of(frame)
    data = estimation.ResponseMatrix(list(structure.items), patterns, counts)
    few, _ = timed(lambda: estimation.estimate_blim(peer, data, max_iter=1), 2)
    many, fit, memory = measured(lambda: estimation.estimate_blim(peer, data, max_iter=9))
    np.testing.assert_allclose(
        fit.log_likelihood, em(ls.Blim(structure), frame, 9).log_likelihood, rtol=1e-4
    )
    return (many - few) / 8, memory


def numpy_pass(name):
    structure, frame = workload(name)
    return numpy_step(structure, *patterns_of(frame))


def numpy_step(structure, patterns, counts):
    """An E-step as two matrix products and an exponential, in chunks, scaled from a sample."""
    states = structure.states().astype(float)
    sample = min(40_000_000 // len(states), len(patterns))
    right = np.where(states > 0, 0.9, 0.1)
    slopes, offsets = np.log(right / (1 - right)).T.copy(), np.log(1 - right).sum(axis=1)

    def e_step(size):
        by_state, by_item = np.zeros(len(states)), np.zeros(states.shape[::-1])
        for start in range(0, sample, size):
            answers = patterns[start : min(start + size, sample)].astype(float)
            joint = answers @ slopes
            joint += offsets
            np.exp(joint, out=joint)
            weights = counts[start : start + len(answers)] / joint.sum(axis=1)
            by_state += weights @ joint
            by_item += (answers.T * weights) @ joint

    seconds, _, memory = min(measured(lambda size=size: e_step(size)) for size in (32, 128, 512))
    return seconds * len(patterns) / sample, memory


def peer_step(model):
    items = list(model.items)
    blim = assessment.BLIM(peer_structure(model.structure), assessment.BLIMParams(0.1, 0.1))
    posterior, asked, times = assessment.StatePosterior.uniform(blim), {items[0]}, []
    item = items[0]
    for step in range(10):
        start = time.perf_counter()
        posterior = posterior.update(item, step % 3 > 0)
        item = assessment.select_item_eig(posterior, exclude=asked).item
        times.append(time.perf_counter() - start)
        asked.add(item)
    return statistics.median(times)


def parallel_gain():
    """What a second thread gives a loop that shares nothing."""
    block = bytes(1 << 16)

    def loop(_):
        for _ in range(3000):
            hashlib.sha512(block)

    with ThreadPoolExecutor(2) as pool:
        return (
            timed(lambda: list(map(loop, range(2))), 3)[0]
            / timed(lambda: list(pool.map(loop, range(2))), 3)[0]
        )


def reduction(ours):
    frame = true_model("state").simulate(10_000_000, seed=1)
    seconds, _, memory = measured(
        lambda: (ls.Responses(frame) if ours else frame.group_by(frame.columns).len()) is None, 3
    )
    return seconds, memory


def fits(peer_seconds):
    """The peer's default is 500 textbook updates, so ours stand in for them, to save minutes."""
    passes = []
    for seed in (11, 12, 13):
        structure, frame = workload("class", seed)
        fit = ls.Blim(structure).fit(frame, starts=1, tol=1e-9)
        passes.append(int(np.argmax(fit.trace > fit.log_likelihood - 0.01)))
    structure, frame = workload("class")
    seconds, fit, memory = measured(lambda: ls.Blim(structure).fit(frame))
    yield Row(
        "Default fit, class",
        seconds,
        memory=memory,
        note=f"on three new seeds, within 0.01 after {passes} passes",
    )
    goal = em(ls.Blim(structure), frame, 500)
    needed = int(np.argmax(fit.trace >= goal.log_likelihood))
    seconds, _ = timed(lambda: ls.Blim(structure).fit(frame, starts=1, max_iter=needed), 7)
    yield Row(
        "Reach the peer's default result, class",
        seconds,
        PEER,
        500 * peer_seconds,
        10_000,
        note=f"{needed} passes; the peer's is 500 × its pass",
    )


def studies(model):
    peer, states = peer_structure(model.structure), model.structure.sample(10, seed=1)

    def loop():
        for state in states:
            knows = set(itertools.compress(model.items, state))
            api.adaptive_assess(
                peer, knows.__contains__, beta=0.1, eta=0.1, threshold=0.85, max_questions=25
            )

    rule = ls.stop.Probability(0.85) | ls.stop.Questions(25)
    seconds, study, memory = measured(
        lambda: ls.design_study(ls.Blim(model.structure), 20_000, stop=rule)
    )
    note = f"{study.learners['length'].mean():.0f} questions each"
    return Row(
        "Design study, a learner",
        seconds / 20_000,
        PEER,
        timed(loop)[0] / len(states),
        1000,
        memory,
        note=note,
    )


def run():
    # Let OpenBLAS pick its own best kernels in the processes that time numpy.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    ours = {}
    for name in ("class", "state", "wide"):
        ours[name], memory = alone(our_pass, name)
        theirs, their_memory = alone(peer_pass) if name == "class" else alone(numpy_pass, name)
        peer, target = (PEER, 1500) if name == "class" else ("numpy", 500)
        yield Row(
            f"EM pass, {name} ({true_model(name).structure.n_states:,} states)",
            ours[name],
            peer,
            theirs,
            target,
            memory,
            their_memory,
        )
        if name == "class":
            yield from fits(theirs)
    yield Row(
        "EM pass, state, two threads",
        alone(our_pass, "state", 2)[0],
        "one thread",
        alone(our_pass, "state", 1)[0],
        0.9 * parallel_gain(),
    )
    os.environ["LEARNSPACE_SIMD"] = "avx2"
    yield Row("EM pass, state, AVX2 only", alone(our_pass, "state")[0])
    del os.environ["LEARNSPACE_SIMD"]

    for name, target in (("class", 300), ("wide", 2000)):
        model = true_model(name)
        yield Row(
            f"Record and pick, {model.structure.n_states:,} states",
            step_time(model),
            PEER,
            peer_step(model),
            target,
        )
    yield studies(true_model("class"))

    items, pairs = random_order(20, 1000, 1)
    seconds, _ = timed(lambda: ls.Structure.from_prerequisites(pairs, items).states(), 20)
    yield Row(
        "List the states of 20 items",
        seconds,
        PEER,
        timed(lambda: api.space_from_prerequisites(items, pairs))[0],
        1000,
    )
    (seconds, memory), (theirs, their_memory) = alone(reduction, True), alone(reduction, False)
    yield Row("Patterns of 10 million × 30", seconds, "polars", theirs, 5, memory, their_memory)
