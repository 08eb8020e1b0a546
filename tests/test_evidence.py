"""Scores, precision, fit and fairness, held to sums over every pattern and to the peers."""

import itertools
import json

import numpy as np
import polars as pl
import pytest

import learnspace as ls
from learnspace import nodes, rules


def logistic(logit):
    return 1 / (1 + np.exp(-logit))


def names(n):
    return [f"q{at}" for at in range(n)]


def sheet(theta, slope, intercept, seed=0):
    logits = np.outer(theta, slope) + intercept
    right = np.random.default_rng(seed).logistic(size=logits.shape) < logits
    return pl.DataFrame(right.astype(np.int8), names(len(slope)), orient="row")


def qmatrix(n_items=9):
    rows = np.resize([[1, 0], [0, 1], [1, 1]], (n_items, 2))
    return pl.DataFrame({"item": names(n_items), "a": rows[:, 0], "b": rows[:, 1]})


def with_gaps(frame, share, seed=0):
    kept = np.random.default_rng(seed).random(frame.shape) > share
    return pl.DataFrame(np.where(kept, frame.to_numpy(), np.nan), frame.columns, orient="row")


def at_its_values(model, frame):
    return model.fit(frame, starts=1, fixed=list(set(model.parameters()["parameter"])))


@pytest.fixture(scope="module")
def ability_fit():
    theta = np.random.default_rng(1).normal(size=600)
    frame = sheet(theta, np.linspace(0.8, 2, 10), np.linspace(-1, 1, 10))
    return ls.Network.item_response(frame.columns).fit(frame, starts=1), frame, theta


@pytest.fixture(scope="module")
def skill_fit():
    frame = ls.Network.from_qmatrix(qmatrix()).simulate(800, 1)
    return ls.Network.from_qmatrix(qmatrix()).fit(frame, starts=1), frame


@pytest.mark.parametrize(("n_items", "slope", "points"), [(8, 1, 21), (600, 2.5, 41), (40, 1, 15)])
def test_abilities_are_those_of_a_continuous_trait(n_items, slope, points):
    intercepts = np.linspace(-2, 2, n_items) * slope
    tasks = [
        nodes.task(name, rules.compensatory("ability", values={"slope": slope, "intercept": own}))
        for name, own in zip(names(n_items), intercepts, strict=True)
    ]
    frame = sheet([-30, -2.1, -0.33, 0.1, 0.52, 3, 30], [slope] * n_items, intercepts)
    model = ls.Network(nodes.trait("ability", points), tasks)
    found = ls.measure.scores.abilities(model, frame, None)
    grid, right = np.linspace(-10, 10, 4001), frame.to_numpy()
    logits = slope * grid[:, None] + intercepts
    logs = right @ logits.T - np.logaddexp(0, logits).sum(axis=1) - grid**2 / 2
    weights = np.exp(logs - logs.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)
    mean = weights @ grid
    sd = np.sqrt(weights @ grid**2 - mean**2)
    assert (np.abs(found["ability"].to_numpy() - mean) < 0.03 * sd).all()
    assert found["ability_se"].to_numpy() == pytest.approx(sd, rel=0.03)


def test_intervals_cover_and_draws_have_the_spread_of_the_population(ability_fit):
    fit, frame, theta = ability_fit
    found = fit.abilities(frame)
    errors = (found["ability"].to_numpy() - theta) / found["ability_se"].to_numpy()
    assert np.mean(np.abs(errors) < 1.96) == pytest.approx(0.95, abs=0.025)
    draws = fit.plausible_values(frame, 20, seed=1)
    assert draws["ability"].std() == pytest.approx(1, abs=0.03) and found["ability"].std() < 0.9
    assert draws["ability"].n_unique() == draws.height
    assert draws.equals(fit.plausible_values(frame, 20, seed=1, threads=1))
    assert fit.abilities(frame[5:9])["ability"].equals(found["ability"][5:9])


def test_draws_of_a_structure_are_its_states_in_their_posterior_shares():
    structure = ls.Structure.from_prerequisites([("a", "b"), ("a", "c"), ("c", "d")])
    model = ls.Blim(structure, 0.2, 0.3)
    fit = model.fit(model.simulate(300, 1), starts=1)
    person = pl.DataFrame({"a": [0], "b": [1], "c": [None], "d": [1]})
    draws = fit.plausible_values(person, 4000).select(model.items).to_numpy()
    states, rates = structure.states(), fit.predictive
    right = np.where(states, 1 - rates.slip, rates.guess)
    posterior = rates.state_probabilities() * (1 - right[:, 0]) * right[:, 1] * right[:, 3]
    shares = (draws[:, None] == states).all(axis=2).mean(axis=0)
    assert shares.sum() == pytest.approx(1)
    assert shares == pytest.approx(posterior / posterior.sum(), abs=0.025)


def test_a_report_keeps_the_order_of_people_and_weighs_a_class(skill_fit):
    frame = skill_fit[1].with_columns(
        group=pl.int_range(pl.len()) % 2, room=pl.int_range(pl.len()) % 3, w=1 + pl.col("q0")
    )
    responses = ls.Responses(frame, names(9), weight="w", group="group")
    fit = ls.Network.from_qmatrix(qmatrix()).fit(responses, starts=1)
    mastery = fit.mastery(responses)
    assert np.array_equal(fit.report(frame).select("a", "b").to_numpy(), mastery)
    rooms, first = fit.report(responses, by=frame["room"]), (frame["room"] == 0).to_numpy()
    expected = np.average(mastery[first], axis=0, weights=frame["w"].to_numpy()[first])
    assert rooms.row(0) == pytest.approx((0, frame["w"].filter(first).sum(), *expected))
    assert fit.report(frame, by="room").columns == ["room", "n", "a", "b"]
    drawn = fit.plausible_values(responses, 30).group_by("person", maintain_order=True).mean()
    assert np.abs(drawn.select("a", "b").to_numpy() - mastery).max() < 0.4
    with pytest.raises(ls.DataError, match="by='house'"):
        fit.report(frame, by="house")


def test_information_is_that_of_the_logistic_curves_also_off_the_grid(ability_fit):
    fit, at = ability_fit[0], np.array([-9, -1.234, 0, 3.97, 7])
    slope, intercept = fit.items.select("slope", "intercept").to_numpy().T
    right = logistic(np.outer(at, slope) + intercept)
    found = fit.information(at)
    assert found.select(names(10)).to_numpy() == pytest.approx(slope**2 * right * (1 - right))
    assert found["test"].to_numpy() == pytest.approx(found.select(names(10)).sum_horizontal())


def test_accuracy_and_consistency_are_those_of_two_sittings(skill_fit):
    fit, frame = skill_fit
    random, model = np.random.default_rng(0), fit.model
    truth = model.simulate(20_000, 2, states=True)[1].to_numpy()
    has = truth @ qmatrix()[:, 1:].to_numpy().T == qmatrix()[:, 1:].sum_horizontal().to_numpy()
    right = np.where(has, 1 - fit.items["slip"].to_numpy(), fit.items["guess"].to_numpy())
    sittings = (pl.DataFrame(random.random(has.shape) < right, names(9)) for _ in range(2))
    first, second = (model.mastery(sitting) > 0.5 for sitting in sittings)
    # With 150 people the second sitting is simulated.
    for found, allowed in ((fit, 0.015), (at_its_values(model, frame[:150]), 0.04)):
        table = found.reliability()
        assert table["name"].to_list() == ["a", "b", None]
        for column, other in (("accuracy", truth), ("consistency", second)):
            alike = first == other
            expected = [*alike.mean(axis=0), alike.all(axis=1).mean()]
            assert table[column].to_list() == pytest.approx(expected, abs=allowed)


def naive_m2(fit, frame):
    """From every complete pattern, and differences of their probabilities."""
    model, sizes = fit.model, [len(levels) for levels in fit.model.levels.values()]
    patterns = np.array(list(itertools.product(*map(range, sizes))))

    def margins(x):
        singles = [np.where(np.isnan(x[:, j]), np.nan, x[:, j] == c) for j, n in enumerate(sizes)
                   for c in range(1, n)]  # fmt: skip
        pairs = [x[:, i] * x[:, j] for i, j in itertools.combinations(range(len(sizes)), 2)]
        return np.column_stack(singles + pairs)

    def chances(values):
        moved = model.with_values(values)
        joint = moved.posterior()["k"] * np.prod(
            [moved.table(item)[:, patterns[:, j]].T for j, item in enumerate(model.items)], axis=0
        )
        return joint.sum(axis=1)

    features, seen = margins(patterns.astype(float)), margins(frame.to_numpy().astype(float))
    steps = 1e-6 * np.eye(len(model.values))
    first, second = (model.parameters()["item"] == "k").arg_true()
    steps[first, second] = -1e-6
    steps = np.delete(steps, second, axis=0)
    slopes = [chances(model.values + step) - chances(model.values - step) for step in steps]
    p, counted = chances(model.values), 1.0 * ~np.isnan(seen)
    residuals = np.nansum(seen - p @ features, axis=0)
    root = np.linalg.cholesky(np.cov(features.T, aweights=p, ddof=0) * (counted.T @ counted))
    whitened = np.linalg.solve(root, (np.array(slopes) @ features * counted.sum(axis=0)).T)
    # With two classes, the margins leave one direction of the parameters open.
    errors = np.linalg.solve(root, residuals)
    change, _, rank, _ = np.linalg.lstsq(whitened, errors, rcond=1e-6)
    return np.sum((errors - whitened @ change) ** 2), len(residuals) - rank


@pytest.mark.parametrize(("levels", "gaps"), [(2, 0), (2, 0.2), (3, 0), (3, 0.2)])
def test_m2_matches_a_sum_over_all_patterns(levels, gaps):
    rule = rules.compensatory("k", values={"slope": 2.5})
    model = ls.Network(nodes.skill("k"), [nodes.task(name, rule, levels) for name in names(6)])
    frame = with_gaps(model.simulate(700, 1), gaps)
    fit = model.fit(frame, starts=1)
    assert (fit.m2().statistic, fit.m2().df) == pytest.approx(naive_m2(fit, frame), rel=1e-5)


def test_a_weight_counts_as_people_and_a_sampling_weight_has_no_scale(skill_fit):
    model, frame = skill_fit[0].model, with_gaps(skill_fit[1], 0.1)
    weighted = frame.with_columns(w=1 + (pl.int_range(pl.len()) < 300))
    fits = [
        model.fit(answers, starts=1, tol=1e-10)
        for answers in (pl.concat([frame, frame[:300]]), ls.Responses(weighted, weight="w"))
    ]
    assert fits[0].m2().statistic == pytest.approx(fits[1].m2().statistic, rel=1e-4)
    for call in (ls.Fit.item_fit, ls.Fit.reliability):
        one, other = (call(fit).select(pl.selectors.float()).to_numpy() for fit in fits)
        assert one == pytest.approx(other, rel=1e-3, nan_ok=True)
    surveys = (
        ls.Responses(weighted.with_columns(pl.col("w") * scale), sampling_weight="w")
        for scale in (0.001, 50)
    )
    small, large = (model.fit(survey, starts=1).m2().statistic for survey in surveys)
    assert small == pytest.approx(large, rel=1e-4) and small < fits[1].m2().statistic


@pytest.mark.parametrize("gaps", [0, 0.15])
def test_one_skill_for_three_is_rejected_where_patterns_are_sparse(gaps):
    random = np.random.default_rng(0)
    has = random.random((500, 3)) < 0.5
    right = random.random((500, 18)) < np.where(has[:, np.arange(18) % 3], 0.75, 0.25)
    frame = with_gaps(pl.DataFrame(right, names(18)), gaps)
    needs = {str(skill): 1 * (np.arange(18) % 3 == skill) for skill in range(3)}
    p_values = [
        ls.Network.from_qmatrix(pl.DataFrame({"item": names(18), **skills}))
        .fit(frame, starts=1)
        .goodness_of_fit()
        .p_value
        for skills in ({"all": [1] * 18}, needs)
    ]
    assert p_values[0] < 1e-6 and p_values[1] > 0.01


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_item_fit_finds_an_item_that_falls_in_the_middle(gaps):
    theta = np.random.default_rng(2).normal(size=1500)
    frame = sheet(theta, np.full(10, 1.5), np.linspace(-1, 1, 10))
    frame = frame.with_columns(q3=sheet(theta**2, [1.5], [-1.5], 5)["q0"])
    found = ls.Network.item_response(names(10)).fit(with_gaps(frame, gaps), starts=1).item_fit()
    assert found["item"][0] == "q3" and found["statistic"][0] > 2 * found["statistic"][1]


def test_what_has_no_meaning_is_refused(skill_fit):
    fit, frame = skill_fit
    for call in (lambda: fit.abilities(frame), lambda: fit.information([0])):
        with pytest.raises(ls.ModelError, match="trait"):
            call()
    with pytest.raises(ls.DataError, match="two groups"):
        ls.check_dif(fit, frame)
    adaptive = frame.with_columns(q1=pl.when(pl.col("q0") == 1).then("q1"))
    for call in (ls.Fit.m2, ls.Fit.item_fit):
        with pytest.raises(ls.DataError, match="adaptive"):
            call(fit.model.fit(adaptive, starts=1))
    log = ls.KnowledgeTracing(learn={"add": 0.2}).simulate(50, seed=1, length=5)
    traced = ls.KnowledgeTracing().fit(log, starts=1)
    assert traced.report(log).columns == ["person", "add"]
    for call in (traced.m2, traced.reliability, lambda: traced.plausible_values(log)):
        with pytest.raises(ls.ModelError, match="KnowledgeTracing"):
            call()


@pytest.mark.parametrize("biased", [[], [2, 5, 8, 11]])
def test_dif_is_neither_a_real_difference_nor_the_work_of_other_items(biased):
    group = np.arange(3000) % 2
    theta = np.random.default_rng(4).normal(group, 1 + 0.2 * group)
    shifts = np.outer(group, np.isin(np.arange(15), biased)) * -0.9
    frame = sheet(theta, np.full(15, 1.3), np.linspace(-1.5, 0.5, 15) + shifts)
    fit = ls.Network.item_response(names(15)).fit(frame, starts=1)
    found = ls.check_dif(fit, frame.with_columns(group=group))
    flagged = found.filter("flagged")
    assert set(flagged["item"]) == {f"q{at}" for at in biased}
    assert all(0.1 < size < 0.22 for size in flagged["size"]) and set(flagged["against"]) <= {"1"}


def test_dif_in_a_knowledge_structure_with_three_groups():
    structure = ls.Structure.from_prerequisites(list(itertools.pairwise(names(6))))
    slips = {"x": 0.1, "y": np.where(np.arange(6) == 1, 0.35, 0.1), "z": 0.1}
    frame = pl.concat(
        ls.Blim(structure, slip, 0.1, ls.SimpleLearning(0.7 + seed / 10))
        .simulate(800, seed)
        .with_columns(group=pl.lit(group))
        for seed, (group, slip) in enumerate(slips.items())
    )
    found = ls.check_dif(ls.Blim(structure).fit(ls.Responses(frame, group="group"), starts=1))
    assert found.filter("flagged").select("item", "against").rows() == [("q1", "y")]


def test_pvaf_restores_a_missing_skill(skill_fit):
    flawed = qmatrix().with_columns(b=pl.col("b") * (pl.col("item") != "q2"))
    fit = ls.Network.from_qmatrix(flawed, "gdina").fit(skill_fit[1], starts=1)
    found = ls.pvaf(fit)
    assert found.filter("change").select("item", "suggested").rows() == [("q2", ["a", "b"])]
    first = ls.check_qmatrix(fit, skill_fit[1]).row(0, named=True)
    assert (first["item"], first["skill"], first["pvaf"]) == ("q2", "b", pytest.approx(1))


def assert_m2(found, expected):
    assert (found.statistic, found.df) == pytest.approx((expected["m2"], expected["df"]), rel=1e-3)
    ours = found.rmsea, found.rmsea_lower, found.rmsea_upper, found.srmsr
    theirs = [expected[name] for name in ("rmsea", "rmsea_5", "rmsea_95", "srmsr")]
    assert ours == pytest.approx(theirs, abs=3e-4)


def test_lsat7_matches_mirt(reference):
    frame, expected = reference("lsat7").csv("responses.csv"), reference("lsat7").expected["models"]
    rasch, fit = (ls.Network.item_response(frame.columns, m).fit(frame) for m in ("rasch", "2pl"))
    assert_m2(rasch.m2(), expected["Rasch"]["m2"])
    expected = expected["2PL"]
    assert_m2(fit.m2(), expected["m2"])
    both = [expected["reliability"][name] for name in ("empirical", "marginal")]
    assert fit.reliability().row(0)[1:3] == pytest.approx(both, abs=1e-3)
    curve = expected["information"]
    found = fit.information(curve["theta"])["test"].to_list()
    assert found == pytest.approx(curve["test_information"], abs=2e-3)


def test_sat12_matches_mirt(reference):
    frame, expected = reference("sat12").csv("responses.csv"), reference("sat12").expected["models"]
    model = ls.Network.item_response(frame.columns)
    found, scores = model.fit(frame, starts=1).abilities(frame[:50]), expected["2PL"]["scores"]
    assert (
        pytest.approx(np.array([scores["eap"], scores["se"]]), abs=2e-3)
        == found[:, 1:].to_numpy().T
    )
    fit, expected = model.fit(frame.drop_nulls(), starts=1), expected["2PL_complete_cases"]
    assert_m2(fit.m2(), expected["m2"])
    ours = dict(fit.item_fit().select("item", "statistic").rows())
    gaps = np.array([ours[item] for item in frame.columns]) - expected["s_x2"]["statistic"]
    assert np.sort(np.abs(gaps))[-2] < 0.02 and np.abs(gaps).max() < 0.7


def test_the_biased_items_of_linking_come_first(reference):
    frame = reference("linking").csv("responses.csv")
    people = reference("linking").csv("persons.csv")
    responses = ls.Responses(frame.with_columns(people["group"]), group="group")
    found = ls.check_dif(
        ls.Network.item_response(frame.columns).fit(responses, starts=1), responses
    )
    assert found.filter("flagged")["item"].to_list() == ["Item5", "Item17"]


@pytest.mark.parametrize(("rule", "df"), [("DINA", 343), ("GDINA", 325)])
def test_ecpe_matches_cdm(reference, rule, df):
    ecpe = reference("ecpe")
    expected = json.loads((ecpe.folder / "statistics.json").read_text())["models"][rule]
    model = ls.Network.from_qmatrix(ecpe.csv("qmatrix.csv"), rule)
    fit = model.fit(ecpe.csv("responses.csv"), starts=1, informative=False)
    assert (fit.m2().srmsr, fit.m2().df) == pytest.approx((expected["fit"]["srmsr"], df), abs=1e-5)
    # CDM reads the skills off the most probable profile, and we report the fewest expected errors.
    ours, theirs = fit.reliability(), expected["classification"]["MAP"]
    for name in ("accuracy", "consistency"):
        assert ours[name][:3].to_list() == pytest.approx(
            [*theirs[name]["skill"].values()], abs=0.02
        )
    assert ours["accuracy"][:3].sum() > sum(theirs["accuracy"]["skill"].values())
    assert 0 < theirs["accuracy"]["pattern"] - ours["accuracy"][3] < 0.02
