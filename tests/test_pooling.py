"""Thin estimates stay near what is known already."""

import numpy as np
import polars as pl
import pytest

import learnspace as ls

LINKS = [("a", "b"), ("b", "c"), ("b", "d"), ("c", "e")]
STRUCTURE = ls.Structure.from_prerequisites(LINKS)


def grade(name, learn, seed, n=2000):
    truth = ls.Blim(STRUCTURE, 0.08, 0.2, ls.SimpleLearning(learn))
    return truth.simulate(n, seed=seed).with_columns(grade=name)


def by_grade(model, *frames):
    return model.fit(ls.Responses(pl.concat(frames), group="grade"), starts=1)


def test_classes_of_one_population_get_nearly_one_prior():
    random, items = np.random.default_rng(0), [f"i{j}" for j in range(18)]
    needs = {skill: (np.arange(18) % 3 == k).astype(int) for k, skill in enumerate("abc")}
    has = random.choice(4, 1000, p=[0.3, 0.15, 0.15, 0.4])[:, None] > np.arange(3)
    right = random.random((1000, 18)) < np.where(has[:, np.arange(18) % 3], 0.85, 0.55)
    answers = pl.DataFrame(right, schema=items)
    model = ls.Network.from_qmatrix(pl.DataFrame({"item": items, **needs}))
    by_class = ls.Responses(answers.with_columns(room=np.arange(1000) // 25), group="room")
    whole, classes = (
        ((model.fit(one, starts=1).mastery(one) > 0.5) == has).all(1).mean()
        for one in (answers, by_class)
    )
    assert classes > whole - 0.02


def test_classes_that_differ_are_told_apart():
    learn = np.linspace(0.3, 0.95, 20)
    classes = [grade(at, own, at, 25) for at, own in enumerate(learn)]
    served = by_grade(ls.Blim(STRUCTURE, prior=ls.SimpleLearning()), *classes).predictive
    found = [served.for_group(at).prior.learn.mean() for at in range(20)]
    assert np.corrcoef(found, learn)[0, 1] > 0.85 and np.ptp(found) > 0.3


def test_a_refit_keeps_an_absent_group_and_a_new_one_gets_the_mean():
    model = ls.Blim(STRUCTURE, prior=ls.SimpleLearning())
    old = by_grade(model, grade(2, 0.3, 1), grade(8, 0.93, 2)).predictive
    new = by_grade(old, grade(2, 0.3, 3))
    for kept in (new.model, new.predictive):
        assert kept.for_group(8).prior.learn == pytest.approx(old.for_group(8).prior.learn)
    assert new.n_parameters == 15
    blank = pl.DataFrame({"group": [2, 5, 8]}).with_columns(
        pl.lit(None, pl.Int8).alias(item) for item in "abcde"
    )
    low, unseen, high = old.mastery(blank)
    assert (low < unseen).all() and (unseen < high).all()


def test_a_topic_with_one_answer_stays_near_its_authors_values():
    answers = grade(0, 0.85, 1).with_columns(new=pl.when(pl.int_range(2000) < 1).then(0))
    structure = ls.Structure.from_prerequisites([*LINKS, ("e", "new")])
    guess = dict.fromkeys("abcde", 0.25) | {"new": 0.02}
    learn = dict.fromkeys("abcde", 0.85) | {"new": 0.05}
    served = ls.Blim(structure, 0.08, guess, ls.SimpleLearning(learn)).fit(answers).predictive
    assert (served.prior.learn[-1], served.guess[-1]) == pytest.approx((0.05, 0.02), abs=0.015)


def test_an_unanswered_item_without_values_gets_the_others_mean():
    structure = ls.Structure.from_prerequisites([(k, k + 1) for k in range(11)])
    answers = ls.Blim(structure, 0.05, 0.3).simulate(2000, seed=1)
    fit = ls.Blim(structure).fit(answers.with_columns(pl.lit(None, pl.Int8).alias("5")), starts=1)
    assert (fit.model.guess[5], fit.predictive.guess[5]) == pytest.approx((0.1, 0.3), abs=0.04)


def test_the_predictive_model_keeps_to_the_constraints():
    answers = grade(0, 0.7, 1, 60).with_columns(c=1 - pl.col("c"))
    limits = {"fixed": {("guess", "a"): 0.3}, "bounds": {("guess", "e"): (0, 0.05)}}
    tied = [[("slip", "a"), ("slip", "b")]]
    served = ls.Blim(STRUCTURE).fit(answers, tied=tied, **limits).predictive
    assert served.guess[0] == 0.3 and served.guess[4] <= 0.05 and served.slip[0] == served.slip[1]
    assert (served.slip + served.guess < 1).all() and served.state_probabilities().min() > 1e-4


@pytest.mark.parametrize("rule", ["dina", "gdina", "llm", "rrum", "acdm"])
def test_pooling_forecasts_better_than_the_estimate(rule):
    needs = np.array([[1, 0], [0, 1], [1, 1]] * 5)
    qmatrix = pl.DataFrame({"item": list("abcdefghijklmno"), "x": needs[:, 0], "y": needs[:, 1]})
    truth = ls.Network.from_qmatrix(qmatrix, rule)
    fit, new = truth.fit(truth.simulate(80, seed=1), starts=1), truth.simulate(3000, seed=2)
    best = truth.log_likelihood(new)
    assert best - fit.predictive.log_likelihood(new) < (best - fit.model.log_likelihood(new)) / 2
