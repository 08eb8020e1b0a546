"""Each statistic against a sum over the listed states, and each check against a planted fault."""

import itertools

import numpy as np
import polars as pl
import pytest
from scipy import optimize, stats

import learnspace as ls

ITEMS = list("abcde")
STRUCTURE = ls.Structure.from_prerequisites([("a", "b"), ("b", "c"), ("a", "d"), ("d", "e")], ITEMS)
STATES = STRUCTURE.states()
BLIM = ls.Blim(STRUCTURE, np.linspace(0.05, 0.2, 5), 0.15, ls.SimpleLearning(0.7))
QMATRIX = pl.DataFrame({"item": list("uvwxyz"), "s": [1, 1, 0, 0, 1, 1], "t": [0, 0, 1, 1, 1, 0]})


def ragged_log(model, n, seed):
    """Up to three answers to each item, in one of three instances each."""
    random = np.random.default_rng(seed)
    states = model.simulate(n, seed, states=True)[1].to_numpy() > 0
    right = np.where(states, 1 - model.slip, model.guess)
    person, item, instance = np.nonzero(random.random((*right.shape, 3)) < 0.45)
    correct = random.random(len(person)) < right[person, item]
    names = np.array(model.items)[item]
    return pl.DataFrame({"person": person, "item": names, "instance": instance, "correct": correct})


class Twin:
    """A BLIM's posteriors, the slow way."""

    def __init__(self, model, log):
        self.prior = model.state_probabilities()
        self.right = np.where(model.structure.states(), 1 - model.slip, model.guess)
        self.people = [
            [(model.items.index(item), x) for item, x in rows.select("item", "correct").rows()]
            for _, rows in log.group_by("person", maintain_order=True)
        ]

    def joint(self, answers):
        terms = [self.right[:, item] if x else 1 - self.right[:, item] for item, x in answers]
        return self.prior * np.prod(terms, axis=0)

    def posterior(self, answers):
        return self.joint(answers) / self.joint(answers).sum()

    def residual(self, answers, item):
        return sum(x - self.right[:, item] for own, x in answers if own == item)


@pytest.mark.parametrize("slip", [0.1, 0.0])
def test_predictions_match_leaving_each_answer_out(slip):
    model = ls.Blim(STRUCTURE, slip, 0.2, ls.SimpleLearning(0.7))
    log = ragged_log(model, 60, 1)
    twin, rows = Twin(model, log), []
    for person, answers in enumerate(twin.people):
        for at, (item, x) in enumerate(answers):
            p = twin.posterior(answers[:at] + answers[at + 1 :]) @ twin.right[:, item]
            rows.append((person, item, float(x), p))
    person, item, x, p = map(np.array, zip(*rows, strict=True))
    given = np.where(x, p, 1 - p)
    expected = {
        "expected": p,
        "log_loss": -np.log(given),
        "rps": (x - p) ** 2,
        "surprise": (p**2 + (1 - p) ** 2) / given,
        "outfit": (x - p) ** 2 / (p * (1 - p)),
    }
    found = ls.predictive_fit(model, ls.Responses.from_long(log), selection="fixed")
    for name, values in expected.items():
        for table, owner in ((found.items, item), (found.people, person)):
            assert np.allclose(table[name], np.bincount(owner, values) / np.bincount(owner))
    errors = np.bincount(person, x - p)
    assert found.summary()["total_rmse"][0] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert found.predictions()[0, item[0]] == pytest.approx(
        p[(person == 0) & (item == item[0])].mean()
    )
    assert np.allclose(found.calibration(2)["observed"], [x[p < 0.5].mean(), x[p >= 0.5].mean()])


def test_partial_credit_and_chained_tasks_match_the_networks_posterior():
    network = ls.Network(
        ls.nodes.skill("s", levels=3),
        ls.nodes.task("x", ls.rules.compensatory("s"), levels=3),
        ls.nodes.task("y", ls.rules.compensatory("s")),
        ls.nodes.task("z", ls.rules.compensatory("s", "y")),
    )
    answers = {"x": 1, "y": 1, "z": 0}
    found = ls.predictive_fit(network, pl.DataFrame([answers])).items
    for item, level in answers.items():
        chances = network.posterior({k: v for k, v in answers.items() if k != item})[item]
        gaps = np.cumsum(chances) - (np.arange(len(chances)) >= level)
        row = found.row(by_predicate=pl.col("item") == item, named=True)
        assert row["rps"] == pytest.approx((gaps**2).sum() / (len(chances) - 1))
        assert row["log_loss"] == pytest.approx(-np.log(chances[level]))


def dispersed_twin(model, log):
    """Posteriors and scaled residuals, people by states by items, under fitted Pólya urns."""
    n, x = np.zeros((2, log["person"].max() + 1, len(ITEMS), 1))
    places = log["person"].to_numpy(), [ITEMS.index(item) for item in log["item"]], 0
    np.add.at(n, places, 1)
    np.add.at(x, places, log["correct"].to_numpy())
    means, grid = np.c_[model.guess, 1 - model.slip], np.r_[0, 0.02 * 1.5 ** np.arange(14)]
    logs = [stats.betabinom.logpmf(x, n, means / one, (1 - means) / one) for one in grid[1:]]
    logs, chosen = np.array([stats.binom.logpmf(x, n, means), *logs]), np.zeros((5, 2), int)
    by_state = (..., np.arange(5), STATES.astype(int))
    for step in range(9):
        own = np.take_along_axis(logs, chosen[None, None], axis=0)[0]
        posterior = model.state_probabilities() * np.exp(own[by_state].sum(axis=2))
        posterior /= posterior.sum(axis=1, keepdims=True)
        profiles = (logs * np.dstack([posterior @ ~STATES, posterior @ STATES])).sum(axis=1)
        if step < 8:
            chosen = profiles.argmax(axis=0) * (profiles.max(axis=0) > profiles[0] + 2)
    dispersion = grid[chosen]
    inflation = (1 + dispersion * n) / (1 + dispersion)
    scale = np.sqrt((dispersion + 0.02) / (dispersion.max(axis=1)[:, None] + 0.02)) / inflation
    residual, variance = scale * (x - n * means), scale**2 * inflation * n * means * (1 - means)
    return posterior, residual[by_state], variance[by_state], n[..., 0] > 0, dispersion.any()


@pytest.mark.parametrize("misreaders", [0, 150])
def test_pair_tests_match_sums_over_states(misreaders):
    misread = (pl.col("person") < misreaders) & pl.col("item").is_in(["a", "d"])
    log = ragged_log(BLIM, 500, 2).with_columns(pl.col("correct") & ~misread)
    posterior, residual, variance, answered, is_dispersed = dispersed_twin(BLIM, log)
    assert is_dispersed == (misreaders > 0)
    weighted, right = posterior[..., None] * residual, np.where(STATES, 1 - BLIM.slip, BLIM.guess)
    for row in ls.check_pairs(BLIM, ls.Responses.from_long(log)).iter_rows(named=True):
        both = [ITEMS.index(row["item"]), ITEMS.index(row["other"])]
        product, n = residual[..., both].prod(axis=2), answered[:, both].all(axis=1).sum()
        u = (posterior * product).sum(axis=1)
        assert (row["n"], row["covariance"]) == pytest.approx((n, u.sum() / n))
        slopes = np.c_[weighted.sum(axis=1)[:, both], (weighted * right).sum(axis=1)[:, both]]
        rest = u - slopes @ np.linalg.solve(slopes.T @ slopes + np.eye(4), slopes.T @ u)
        lacking = (posterior * (variance[..., both].prod(axis=2) - product**2)).sum()
        guard = max(lacking, 0) * (rest.sum() < 0)
        assert row["z"] == pytest.approx(rest.sum() / np.sqrt(rest @ u + guard + 0.02))


def test_item_tests_match_sums_over_states():
    log = ragged_log(BLIM, 150, 2)
    twin, responses = Twin(BLIM, log), ls.Responses.from_long(log)
    table = ls.check_items(BLIM, responses)
    for row in table.iter_rows(named=True):
        i = ITEMS.index(row["item"])
        features = np.c_[np.delete(twin.right, i, 1).mean(axis=1), STATES[:, i], ~STATES[:, i]]
        people = [answers for answers in twin.people if i in dict(answers)]
        u = np.array([twin.posterior(one) * twin.residual(one, i) @ features for one in people])
        rest = u[:, 0] - u[:, 1:] @ np.linalg.lstsq(u[:, 1:], u[:, 0])[0]
        stray = np.var([twin.posterior(one) @ features[:, 0] for one in people]) / 2
        assert row["z"] == pytest.approx(rest.sum() / np.sqrt(rest @ rest + stray))
    assert np.allclose(table["p_value"], 2 * stats.norm.sf(table["z"].abs()))
    assert np.allclose(table["q_value"], stats.false_discovery_control(table["p_value"]))


def deviance(features, labels):
    def loss(at):
        logit = at[0] + features @ at[1:]
        return np.sum(np.logaddexp(0, logit) - labels * logit)

    null = len(labels) * stats.entropy([labels.mean(), 1 - labels.mean()])
    return 2 * (null - optimize.minimize(loss, np.zeros(3)).fun)


def test_instance_tests_match_a_quadratic_form_and_a_logistic_regression():
    is_odd = (pl.col("item") == "a") & (pl.col("instance") == 1) & (pl.col("person") < 120)
    log = ragged_log(BLIM, 300, 3).with_columns(correct=pl.col("correct") & ~is_odd)
    log = log.with_columns(pl.col("instance") % 2)
    twin = Twin(BLIM, log)
    slopes = np.array(
        [
            twin.posterior(answers) * (x - twin.right[:, i]) @ np.c_[STATES[:, i], ~STATES[:, i]]
            for answers in twin.people
            for i, x in answers
        ]
    )
    table = ls.check_instances(BLIM, ls.Responses.from_long(log, instance="instance"))
    assert table.height == 10
    assert table.filter("flagged")["item"].to_list() == ["a", "a"]
    for row in table.iter_rows(named=True):
        own = (log["item"] == row["item"]).to_numpy()
        u, person = slopes[own] - slopes[own].mean(axis=0), log["person"].to_numpy()[own]
        is_it = log["instance"].to_numpy()[own] == row["instance"]
        z = is_it - is_it.mean()
        mates = (person[:, None] == person) - np.eye(len(u))
        covariance = z @ z * u.T @ u / len(u) + z @ mates @ z * u.T @ mates @ u / mates.sum()
        statistic = z @ u @ np.linalg.solve(covariance, z @ u)
        if statistic > 5:
            unclustered = z @ u @ np.linalg.solve(z @ z * u.T @ u / len(u), z @ u)
            statistic = np.clip(deviance(u, is_it) * statistic / unclustered, 5, statistic)
        assert row["statistic"] == pytest.approx(statistic, rel=1e-5)
        assert row["observed"] - row["expected"] == pytest.approx(
            slopes[own][is_it].sum(axis=1).mean()
        )


def test_a_miskeyed_instance_is_flagged_and_its_siblings_are_not():
    is_odd = (pl.col("item") == "b") & (pl.col("instance") == 1)
    log = ragged_log(BLIM, 1000, 4).with_columns(correct=pl.col("correct") ^ is_odd)
    log = log.with_columns(school=pl.col("person") % 2).sample(fraction=1, shuffle=True, seed=1)
    fit = BLIM.fit(ls.Responses.from_long(log, instance="instance", group="school"), starts=1)
    assert ls.check_instances(fit).filter("flagged").select("item", "instance").rows() == [("b", 1)]


def test_rare_errors_raise_few_false_alarms():
    model, flags = ls.Blim(STRUCTURE, 0.03, 0.03, ls.SimpleLearning(0.7)), []
    for seed in range(30):
        log = ragged_log(model, 1000, seed).with_columns(instance=pl.int_range(pl.len()) % 29)
        few = model.fit(model.simulate(200, seed), starts=1)
        tables = (
            ls.check_instances(model, ls.Responses.from_long(log, instance="instance")),
            ls.check_items(few),
            ls.check_pairs(few),
        )
        flags.append([table["flagged"].any() for table in tables])
    assert np.sum(flags, axis=0).max() <= 4


def test_a_shared_stimulus_and_a_wrong_q_entry_come_first():
    network = ls.Network.from_qmatrix(QMATRIX)
    frame = network.simulate(3000, 5)
    misread = pl.Series(np.random.default_rng(5).random(3000) < 0.2)
    shared = frame.with_columns(pl.col("u", "w") * ~misread)
    first = ls.check_pairs(network.fit(shared, starts=1)).row(0, named=True)
    assert ({first["item"], first["other"]}, first["flagged"]) == ({"u", "w"}, True)
    wrong = ls.Network.from_qmatrix(QMATRIX.with_columns(t=pl.Series([0, 0, 1, 1, 0, 0])))
    assert ls.check_items(wrong.fit(frame, starts=1)).select("item", "flagged").row(0) == (
        "y",
        True,
    )


def test_tests_keep_their_level_on_adaptive_logs():
    design = {"instances": dict.fromkeys(ITEMS, range(3)), "stop": ls.stop.Questions(7)}
    p_values = []
    for seed in range(15):
        responses = ls.Responses.from_long(ls.design_study(BLIM, 1000, seed=seed, **design).log)
        for check in (ls.check_items, ls.check_pairs):
            p_values += check(BLIM, responses)["p_value"].drop_nulls().to_list()
    assert len(p_values) > 150
    assert 0.01 < np.mean(np.array(p_values) < 0.05) < 0.09
    test = ls.Assessment(BLIM, **design)
    assert (
        0.02 < (ls.check_people(BLIM, responses, selection=test)["p_value"] <= 0.05).mean() < 0.08
    )
    with pytest.raises(ls.DataError, match="give away"):
        ls.predictive_fit(BLIM, responses, selection=test)
    with pytest.raises(ls.DataError, match="how the questions were chosen"):
        ls.check_people(BLIM, responses)


def test_person_fit_and_chi_squared_match_the_table_of_all_patterns():
    patterns = list(itertools.product([0, 1], repeat=5))
    frame = pl.DataFrame(patterns, ITEMS, orient="row")

    def chances(model):
        twin = Twin(model, pl.DataFrame({"person": []}))
        return np.array([twin.joint(list(enumerate(row))).sum() for row in patterns])

    p, table = chances(BLIM), ls.check_people(BLIM, frame, n=50_000)
    assert np.allclose(table["log_likelihood"], np.log(p))
    assert np.allclose(table["p_value"], (p <= p[:, None] + 1e-12) @ p, atol=0.01)
    counts = np.random.default_rng(6).multinomial(400, p)
    fit = BLIM.fit(ls.Responses(frame.with_columns(n=counts), weight="n"), starts=1)
    expected = stats.chisquare(counts, 400 * chances(fit.model), fit.n_parameters)
    found = ls.chi_squared(fit)
    assert (found.statistic, found.p_value) == pytest.approx(tuple(expected))


def test_a_simulated_chi_squared_ends_early_only_if_the_model_fits():
    model = ls.Blim(ls.Structure.from_prerequisites(itertools.pairwise("abcdefgh")))
    frame = model.simulate(400, 1)
    samples = 10 / ls.chi_squared(model.fit(frame, starts=1), n=10**6).p_value
    assert samples == pytest.approx(round(samples)) and samples < 200
    copied = frame.with_columns(h="a", g="b")
    assert ls.chi_squared(model.fit(copied, starts=1), n=30).p_value == 1 / 31


def test_mutual_information_matches_the_joint_table():
    prior, right = BLIM.state_probabilities(), np.where(STATES, 1 - BLIM.slip, BLIM.guess)
    for answers in itertools.product([False, True], repeat=2):
        x, y = (
            np.where(kind, right, STATES)[:, at] for kind, at in zip(answers, (2, 3), strict=True)
        )
        joint = (np.array([1 - x, x]) * prior) @ np.array([1 - y, y]).T
        bits = stats.entropy(joint.ravel(), np.outer(joint.sum(1), joint.sum(0)).ravel(), base=2)
        assert ls.mutual_information(BLIM, "c", "d", answers=answers) == pytest.approx(bits)
    network = ls.Network.from_qmatrix(QMATRIX)
    gain = ls.Assessment(network).information_gain()[0]
    assert ls.mutual_information(network, "s", "u") == pytest.approx(gain)


def test_leaving_each_person_out_matches_refitting_by_hand():
    frame = BLIM.simulate(12, 7)
    options = {"starts": 1, "fixed": ["slip", "guess"], "smoothing": 1}
    held_out = sum(
        BLIM.fit(frame.filter(np.arange(12) != at), **options).predictive.log_likelihood(frame[at])
        for at in range(12)
    )
    found = ls.cross_validate(BLIM.fit(frame, **options), 12)
    assert found.log_loss == pytest.approx(-held_out / 60, rel=1e-3)


def test_compare_prefers_the_true_structure_and_refuses_other_answers():
    responses = ls.Responses.from_long(ragged_log(BLIM, 600, 8))
    chain = ls.Blim(ls.Structure.from_prerequisites(list(itertools.pairwise(ITEMS))))
    fits = {"chain": chain.fit(responses, starts=1), "true": BLIM.fit(responses, starts=1)}
    table = ls.compare(fits)
    assert table["model"].to_list() == ["true", "chain"]
    assert table["excess"][1] > 2 * table["excess_se"][1]
    with pytest.raises(ls.DataError, match="same answers"):
        ls.compare(fits | {"other": BLIM.fit(BLIM.simulate(600, 1), starts=1)})


def test_weights_count_as_people_and_threads_change_nothing():
    model = ls.Blim(ls.Structure.from_prerequisites([], list("abcdefghij")), 0.2, 0.2)
    frame = model.simulate(2000, 9)
    counted = ls.Responses(frame.group_by(pl.all(), maintain_order=True).len(), weight="len")
    for check in (ls.check_items, ls.check_pairs):
        assert check(model, frame, threads=1).equals(check(model, frame, threads=3))
        assert np.allclose(check(model, frame)["z"], check(model, counted)["z"])


def test_recovery_improves_with_people_and_intervals_cover():
    network = ls.Network.from_qmatrix(QMATRIX)
    study = ls.recovery_study(network, [250, 4000], 12, starts=1)
    small, large = study.summary().filter(parameter="slip").iter_rows(named=True)
    assert 2.5 < small["rmse"] / large["rmse"] < 6
    assert large["coverage"] > 0.85
    assert (study.people_needed(0.04, ["slip"]), study.people_needed(1e-4)) == (4000, None)
    adaptive = [
        ls.recovery_study(BLIM, [300], 2, design={}, starts=1, threads=threads).estimates
        for threads in (1, 2)
    ]
    assert adaptive[0].equals(adaptive[1])


def test_what_makes_no_sense_is_refused_by_name():
    frame = BLIM.simulate(20, 1)
    assert ls.check_items(BLIM, frame)["z"].null_count() == 5
    for call, message in [
        (lambda: ls.check_items(BLIM), "needs responses"),
        (lambda: ls.check_items(BLIM, frame.clear()), "nobody"),
        (lambda: ls.check_items(STRUCTURE, frame), "expected a Blim"),
        (lambda: ls.check_pairs(BLIM, frame, fdr=5), "fdr"),
        (lambda: ls.check_instances(BLIM, frame), "names the instances"),
        (lambda: ls.check_people(BLIM, frame, selection="random"), "selection must be"),
        (lambda: ls.cross_validate(BLIM), "expected a fit"),
        (lambda: ls.mutual_information(BLIM, "a", "nothing"), "nothing"),
        (lambda: ls.recovery_study(BLIM, 100), "sizes"),
    ]:
        with pytest.raises(ls.LearnspaceError, match=message):
            call()
