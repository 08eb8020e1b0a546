"""The estimates' covariance, Wald tests and surveys."""

import json

import numpy as np
import polars as pl
import pytest

import learnspace as ls

ITEMS = list("abcdefghi")
NEEDS = np.array([[1, 0], [0, 1], [1, 1]] * 3)
QMATRIX = pl.DataFrame({"item": ITEMS, "x": NEEDS[:, 0], "y": NEEDS[:, 1]})
DINA = ls.Network.from_qmatrix(QMATRIX)
ANSWERS = DINA.simulate(1500, seed=1)
WEIGHTS = np.random.default_rng(0).lognormal(0, 0.8, 1500)


def survey(weights, **options):
    frame = ANSWERS.with_columns(w=weights, **options)
    replicates = {"replicate_weights": list(options)} if options else {}
    return DINA.fit(ls.Responses(frame, sampling_weight="w", **replicates), starts=1)


def test_the_covariance_inverts_the_curvature_of_the_log_likelihood():
    fit = DINA.fit(ANSWERS, fixed=["prior"], starts=1)
    table = fit.covariance().filter(pl.col("item").is_in(ITEMS))
    matrix, values = table.select(table["name"].to_list()).to_numpy(), fit.model.values
    assert np.sqrt(np.diag(matrix)) == pytest.approx(fit.standard_errors()["se"][:18].to_numpy())
    step = np.zeros(len(values))
    step[:18] = np.random.default_rng(0).normal(0, 1e-4, 18)
    around = sum(fit.model.with_values(values + s).log_likelihood(ANSWERS) for s in (step, -step))
    expected = step[:18] @ np.linalg.solve(matrix, step[:18])
    assert 2 * fit.log_likelihood - around == pytest.approx(expected, rel=1e-3)


def test_a_wald_test_agrees_with_the_likelihood_ratio():
    slips = [("slip", item) for item in "abc"]
    fit, tied = (DINA.fit(ANSWERS, starts=1, tied=ties) for ties in ([], [slips]))
    test = fit.wald([{slips[0]: 1, other: -1} for other in slips[1:]])
    assert test.df == 2
    assert test.statistic == pytest.approx(ls.likelihood_ratio(tied, fit).statistic, rel=0.1)
    spread = fit.standard_error_of(lambda model: model.values[0])
    one = fit.wald({tuple(fit.model.parameters().row(0)[:2]): 1}, fit.model.values[0] + 2 * spread)
    assert one.statistic == pytest.approx(4, rel=1e-3)
    for wrong in ({"slip": 1}, {("slip", "z"): 1}, {}, "slip"):
        with pytest.raises(ls.ModelError):
            fit.wald(wrong)
    with pytest.raises(ls.ModelError, match="fixed or tied"):
        tied.wald({slips[0]: 1, slips[1]: -1})


@pytest.mark.parametrize("rule", ["dina", "dino"])
def test_the_true_rule_is_chosen(rule):
    answers = ls.Network.from_qmatrix(QMATRIX, rule).simulate(3000, seed=3)
    tests = ls.Network.from_qmatrix(QMATRIX, "gdina").fit(answers, starts=1).wald(level=0.01)
    assert tests.filter("chosen").select("item", "rule").rows() == [(i, rule) for i in "cfi"]


def test_the_scale_of_sampling_weights_changes_nothing():
    small, large = survey(WEIGHTS / WEIGHTS.sum()), survey(1000 * WEIGHTS)
    assert small.predictive.values == pytest.approx(large.predictive.values, abs=1e-6)
    assert small.standard_errors()["se"].to_numpy() == pytest.approx(
        large.standard_errors()["se"].to_numpy(), rel=1e-3
    )
    assert small.g2 is None and small.n_people == pytest.approx(1500)
    with pytest.raises(ls.DataError, match="wald"):
        ls.likelihood_ratio(small, large)


def test_the_sandwich_agrees_with_resamples_and_with_replicates():
    fit, zones = survey(WEIGHTS), np.arange(1500) % 40
    sandwich, plain = fit.standard_errors()["se"], DINA.fit(ANSWERS).standard_errors()["se"]
    assert (sandwich / plain).mean() == pytest.approx(
        np.sqrt(1 + WEIGHTS.var() / WEIGHTS.mean() ** 2), rel=0.1
    )
    assert (fit.bootstrap(40)["se"] / sandwich).mean() == pytest.approx(1, abs=0.1)
    jackknife = survey(WEIGHTS, **{f"r{zone}": WEIGHTS * (zones != zone) for zone in range(40)})
    assert (jackknife.standard_errors()["se"] / sandwich).mean() == pytest.approx(1, abs=0.1)


def test_timss_matches_the_peer(reference):
    folder = reference("timss11").folder
    expected = json.loads((folder / "statistics.json").read_text())["models"]["DINA_weighted"]
    design = pl.read_csv(folder / "survey.csv")
    replicates = {
        f"r{zone}": pl.col("weight")
        * pl.when(pl.col("jk_zone") == zone).then(2 * pl.col("jk_rep")).otherwise(1)
        for zone in design["jk_zone"].unique()
    }
    frame = pl.read_csv(folder / "responses.csv", infer_schema_length=None).hstack(
        design.select("weight", **replicates)
    )
    responses = ls.Responses(frame, sampling_weight="weight", replicate_weights=list(replicates))
    fit = ls.Network.from_qmatrix(pl.read_csv(folder / "qmatrix_content.csv")).fit(
        responses, starts=1
    )
    assert fit.log_likelihood == pytest.approx(expected["loglik_4dp"], abs=0.01)
    for skill, se in expected["jackknife"]["skill_prevalence_se_about_estimate"].items():
        found = fit.standard_error_of(lambda model, skill=skill: model.posterior()[skill][1])
        assert found == pytest.approx(se, rel=0.05)
