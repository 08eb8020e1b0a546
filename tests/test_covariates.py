"""Covariates of a trait or an overall level, and the LCDM's coefficients."""

import json
from itertools import pairwise

import numpy as np
import polars as pl
import pytest

import learnspace as ls

ITEMS = [f"i{j}" for j in range(8)]
CHAIN = ls.Structure.from_prerequisites(list(pairwise(ITEMS)))


@pytest.fixture(scope="module")
def people():
    random = np.random.default_rng(0)
    year, group = random.normal(2020, 5, 500), np.arange(500) % 2
    ability = -0.12 * (year - 2020) + 0.5 * group + random.normal(size=500)
    right = random.logistic(size=(500, 8)) < 1.5 * (ability[:, None] - np.linspace(-1, 1.5, 8))
    return pl.DataFrame(right, schema=ITEMS).with_columns(year=year, group=group)


@pytest.fixture(scope="module", params=["trait", "levels"])
def fit(request, people):
    if request.param == "trait":
        model, group = ls.Network.item_response(ITEMS), "group"
    else:
        model, group = ls.Blim(CHAIN, prior=ls.SimpleLearning(levels=3)), None
    return model.fit(ls.Responses(people, ITEMS, group=group, covariates=["year"]), starts=1)


def test_a_slope_may_be_negative_and_is_in_the_covariates_own_units(fit):
    ((name, estimate, se),) = fit.coefficients().rows()
    assert name == "year" and estimate < -3 * se < 0
    if fit.model.traits:
        assert (estimate, se) == pytest.approx((-0.12, 0.012), rel=0.3)


def test_each_person_is_scored_under_their_own_prior(fit, people):
    model, few = ls.from_json(fit.model.to_json()), people[:6]
    alone = [(model.given({"year": row["year"][0]}), row) for row in few.iter_slices(1)]
    assert model.log_likelihood(few) == pytest.approx(
        sum(m.log_likelihood(row) for m, row in alone)
    )
    assert model.mastery(few) == pytest.approx(np.vstack([m.mastery(row) for m, row in alone]))
    probabilities = [m.score(row)["probability"].item() for m, row in alone]
    assert model.score(few)["probability"].to_list() == pytest.approx(probabilities)


def test_the_fit_is_a_maximum(fit, people):
    for at in np.flatnonzero(fit.model.labels["is_prior"] & ~fit.model.labels["is_probability"]):
        for step in (-0.02, 0.02):
            values = fit.model.values.copy()
            values[at] += step * (abs(values[at]) < 10)
            assert fit.model.with_values(values).log_likelihood(people) < fit.log_likelihood + 1e-3


def test_an_adaptive_test_starts_from_the_learners_covariates(fit):
    group = {"group": 1} if fit.model.groups else {}
    test = ls.Assessment(fit.model, covariates={"year": 2010}, **group)
    assert test.mastery() == pytest.approx(
        ls.Assessment(fit.model.given({"year": 2010}), **group).mastery()
    )
    assert (
        test.mastery().mean()
        > ls.Assessment(fit.model, covariates={"year": 2030}, **group).mastery().mean()
    )
    assert ls.Assessment.from_json(fit.model, test.to_json()).mastery() == pytest.approx(
        test.mastery()
    )
    for given, message in [({}, "a number for each of"), ({"year": 1, "age": 2}, "age")]:
        with pytest.raises(ls.ModelError, match=message):
            ls.Assessment(fit.model, covariates=given, **group)


def test_covariates_that_can_do_nothing_are_refused(people):
    dina = ls.Network.from_qmatrix({"item": ITEMS, "skill": [1] * 8})
    with pytest.raises(ls.ModelError, match="has neither"):
        dina.fit(ls.Responses(people, ITEMS, covariates=["year"]))
    with pytest.raises(ls.DataError, match="year"):
        constant = ls.Responses(people.with_columns(year=1.0), ITEMS, covariates=["year"])
        ls.Network.item_response(ITEMS).fit(constant)


def test_the_latent_regression_matches_mirt(reference):
    data = reference("linking")
    answers, expected = data.csv("responses.csv"), data.expected["models"]["latent_regression"]
    persons = data.csv("persons.csv").select("x", group2=pl.col("group") - 1)
    responses = ls.Responses(answers.hstack(persons), covariates=["group2", "x"])
    fit = ls.Network.item_response(answers.columns).fit(responses)
    assert (fit.log_likelihood, fit.n_parameters) == pytest.approx(
        (expected["loglik_4dp"], 62), abs=0.005
    )
    found = {
        name: fit.model.named.get(f"effect({name})")[0] / persons[name].std(0)
        for name in persons.columns
    }
    assert found == pytest.approx(expected["coefficients"], abs=0.001)


def test_the_lcdms_coefficients_add_up_to_its_logits():
    qmatrix = pl.DataFrame({"item": list("abcdefg"), "x": [1, 0] * 3 + [1], "y": [0, 1] * 3 + [1]})
    model = ls.Network.from_qmatrix(qmatrix, "lcdm")
    fit = model.fit(model.simulate(3000, seed=1), starts=1)
    found, table = fit.coefficients().filter(item="g"), fit.model.table("g")[..., 1].ravel()
    assert found["covariate"].to_list() == ["intercept", "x", "y", "x:y"]
    design = np.array([[1, 0, 0, 0], [1, 0, 1, 0], [1, 1, 0, 0], [1, 1, 1, 1]])
    assert design @ found["estimate"].to_numpy() == pytest.approx(np.log(table / (1 - table)))
    lowest = fit.standard_errors().filter(item="g", parameter="success(0,0)")["se"].item()
    assert found["se"][0] == pytest.approx(lowest / (table[0] * (1 - table[0])))


def test_the_lcdm_matches_cdm(reference):
    data = reference("ecpe")
    expected = json.loads((data.folder / "statistics.json").read_text())["models"]["LCDM"]
    model = ls.Network.from_qmatrix(data.csv("qmatrix.csv"), "lcdm")
    fit = model.fit(data.csv("responses.csv"), informative=False, starts=1)
    assert fit.log_likelihood == pytest.approx(expected["loglik_4dp"], abs=0.01)
    for item, term, estimate, _ in fit.coefficients().filter(pl.col("item") != "E12").rows():
        assert estimate == pytest.approx(expected["coefficients"][item][term], abs=0.03)
