"""The checks of models of learning, against live learners and sums written out by hand."""

import itertools

import matplotlib
import numpy as np
import polars as pl
import pytest
from matplotlib import pyplot
from scipy import stats

import learnspace as ls
from learnspace import nodes, plots, rules

matplotlib.use("agg")
ITEMS = list("abc")
TRACING = ls.KnowledgeTracing(True, learn={"a": 0.3, "b": 0.2, "c": 0.1})
CHAIN = ls.Structure.from_prerequisites(list(itertools.pairwise(ITEMS)))
NETWORK = ls.Network(
    nodes.skill("s"),
    nodes.task("a", rules.dina("s")),
    nodes.task("b", rules.dina("s")),
    nodes.task("c", rules.compensatory("s"), levels=3),
)
MODELS = {
    "skills": TRACING,
    "structure": ls.StructureTracing(CHAIN),
    "network": ls.DynamicNetwork(NETWORK),
}


def ragged_log(model, n, seed):
    """Shuffled rows, of which some are left out and some have no answer."""
    log = model.simulate(n, seed, length=4).sample(fraction=0.8, shuffle=True, seed=seed)
    return log.with_columns(correct=pl.when(pl.int_range(pl.len()) % 9 > 0).then("correct"))


def until_mastery(log):
    """Each learner stops practising a skill after two right answers in a row."""
    correct = pl.col("correct")
    is_over = (correct.shift(1) + correct.shift(2) == 2).fill_null(False).cum_max()
    return log.filter(~is_over.over("person", "skill"))


def forecasts(model, log):
    """The answered rows in the order of time, with a live learner's chance `p` before each."""
    rows = []
    for _, own in log.with_row_index("row").sort("order", "row").group_by("person"):
        learner = model.learner()
        for _, together in own.group_by("order", maintain_order=True):
            for row in together.iter_rows(named=True):
                rows.append(row | {"p": learner.chance(row["item"])})
                learner.record(row["item"], row["correct"])
            if model is not TRACING:
                learner.advance()
    residual, variance = pl.col("correct") - pl.col("p"), pl.col("p") * (1 - pl.col("p"))
    table = pl.DataFrame(rows).drop_nulls("correct")
    return table.with_columns(r=residual, v=variance, spread=(variance + residual**2) / 2)


@pytest.fixture(scope="module", params=["skills", "structure"])
def twin(request):
    model = MODELS[request.param]
    log = ragged_log(model, 120, 1)
    return model, log, forecasts(model, log)


def test_predictions_match_a_live_learner(twin):
    model, log, rows = twin
    found = ls.predictive_fit(model, log)
    assert np.allclose(found.predictions()[rows["row"]], rows["p"])
    for table, key in ((found.items, "item"), (found.people, "person")):
        expected = rows.group_by(key).agg(
            log_loss=-(1 - pl.col("r").abs()).log().mean(),
            rps=(pl.col("r") ** 2).mean(),
            infit=(pl.col("r") ** 2).sum() / pl.col("v").sum(),
        )
        assert np.allclose(table.sort(key)[expected.columns[1:]], expected.sort(key).drop(key))


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_forecasts_multiply_to_the_likelihood(model):
    log = ragged_log(model, 50, 2)
    n, loss = ls.predictive_fit(model, log).summary().select("n", "log_loss").row(0)
    assert n == log["correct"].count()
    assert -n * loss == pytest.approx(model.log_likelihood(log))
    assert ls.check_people(model, log)["log_likelihood"].sum() == pytest.approx(-n * loss)


def test_a_long_streak_and_its_end_are_forecast_in_logarithms():
    model, correct = MODELS["structure"], [1] * 400 + [0] * 400
    log = pl.DataFrame({"person": 0, "item": "a", "correct": correct})
    found = ls.check_people(model, log).row(0, named=True)
    assert found["log_likelihood"] == pytest.approx(model.log_likelihood(log))
    assert 0 <= found["p_value"] < 1e-20


def form(rows):
    """The score statistic of a level and a discrimination."""
    x = np.c_[np.ones(rows.height), rows["p"]]
    u = rows["r"].to_numpy() @ x
    return u @ np.linalg.solve(x.T * rows["spread"].to_numpy() @ x, u)


def test_item_pair_and_instance_tests_match_their_sums(twin):
    model, log, rows = twin

    def before(name, among):
        own = pl.col(name) * among
        return (own.cum_sum() - own).over("person")

    for item, z in ls.check_items(model, log).select("item", "z").rows():
        others = pl.col("item") != item
        own = rows.with_columns(t=before("r", others) / (1 + before("v", others))).filter(~others)
        t, r, p, spread = own.select("t", "r", "p", "spread").to_numpy().T
        t = t - np.polyval(np.polyfit(p, t, 1, w=np.sqrt(spread)), p)
        assert z == pytest.approx(t @ r / np.sqrt(t**2 @ spread))
    for *pair, z in ls.check_pairs(model, log).select("item", "other", "z").rows():
        first, second = (pl.col("item") == item for item in pair)
        t = rows.select(first * before("r", second) + second * before("r", first)).to_series()
        assert z == pytest.approx(t.dot(rows["r"]) / np.sqrt((t**2).dot(rows["spread"])))
    instance = (pl.col("person") + pl.col("order")) % 3
    table = ls.check_instances(model, log.with_columns(instance=instance))
    assert table.height == 9
    for item, key, statistic in table.select("item", "instance", "statistic").rows():
        own = rows.filter(item=item)
        parts = form(own.filter(instance == key)) + form(own.filter(instance != key))
        assert statistic == pytest.approx(parts - form(own))
    assert np.allclose(table["p_value"], stats.chi2.sf(table["statistic"], 2))


def test_person_fit_matches_the_table_of_all_sequences():
    sequences = np.array(list(itertools.product([0, 1], repeat=5)))
    log = pl.DataFrame({"person": np.arange(160) // 5, "item": "a", "correct": sequences.ravel()})
    exact = ls.check_people(TRACING, log, selection="fixed", n=4000)
    p = np.exp(exact["log_likelihood"].to_numpy())
    assert p.sum() == pytest.approx(1)
    assert np.allclose(exact["p_value"], (p <= p[:, None] + 1e-12) @ p, atol=0.03)
    right = TRACING.predict(log)["chance"].to_numpy().reshape(32, 5)
    given, powers = np.where(sequences, right, 1 - right), np.array([0, 0.25, 0.5])[:, None, None]
    ratios = (given ** (powers - 1) / (right**powers + (1 - right) ** powers)).cumprod(axis=2)
    bound = ls.check_people(TRACING, log)["p_value"].to_numpy()
    assert np.allclose(bound, 1 / ratios.mean(axis=0).max(axis=1).clip(1))
    assert ((bound <= bound[:, None]) @ p <= bound + 1e-12).all()


def test_tests_keep_their_level_when_practice_stops_at_mastery():
    p_values = []
    for seed in range(20):
        log = until_mastery(TRACING.simulate(400, seed, length=8))
        fit = TRACING.fit(log.with_columns(instance=pl.col("order").clip(0, 3)), starts=1)
        for check in (ls.check_items, ls.check_pairs, ls.check_instances):
            p_values += check(fit)["p_value"].drop_nulls().to_list()
    assert len(p_values) > 300
    assert 0.005 < np.mean(np.array(p_values) < 0.05) < 0.08


def test_an_odd_problem_of_a_skill_and_a_shared_stimulus_are_flagged():
    log = TRACING.simulate(600, 3, length=6)
    problem = pl.format("{}{}", "skill", (pl.col("person") + pl.col("order")) % 4)
    odd = log.with_columns(item=problem).with_columns(
        correct=(pl.col("correct") == 1) ^ (pl.col("item") == "b2")
    )
    first = ls.check_instances(TRACING.fit(odd, starts=1)).select("item", "instance", "flagged")
    assert first.row(0) == ("b", "b2", True)
    misread = (pl.col("person") % 4 == 0) & (pl.col("skill") != "b")
    fit = TRACING.fit(log.with_columns(pl.col("correct") * ~misread), starts=1)
    assert ls.check_pairs(fit).filter("flagged").select("item", "other").rows() == [("a", "c")]
    assert set(ls.check_items(fit).filter("flagged")["item"]) == {"a", "c"}


def test_an_answer_with_two_skills_is_no_clue_to_itself():
    log = TRACING.simulate(300, 4, length=1).filter(skill="a").with_columns(item=pl.lit("x"))
    log = pl.concat([log, log.with_columns(skill=pl.lit("b"))])
    assert ls.check_pairs(TRACING, log).select("covariance", "z").rows() == [(0, None)]
    assert ls.predictive_fit(TRACING, log).items["n"].to_list() == [300, 300, 0]
    assert ls.check_instances(TRACING, log.with_columns(instance=0))["n"].to_list() == [300]


def test_weights_count_as_people_and_threads_change_nothing():
    log = ragged_log(TRACING, 600, 5).with_columns(weight=pl.col("person") % 3)
    copies = [
        log.filter(pl.col("weight") > at).with_columns(pl.col("person") + 600 * at) for at in (0, 1)
    ]
    weighted = ls.Responses.from_long(log, order="order", weight="weight")
    for check in (ls.check_items, ls.check_pairs):
        assert check(TRACING, log, threads=1).equals(check(TRACING, log, threads=3))
        assert np.allclose(check(TRACING, weighted)["z"], check(TRACING, pl.concat(copies))["z"])


@pytest.fixture(scope="module")
def draws():
    model = ls.KnowledgeTracing(skills=ITEMS, learn=0.25)
    log = model.simulate(1000, 6, length=6).filter(skill="a")
    log = pl.concat(log.with_columns(item=pl.lit(name), skill=pl.lit(name)) for name in ITEMS)
    held = {(kind, "c"): 0.2 for kind in ("initial", "learn", "slip", "guess")}
    return ls.sample_posterior(model.fit(log, starts=1, fixed=held), 400, tune=200, chains=2)


def test_each_skill_is_drawn_by_itself_and_agrees_with_its_standard_errors(draws):
    errors, table = draws.fit.standard_errors()[:8], draws.summary()
    assert ((table["mean"][:8] - errors["estimate"]).abs() / errors["se"]).max() < 0.5
    assert np.allclose(table["sd"][:8] / errors["se"], 1, atol=0.2)
    assert (draws.values[..., 8:] == 0.2).all()
    # The two skills have the same answers, so one random stream would give them the same draws.
    assert abs(np.corrcoef(draws.values[0, :, 0], draws.values[0, :, 4])[0, 1]) < 0.25
    model = draws.fit.model.with_values(draws.values[1, 7])
    assert draws.log_likelihood[1, 7] == pytest.approx(model.log_likelihood(draws.fit.responses))
    assert draws.p_dic == pytest.approx(8, abs=1.5)


def test_replicates_keep_the_practice_and_show_skills_that_go_together(draws):
    check = ls.check_posterior(draws, selection="fixed", n=20)
    p_values = {tuple(row[:3]): row[-1] for row in check.table.rows()}
    assert p_values["odds_ratio", "a", "b"] == p_values["gddm", None, None] == 0
    assert 0 < p_values["proportion_correct", "a", None] < 1
    for selection in (None, ls.Assessment(ls.Blim(CHAIN))):
        with pytest.raises(ls.DataError, match="time of stopping"):
            ls.check_posterior(draws, selection=selection)


def test_plots_show_the_forecasts(draws):
    predicted = ls.predictive_fit(draws.fit)
    points = plots.calibration(predicted, item="a").lines[1].get_ydata()
    assert np.allclose(points, predicted.calibration(item="a")["observed"])
    real, made = plots.replicated_responses(draws.fit, selection="fixed").images
    assert real.get_array().mean() == pytest.approx(predicted.summary()["observed"][0])
    assert made.get_array()[:, 0].mean() == pytest.approx(real.get_array().mean(), abs=0.03)
    assert plots.prior_and_posterior(draws).get_yticklabels()[0].get_text() == "learn[a]"
    pyplot.close("all")


def test_recovery_improves_with_learners():
    model = ls.KnowledgeTracing(skills=ITEMS, groups=["x", "y"])
    study = ls.recovery_study(model, [50, 800], 6, design={"length": 6}, starts=1)
    small, large = study.summary().filter(parameter="learn").iter_rows(named=True)
    assert 2 < small["rmse"] / large["rmse"] < 8
    assert large["coverage"] > 0.8
    with pytest.raises(ls.ModelError, match="may hold"):
        ls.recovery_study(model, [50], design={"stop": ls.stop.Questions(3)})
