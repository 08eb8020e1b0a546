"""The tree engine on the 503 mathematics topics of the Marble curriculum, against pyAgrum."""

import statistics

import numpy as np
import polars as pl
import pyagrum as gum
from harness import Row, alone, measured, step_time, timed
from workloads import REFERENCE, marble

import learnspace as ls

LEARN, ERROR = 0.9, 0.1


def peer_network(structure):
    network, links = gum.BayesNet(), structure.prerequisites().rows()
    for item in structure.items:
        network.add(item, 2)
    network.addArcs(links)
    for item in structure.items:
        table = np.zeros(network.cpt(item).shape)
        table[..., 0] = 1
        table[(1,) * (table.ndim - 1)] = [1 - LEARN, LEARN]
        network.cpt(item)[:] = table
    return network


def peer_times(method, model, answers):
    """The time to add one answer, and to take a new person, each with all the marginals."""
    network = peer_network(model.structure)
    inference = method(network)
    evidence = {
        item: [ERROR, 1 - ERROR] if right else [1 - ERROR, ERROR] for item, right in answers
    }

    def marginals(change, *arguments):
        change(*arguments)
        inference.makeInference()
        return [inference.posterior(item)[1] for item in model.items]

    steps = [
        timed(lambda finding=finding: marginals(inference.addEvidence, *finding))[0]
        for finding in evidence.items()
    ]
    person, found = timed(lambda: marginals(inference.setEvidence, evidence), 3)
    test = ls.Assessment(model)
    for item, right in answers:
        test.record(item, right)
    np.testing.assert_allclose(test.mastery(), found, atol=1e-9)
    return statistics.median(steps), person


def truth():
    structure, random = marble(), np.random.default_rng(1)
    slip, guess = random.uniform(0.03, 0.2, (2, len(structure.items)))
    prior = ls.SimpleLearning(
        random.uniform(0.7, 0.97, len(slip)), 5, 1.5, [0.1, 0.2, 0.4, 0.2, 0.1]
    )
    return ls.Blim(structure, slip, guess, prior)


def study(model, n, rule, seed):
    return ls.design_study(
        model, n, truth=truth(), select=rule, stop=ls.stop.Questions(30), seed=seed
    )


def fit(log, held_out):
    seconds, fit, memory = measured(lambda: ls.Blim(marble()).fit(ls.Responses.from_long(log)))
    further = [timed(work)[0] for work in (lambda: fit.predictive, fit.standard_errors)]
    fitted = fit.predictive
    held_out = ls.Responses.from_long(held_out)
    return (
        seconds,
        memory,
        fitted.log_likelihood(held_out) / truth().log_likelihood(held_out) - 1,
        f"{fit.n_iter} passes; predictive {further[0]:.1f} s, standard errors {further[1]:.0f} s",
        fitted,
    )


def junyi():
    """Real answers on the platform's own map."""
    folder = REFERENCE / "logs" / "junyi"
    log, links = pl.read_parquet(folder / "log.parquet"), pl.read_csv(folder / "prerequisites.csv")
    items = sorted({name for own in (log["item"], *links) for name in own.cast(pl.String)})
    model = ls.Blim(ls.Structure.from_prerequisites(links, items))
    answers = log.filter(split="train").select("person", "item", "correct")
    seconds, fit, memory = measured(lambda: model.fit(ls.Responses.from_long(answers)))
    note = f"{fit.n_iter} passes; log-likelihood {fit.log_likelihood:,.1f}"
    return Row("Default fit, junyi", seconds, memory=memory, note=note)


def all_links():
    model = ls.Blim(marble(hard=False), prior="uniform")
    answers = {item: [None] for item in model.items} | {model.items[0]: [1]}
    seconds, _, memory = measured(lambda: model.mastery(answers))
    note = (
        f"{model.cost.size:.1e} cells; then {timed(lambda: model.mastery(answers))[0]:.2f} s each"
    )
    return Row("All links, uniform prior: the first person", seconds, memory=memory, note=note)


def unasked(found, items):
    """How well the final mastery predicts the topics that a learner was not asked."""
    kept = np.ones(found.truth.shape, dtype=bool)
    kept[found.log["person"], found.log["item"].replace_strict(items, range(len(items)))] = False
    mastery, known = found.mastery[kept], found.truth[kept] > 0
    auroc = (mastery.argsort().argsort()[known].mean() - (known.sum() - 1) / 2) / (~known).sum()
    gap = np.abs(np.bincount((mastery * 10).astype(int), mastery - known)).sum() / len(known)
    accuracy = np.mean((mastery > 0.5) == known)
    return f"accuracy {accuracy:.3f}, AUROC {auroc:.3f}, calibration error {gap:.3f}"


def run():
    if not REFERENCE.is_dir():
        print("| Skipped: the reference data are not beside the checkout |")
        return
    model = ls.Blim(marble(), ERROR, ERROR, ls.SimpleLearning(LEARN))
    log = ls.design_study(model, 40_000, select="random", stop=ls.stop.Questions(30)).log
    answers = log.head(30).select("item", "correct").rows()
    times = [
        peer_times(method, model, answers)
        for method in (gum.LazyPropagation, gum.ShaferShenoyInference)
    ]
    step, person = np.min(times, axis=0)
    yield Row(
        "Record and pick",
        step_time(model),
        "pyAgrum",
        step,
        500,
        note=f"{model.cost.size:,.0f} cells",
    )
    responses = ls.Responses.from_long(log)
    seconds, _, memory = measured(lambda: model.mastery(responses).shape, 3)
    yield Row(
        "Mastery of a batch, a person",
        seconds / 40_000,
        "pyAgrum",
        person,
        3000,
        memory,
        note="the result takes 154 MB",
    )
    levels = ls.Blim(marble(), prior=ls.SimpleLearning(LEARN, levels=7))
    yield Row("Record and pick, 7 levels", step_time(levels))
    yield alone(junyi)
    yield alone(all_links)
    seconds, cost = timed(lambda: ls.Blim(marble(hard=False), prior=ls.SimpleLearning()).cost)
    yield Row("Refuse all links under SimpleLearning", seconds, note=f"{cost.size:.1e} cells")

    for rule in ("random", "information_gain"):
        logs = [study(truth(), n, rule, seed).log for n, seed in ((100_000, 1), (10_000, 2))]
        seconds, memory, excess, passes, fitted = alone(fit, *logs)
        yield Row(
            f"Default fit, 100,000 × 30, {rule}",
            seconds,
            memory=memory,
            note=f"{passes}; held-out log-loss {excess:.2%} above the truth",
        )
    for rule in ("information_gain", "random"):
        seconds, found = timed(lambda rule=rule: study(fitted, 3000, rule, 3))
        yield Row(
            f"30 questions, {rule}, a learner", seconds / 3000, note=unasked(found, fitted.items)
        )
