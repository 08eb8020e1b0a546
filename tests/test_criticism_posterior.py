"""Posterior draws against exact posteriors, their checks, and the pictures."""

import itertools

import matplotlib
import numpy as np
import polars as pl
import pytest
from matplotlib import pyplot

import learnspace as ls
from learnspace import plots
from learnspace.diagnose._convergence import diagnose

matplotlib.use("agg")
ITEMS = list("abcde")
CHAIN = ls.Structure.from_prerequisites(list(itertools.pairwise(ITEMS)))
BLIM = ls.Blim(CHAIN, 0.1, 0.15)
QUICK = {"draws": 400, "tune": 200, "chains": 2, "target_accept": 0.9}


@pytest.fixture(scope="module")
def frame():
    return BLIM.simulate(800, 1)


@pytest.fixture(scope="module")
def draws(frame):
    return ls.sample_posterior(BLIM.fit(frame, starts=1, tied=["slip", "guess"]), **QUICK)


def test_states_that_are_observed_have_a_dirichlet_posterior():
    model = ls.Blim(CHAIN, 0, 0)
    frame = model.simulate(20, 2)
    counts = (frame.to_numpy()[:, None] == CHAIN.states()).all(axis=2).sum(axis=0) + 0.5
    fit = model.fit(frame, fixed=["slip", "guess"], starts=1)
    table = ls.sample_posterior(fit, concentration=0.5, target_accept=0.95).summary()
    states, mean = table.filter(parameter="state"), counts / counts.sum()
    assert np.allclose(states["mean"], mean, atol=0.006)
    assert np.allclose(states["sd"], np.sqrt(mean * (1 - mean) / (counts.sum() + 1)), atol=0.006)
    assert table.filter(parameter="slip")["r_hat"].null_count() == 5


def test_ordered_rates_match_a_grid():
    model = ls.Blim(ls.Structure.from_prerequisites([], ["a"]), prior=[0.3, 0.7])
    fit = model.fit(pl.DataFrame({"a": [1, 1, 0, 0, 0]}), fixed=["prior"], starts=1)
    slip, guess = np.meshgrid(*[(np.arange(400) + 0.5) / 400] * 2)
    right = 0.3 * guess + 0.7 * (1 - slip)
    prior = (slip * guess) ** 0.36 * ((1 - slip) * (1 - guess)) ** 1.64 * (slip + guess < 1)
    draws = ls.sample_posterior(fit, 2000, target_accept=0.95)
    for found, density in (
        (draws, prior * right**2 * (1 - right) ** 3),
        (ls.sample_prior(draws), prior),
    ):
        expected = [np.average(rate, weights=density) for rate in (slip, guess)]
        assert np.allclose(found.summary()["mean"][:2], expected, atol=0.012)


def test_a_networks_draws_agree_with_its_standard_errors():
    qmatrix = pl.DataFrame(
        {"item": list("tuvwxyz"), "s": [1, 1, 1, 0, 0, 0, 1], "r": [0, 0, 0, 1, 1, 1, 1]}
    )
    network = ls.Network.from_qmatrix(
        qmatrix, {"z": "gdina", "t": "llm"} | dict.fromkeys("uvwxy", "dina")
    )
    fit = network.fit(network.simulate(5000, 3), starts=1)
    errors, table = fit.standard_errors(), ls.sample_posterior(fit, **QUICK).summary()
    assert ((table["mean"] - errors["estimate"]).abs() / errors["se"]).max() < 0.6
    assert np.allclose(table["sd"] / errors["se"], 1, atol=0.25)


def test_draws_keep_ties_and_give_a_dic_near_the_aic(draws):
    posterior = draws.to_dict()["posterior"]
    assert np.array_equal(posterior["slip[a]"], posterior["slip[e]"])
    assert len(posterior) == 16
    row = ls.compare({"tied": draws}, folds=None).row(0, named=True)
    assert row["p_dic"] == pytest.approx(7, abs=1)
    assert row["dic"] == pytest.approx(row["aic"], abs=2)
    assert np.array_equal(ls.sample_posterior(draws.fit, threads=1, **QUICK).values, draws.values)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_reads_the_draws_and_agrees_with_the_diagnostics(draws):
    import arviz

    data, ours = draws.to_arviz(log_likelihood=True), draws.summary()
    theirs = arviz.summary(data, round_to="none").loc[list(draws.names)]
    for name, tolerance in (("mean", 1e-9), ("r_hat", 1e-3), ("ess_bulk", 0.1)):
        assert np.allclose(theirs[name], ours[name], rtol=tolerance)
    assert np.allclose(data.log_likelihood["answers"].sum("person"), draws.log_likelihood)
    loo = arviz.loo(data)
    elpd = loo.elpd_loo if hasattr(loo, "elpd_loo") else loo.elpd
    assert -2 * elpd == pytest.approx(draws.dic, abs=2)


def test_diagnostics_see_autocorrelation_and_chains_that_disagree(draws):
    chains = np.random.default_rng(4).normal(size=(3, 4, 4000))
    for at in range(1, 4000):
        chains[1, :, at] += 0.8 * chains[1, :, at - 1]
    chains[2, 0] += 2
    table = diagnose(chains)
    assert np.allclose(table["ess_bulk"][:2], [16_000, 16_000 * 0.2 / 1.8], rtol=0.15)
    assert (table["r_hat"] > 1.01).to_list() == [False, False, True]
    with pytest.warns(ls.ConvergenceWarning, match="not mixed"):
        assert not ls.sample_posterior(draws.fit, 10, tune=20).converged


def test_observed_statistics_match_their_definitions(draws, frame):
    check, x = ls.check_posterior(draws, n=1), frame.to_numpy().astype(float)
    model = draws.fit.model.with_values(draws.values[0, 0])
    both, only = x.T @ x + 0.5, x.T @ (1 - x) + 0.5
    expected = {
        "proportion_correct": x.mean(axis=0),
        "pearson": ls.predictive_fit(model, frame).items["outfit"],
        "point_biserial": [np.corrcoef(own, x.sum(axis=1) - own)[0, 1] for own in x.T],
        "odds_ratio": (both * ((1 - x).T @ (1 - x) + 0.5) / only / only.T)[np.tril_indices(5, -1)],
        "gddm": ls.check_pairs(model, frame)["covariance"].abs().mean(),
    }
    for name, values in expected.items():
        assert np.allclose(check.table.filter(statistic=name)["observed"], values)


def test_a_shared_stimulus_shows_in_its_odds_ratio_and_the_gddm(draws, frame):
    assert ls.check_posterior(draws, ["gddm"], n=100).table["p_value"][0] > 0.025
    misread = pl.Series(np.random.default_rng(5).random(frame.height) < 0.3)
    fit = BLIM.fit(frame.with_columns(pl.col("a", "c") * ~misread), starts=1, tied=["guess"])
    with pytest.warns() as _:
        table = ls.check_posterior(ls.sample_posterior(fit, 50, tune=100, chains=1), n=50).table
    assert table.filter(item="a", other="c")["p_value"][0] < 0.025
    assert table.filter(statistic="gddm")["p_value"][0] < 0.025


def test_an_adaptive_log_is_replayed_or_refused():
    design = {"instances": dict.fromkeys(ITEMS, range(3)), "stop": ls.stop.Questions(5)}
    log = ls.design_study(BLIM, 1000, seed=6, **design).log
    fit = BLIM.fit(ls.Responses.from_long(log), starts=1, tied=["slip", "guess"])
    draws = ls.sample_posterior(fit, **QUICK)
    with pytest.raises(ls.DataError, match="selection="):
        ls.check_posterior(draws)
    replayed, kept = (
        ls.check_posterior(draws, ["proportion_correct"], selection=selection, n=40).table[
            "p_value"
        ]
        for selection in (ls.Assessment(BLIM, **design), "fixed")
    )
    assert replayed.is_between(0.025, 0.975).all()
    assert not kept.is_between(0.025, 0.975).all()


def test_each_plot_draws_its_numbers_on_the_given_axes(draws):
    fit = draws.fit
    items, pairs, predicted = ls.check_items(fit), ls.check_pairs(fit), ls.predictive_fit(fit)
    check, axes = ls.check_posterior(draws, ["odds_ratio"], n=20), pyplot.subplots(6)[1]
    assert [bar.get_width() for bar in plots.item_fit(items, ax=axes[0]).patches[1:]] == list(
        items["z"]
    )
    assert plots.residuals(pairs, ax=axes[1]).images[0].get_array().max() == pairs["z"].max()
    points = plots.calibration(predicted, ax=axes[2]).lines[1].get_ydata()
    assert np.allclose(points, predicted.calibration()["observed"])
    real = plots.replicated_responses(fit, ax=axes[3]).images[0].get_array()
    assert real.mean() == pytest.approx(predicted.summary()["observed"][0])
    dots = plots.posterior_check(check, "odds_ratio", ax=axes[4]).collections[1].get_offsets()
    assert sorted(dots[:, 0]) == sorted(check.table["observed"])
    assert plots.prior_and_posterior(draws, ["slip[a]"], ax=axes[5]) is axes[5]
    prior, _, posterior, _ = (np.ptp(own.get_segments()[0][:, 0]) for own in axes[5].collections)
    assert prior > 5 * posterior
    pyplot.close("all")
