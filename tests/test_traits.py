"""Item response models: populations, scales, grids and the peers' values."""

import numpy as np
import polars as pl
import pytest

import learnspace as ls
from learnspace import nodes, rules


def logistic(x):
    return 1 / (1 + np.exp(-x))


def answered(ability, slope, difficulty, seed=0):
    chance = logistic(slope * (ability[:, None] - difficulty))
    right = np.random.default_rng(seed).random(chance.shape) < chance
    return pl.DataFrame(right, schema=[f"i{j}" for j in range(len(difficulty))])


def abilities(model, answers):
    return model.posteriors(answers, "ability") @ model.traits["ability"]


def peer(reference, name):
    return reference(name).csv("responses.csv"), reference(name).expected["models"]


@pytest.fixture(scope="module")
def cohorts():
    random, group = np.random.default_rng(0), np.repeat([0, 1, 2], [500, 300, 400])
    ability = np.take([1.5, 0, 0.6], group) + np.take([1.25, 0.7, 1], group) * random.normal(
        size=1200
    )
    return answered(ability, 1.3, np.linspace(-1, 2.5, 20)), group, ability


def by_group(answers, names):
    return ls.Responses(answers.with_columns(group=names), group="group")


def test_no_result_depends_on_which_group_comes_first(cohorts):
    answers, group, ability = cohorts
    model = ls.Network.item_response(answers.columns)
    one, other = (model.fit(by_group(answers, names)) for names in (group, (group + 2) % 3))
    assert one.n_parameters == 2 * 20 + 4
    assert one.log_likelihood == pytest.approx(other.log_likelihood, abs=1e-3)
    for kind in ("slope", "intercept"):
        assert one.items[kind].to_numpy() == pytest.approx(other.items[kind].to_numpy(), abs=2e-3)
    population = one.model.population()
    assert population.columns == ["group", "trait", "mean", "sd"]
    assert population["mean"].to_list() == pytest.approx([1.5, 0, 0.6], abs=0.15)
    assert population["sd"].to_list() == pytest.approx([1.25, 0.7, 1], abs=0.1)
    assert (population["sd"] ** 2).mean() == pytest.approx(1, abs=1e-3)
    assert np.std(abilities(one.model, by_group(answers, group)) - ability) < 0.45


def test_a_tiny_group_does_not_set_the_scale(cohorts):
    answers = cohorts[0]
    worst = answers.sum_horizontal().arg_min()
    names = np.where(np.arange(1200) == worst, "alone", "rest")
    model = ls.Network.item_response(answers.columns).fit(by_group(answers, names)).model
    assert model.population().row(1)[2:] == pytest.approx((0, 1), abs=1e-3)


def test_classes_have_the_origin_of_the_whole(cohorts):
    answers = cohorts[0][:500]
    fit = ls.Network.item_response(answers.columns).fit(by_group(answers, np.arange(500) // 25))
    estimated, pooled = (model.population()["mean"] for model in (fit.model, fit.predictive))
    assert estimated.mean() == pytest.approx(0, abs=0.005)
    assert pooled.std() < 0.8 * estimated.std()


@pytest.mark.parametrize("in_the_rule", [False, True])
def test_anchors_set_the_scale(in_the_rule):
    difficulty = np.linspace(-0.5, 3.5, 24)
    answers = answered(np.random.default_rng(1).normal(2, 1.4, 2000), 1.2, difficulty)
    known = {f"i{j}": {"slope": 1.2, "intercept": -1.2 * difficulty[j]} for j in range(0, 24, 3)}
    if in_the_rule:
        tasks = [
            nodes.task(
                item, rules.compensatory("ability", values=known.get(item, {}), fixed=item in known)
            )
            for item in answers.columns
        ]
        fit = ls.Network(nodes.trait("ability"), tasks).fit(answers)
    else:
        fixed = {(kind, item): value for item, own in known.items() for kind, value in own.items()}
        fit = ls.Network.item_response(answers.columns).fit(answers, fixed=fixed)
    assert fit.n_parameters == 2 * 16 + 2
    assert fit.model.population().row(0)[2:] == pytest.approx((2, 1.4), abs=0.1)
    found = -fit.items["intercept"] / fit.items["slope"]
    assert np.mean(found.to_numpy() - difficulty) == pytest.approx(0, abs=0.05)


def test_fixed_slopes_set_the_unit_alone(cohorts):
    answers = cohorts[0]
    rasch = ls.Network.item_response(answers.columns, "rasch").fit(answers)
    held = ls.Network.item_response(answers.columns).fit(answers, fixed={"slope": 1})
    assert held.log_likelihood == pytest.approx(rasch.log_likelihood, abs=0.01)
    assert held.n_parameters == rasch.n_parameters == 21
    assert held.model.population().row(0)[2:] == pytest.approx(
        (0, rasch.items["slope"][7]), abs=0.01
    )


def test_the_grid_is_accurate_for_a_long_test_and_an_extreme_learner():
    ability = np.r_[np.random.default_rng(2).normal(size=299), 9]
    answers = answered(ability, 2.5, np.linspace(-3, 4, 250))
    model = ls.Network.item_response(answers.columns, "rasch").fit(answers).model
    fine = model.on_grid({"ability": np.linspace(-8, 8, 255)})
    assert abilities(model, answers) == pytest.approx(abilities(fine, answers), abs=0.005)
    assert abilities(model, answers)[-1] > 3.6
    assert len(ls.Network.item_response(answers.columns, points=15).variables["ability"]) == 15


def test_the_curves_follow_their_formulas():
    values = {"slope": 1.4, "intercept": 0.3}
    model = ls.Network(
        nodes.trait("t", 5),
        nodes.task("g", rules.guessing("t", values=values | {"guess": 0.25})),
        nodes.task("p", rules.partial_credit("t", values=values | {"step(2)": -0.5}), 3),
    )
    logit = 1.4 * model.traits["t"] + 0.3
    assert model.table("g")[:, 1] == pytest.approx(0.25 + 0.75 * logistic(logit))
    odds = np.exp([0 * logit, logit, 2 * logit + 0.5]).T
    assert model.table("p") == pytest.approx(odds / odds.sum(axis=1, keepdims=True))


def test_the_prior_on_guessing_is_used_and_saved(cohorts):
    answers = cohorts[0][:300, :8]
    model = ls.Network.item_response(answers.columns, "3pl", guess_prior=(-2, 0.02))
    fit = ls.from_json(model.to_json()).fit(answers)
    assert fit.items["guess"].to_numpy() == pytest.approx(logistic(-2), abs=1e-3)


def test_correlated_traits_are_recovered():
    random, wanted = np.random.default_rng(3), [[1, 0.6, -0.3], [0.6, 1, 0.1], [-0.3, 0.1, 1]]
    traits = random.multivariate_normal(np.zeros(3), wanted, 1000)
    right = random.random((1000, 15)) < logistic(2 * traits[:, np.arange(15) % 3])
    answers = pl.DataFrame(right)
    columns = {name: (np.arange(15) % 3 == k).astype(int) for k, name in enumerate("abc")}
    qmatrix = pl.DataFrame({"item": answers.columns, **columns})
    fit = ls.Network.item_response(answers.columns, points=9, traits=qmatrix).fit(answers)
    assert fit.n_parameters == 33
    assert fit.model.correlations() == pytest.approx(np.array(wanted), abs=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "4pl"}, "model must be"),
        ({"points": 256}, "points is 256"),
        ({"guess_prior": (0, 1)}, "guess_prior"),
        ({"model": "3pl", "guess_prior": (0, 0)}, "spread"),
        ({"traits": {"item": ["a"], "x": [1]}}, "differs in 'b'"),
        ({"traits": {"item": ["a", "b"], "x": [1, 1], "y": [0, 0]}}, "no item measures 'y'"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ls.ModelError, match=message):
        ls.Network.item_response(["a", "b"], **options)


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("lsat7", "Rasch"),
        ("lsat7", "2PL"),
        ("sat12", "2PL"),
        ("sat12", "3PL"),
        ("science", "graded"),
        ("science", "gpcm"),
    ],
)
def test_fits_match_mirt(reference, name, key):
    answers, models = peer(reference, name)
    expected, levels = models[key], 4 if name == "science" else 2
    fit = ls.Network.item_response(dict.fromkeys(answers.columns, levels), key.lower()).fit(answers)
    assert fit.log_likelihood == pytest.approx(expected["loglik_4dp"], abs=0.01)
    assert fit.n_parameters == expected["npar"]
    slope = np.multiply(expected["slope"], np.sqrt(expected.get("variance", 1)))
    assert fit.items["slope"].to_numpy() == pytest.approx(slope, rel=0.005)
    first = np.reshape(expected["intercept"], (answers.width, -1))[:, 0]
    assert fit.items["intercept"].to_numpy() == pytest.approx(first, rel=0.005, abs=0.003)
    if "guess" in expected:
        assert fit.items["guess"].to_numpy() == pytest.approx(expected["guess"], abs=0.001)
    if name != "lsat7":
        assert abilities(fit.model, answers[:50]) == pytest.approx(
            expected["scores"]["eap"], abs=0.003
        )


def test_two_traits_match_mirt(reference):
    answers, models = peer(reference, "two_traits")
    qmatrix = reference("two_traits").csv("qmatrix.csv")
    fit, expected = (
        ls.Network.item_response(answers.columns, traits=qmatrix).fit(answers),
        models["confirmatory"],
    )
    assert (fit.log_likelihood, fit.n_parameters) == pytest.approx(
        (expected["loglik_4dp"], 41), abs=0.005
    )
    assert fit.model.correlations()[0, 1] == pytest.approx(expected["correlation"], abs=0.001)
    assert fit.items["slope"].to_numpy() == pytest.approx(expected["slope"], abs=0.002)


def test_groups_match_mirt(reference):
    answers, models = peer(reference, "linking")
    persons, expected = reference("linking").csv("persons.csv"), models["all_equal"]
    fit = ls.Network.item_response(answers.columns).fit(by_group(answers, persons["group"]))
    assert (fit.log_likelihood, fit.n_parameters) == pytest.approx(
        (expected["loglik_4dp"], 62), abs=0.005
    )
    mean, sd = (fit.model.population()[column].to_numpy() for column in ("mean", "sd"))
    assert (mean - mean[0]) / sd[0] == pytest.approx(expected["group_mean"], abs=0.001)
    assert (sd / sd[0]) ** 2 == pytest.approx(expected["group_variance"], abs=0.002)


@pytest.mark.parametrize(("n_items", "n_people", "share"), [(11, 1200, 0.9), (60, 150, 0.1)])
def test_a_pass_over_a_trait_matches_the_plain_sum(n_items, n_people, share):
    random, items = np.random.default_rng(4), [f"i{j}" for j in range(n_items)]
    levels = {item: 2 + at % 2 for at, item in enumerate(items)}
    model = ls.Network.item_response(levels, "graded", points=53)
    model = model.fit(model.simulate(100, seed=1), accelerate=False, tol=0.1).model
    n_rows = int(n_items * n_people * share)
    person, item = random.integers(n_people, size=n_rows), random.integers(n_items, size=n_rows)
    answer = random.integers(2 + item % 2)
    prior = model.posterior()["ability"]
    tables, joint = [model.table(name) for name in items], np.tile(prior, (n_people, 1))
    for who, which, given in zip(person, item, answer, strict=True):
        joint[who] *= tables[which][:, given]
    log = pl.DataFrame({"person": person, "item": np.take(items, item), "correct": answer})
    responses = ls.Responses.from_long(log, categories=levels)
    assert model.log_likelihood(responses) == pytest.approx(
        np.log(joint.sum(axis=1)).sum(), rel=1e-12
    )
    posteriors = (joint / joint.sum(axis=1, keepdims=True))[responses.people.cast(int).to_numpy()]
    assert model.posteriors(responses, "ability") == pytest.approx(posteriors, abs=1e-12)


def test_rescaling_steps_reach_the_maximum_of_plain_em_in_few_passes(cohorts):
    answers = cohorts[0]
    model = ls.Network.item_response(answers.columns)
    quick, plain = model.fit(answers), model.fit(answers, accelerate=False)
    assert quick.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-4)
    assert len(quick.starts) == 1 and quick.n_iter < plain.n_iter / 2
