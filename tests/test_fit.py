import pickle

import numpy as np
import polars as pl
import pytest
from naive import joint, random_blim, random_structure

import learnspace as ls

# No item can be added to, or removed from, every state.
PAIRS = ls.Structure.from_states(
    [set(state) for state in ["ab", "cd", "ef", "abcd", "abef"]], list("abcdef")
)
TRUTH = ls.Blim(
    PAIRS, np.linspace(0.1, 0.2, 6), np.linspace(0.22, 0.1, 6), np.array([3, 2, 2, 3, 2, 4, 4]) / 20
)
FRAME = TRUTH.simulate(2000, seed=1)


def test_one_update_is_the_textbook_s():
    model = random_blim(4)
    answers = model.simulate(300, seed=1).to_numpy().astype(float)
    answers[::3, 2] = np.nan
    with pytest.warns(ls.ConvergenceWarning):
        fit = model.fit(ls.Responses(answers, model.items), accelerate=False, max_iter=1, tol=0)
    weights = joint(model, answers)
    weights /= weights.sum(axis=1)[:, None]
    known = weights @ model.structure.states()
    assert not fit.converged
    assert fit.model.state_probabilities() == pytest.approx(weights.mean(axis=0))
    assert fit.model.slip == pytest.approx(
        (known * (answers == 0)).sum(axis=0) / (known * (answers >= 0)).sum(axis=0)
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_converged_fit_meets_the_optimality_conditions(seed):
    model = random_blim(seed, random_structure(seed, 9))
    frame = model.simulate(400, seed)
    # States that start at zero must still be found.
    start = ls.Blim(model.structure, prior={(): 0.5, model.items: 0.5})
    fit = start.fit(frame, starts=1)
    likelihood = joint(ls.Blim(model.structure, fit.model.slip, fit.model.guess), frame)
    pull = (likelihood / (likelihood @ fit.model.state_probabilities())[:, None]).mean(axis=0)
    assert pull.max() < 1.002
    assert np.all(np.diff(fit.trace) >= 0)
    assert (
        fit.log_likelihood
        == pytest.approx(fit.model.log_likelihood(frame), abs=1e-8)
        == fit.trace[-1]
    )


def test_results_do_not_depend_on_threads():
    frame = random_blim(1, random_structure(1, 14)).simulate(30_000, seed=1)
    fits = [
        ls.Blim(random_structure(1, 14)).fit(frame, starts=2, threads=threads)
        for threads in (1, 2, 5)
    ]
    assert len({fit.model.to_json() for fit in fits}) == 1


def test_statistics_have_their_definitions():
    fit = ls.Blim(PAIRS).fit(FRAME)
    counts = FRAME.group_by(FRAME.columns).len()["len"].to_numpy()
    assert (fit.n_parameters, fit.df) == (18, 45)
    assert fit.g2 == pytest.approx(
        2 * ((counts * np.log(counts / 2000)).sum() - fit.log_likelihood)
    )
    assert fit.bic == pytest.approx(fit.aic + 18 * (np.log(2000) - 2))
    assert fit.n_agreed >= 12
    assert fit.goodness_of_fit(50).p_value > 0.05
    chain = ls.Structure.from_states([set("ab"), set("abcd")], list("abcdef"))
    wrong = ls.Blim(chain).fit(FRAME)
    assert wrong.goodness_of_fit(50).p_value == 1 / 51
    test = ls.likelihood_ratio(wrong, fit)
    assert test.df == 3 and test.p_value < 1e-20
    with pytest.raises(ls.DataError, match="same answers"):
        ls.likelihood_ratio(wrong, ls.Blim(PAIRS).fit(TRUTH.simulate(2000, seed=2)))


def test_parameters_can_be_fixed_bounded_and_tied():
    fit = ls.Blim(PAIRS).fit(
        FRAME,
        fixed={"prior": None, ("guess", "a"): 0.25},
        bounds={"guess": {"b": (0.3, 0.4)}},
        tied=["slip"],
    )
    assert fit.model.state_probabilities() == pytest.approx(1 / 7)
    assert fit.model.guess[:2] == pytest.approx([0.25, 0.3])
    assert len(set(fit.model.slip)) == 1
    assert fit.n_parameters == 6
    statuses = fit.standard_errors().filter(parameter="guess")["status"].to_list()
    assert statuses == ["fixed", "boundary", "ok", "ok", "ok", "ok"]
    alike = ls.Blim(PAIRS).fit(FRAME, tied=[["slip", "guess"]]).model
    assert len({*alike.slip, *alike.guess}) == 1
    assert TRUTH.fit(FRAME, fixed=["prior"]).model.prior.tolist() == TRUTH.prior.tolist()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"fixed": ["slop"]}, "no parameter 'slop'"),
        ({"fixed": {("slip", "z"): 0.1}}, "no slip for 'z'"),
        ({"fixed": {"slip": 1.5}}, "cannot be"),
        ({"bounds": {"slip": (0.7, 1), "guess": (0.7, 1)}}, "informative"),
        ({"bounds": {"state": (0.1, 1)}}, "as a whole"),
        ({"starts": 0}, "starts"),
        ({"threads": 0}, "threads"),
        ({"smoothing": -1}, "smoothing"),
        ({"tol": float("nan")}, "tol must be a number"),
        ({"method": "bayes"}, "method"),
    ],
)
def test_bad_options_name_their_cause(options, cause):
    with pytest.raises(ls.ModelError, match=cause):
        ls.Blim(PAIRS).fit(FRAME, **options)


def test_a_reversed_item_is_held_at_the_bound_and_named():
    frame = TRUTH.simulate(2000, seed=1).with_columns(
        a=1 - pl.col("a"), c=pl.col("d"), e=pl.col("f")
    )
    frame = frame.with_columns(g=pl.col("b"))
    structure = ls.Structure.from_states(
        [set(state) for state in ["abg", "cd", "ef", "abgcd", "abgef"]], list("abcdefg")
    )
    fit = ls.Blim(structure).fit(frame)
    assert (fit.model.slip + fit.model.guess)[0] == pytest.approx(1 - 1e-6, abs=1e-9)
    assert "stops helping: 'a'" in fit.summary()
    assert (
        ls.Blim(structure).fit(frame, informative=False).log_likelihood > fit.log_likelihood + 100
    )


@pytest.mark.parametrize("evenness", [1, 0.02])
def test_the_predictive_model_beats_the_estimate_and_the_uniform_prior(evenness):
    structure, random = random_structure(8, 16, 0.18), np.random.default_rng(0)
    assert 700 < structure.n_states < 1500
    truth = ls.Blim(structure, 0.1, 0.1, random.dirichlet(np.full(structure.n_states, evenness)))
    fit, new = ls.Blim(structure).fit(truth.simulate(300, seed=1)), truth.simulate(20_000, seed=2)
    uniform = ls.Blim(structure, fit.predictive.slip, fit.predictive.guess)
    assert fit.predictive.log_likelihood(new) > max(
        fit.model.log_likelihood(new), uniform.log_likelihood(new)
    )
    assert fit.mastery(new.head()) == pytest.approx(fit.predictive.mastery(new.head()))


def test_smoothing_adds_observations():
    one = ls.Blim(ls.Structure.from_prerequisites([], ["a"]))
    fit = one.fit({"a": [1, 1, 1, 0]}, smoothing=2, fixed={"slip": 0, "guess": 0})
    assert fit.model.state_probabilities() == pytest.approx([3 / 8, 5 / 8])


def test_intervals_cover_and_agree_with_the_bootstrap():
    assert ls.check_identifiability(PAIRS).identifiable
    truth, covered = TRUTH.parameters()["value"], []
    for seed in range(150):
        table = ls.Blim(PAIRS).fit(TRUTH.simulate(3000, seed), starts=1).standard_errors()
        covered.append(truth.is_between(table["lower"], table["upper"]).to_numpy())
    assert 0.93 < np.mean(covered) < 0.97
    fit = ls.Blim(PAIRS).fit(FRAME)
    assert fit.bootstrap(300)["se"].to_numpy() == pytest.approx(
        fit.standard_errors()["se"].to_numpy(), rel=0.2
    )


def test_both_kinds_of_information_agree_on_curves_with_repeated_answers():
    model = ls.Network.item_response({"a": 2, "b": 2, "c": 3, "d": 4, "e": 2}, "gpcm")
    twins = ls.Network.item_response({"a": 2, "b": 2, "c": 3, "d": 4, "e": 2, "f": 2}, "gpcm")
    frame = twins.simulate(40_000, seed=2).with_row_index("person")
    log = frame.unpivot(index="person", variable_name="item", value_name="correct")
    fit = model.fit(log.with_columns(pl.col("item").replace("f", "e")), starts=1)
    observed, products = (
        fit.standard_errors(information=kind)["se"].drop_nulls()
        for kind in ("observed", "products")
    )
    assert len(observed) >= 13 and not products.equals(observed)
    np.testing.assert_allclose(products, observed, rtol=0.05)


def test_both_kinds_of_information_agree_for_many_people():
    frame = TRUTH.simulate(40_000, seed=2).with_columns(group=pl.int_range(pl.len()) % 2)
    fit = TRUTH.fit(ls.Responses(frame, group="group"), starts=1, tied=["slip"])
    observed, products = (fit.standard_errors(information=k) for k in ("observed", "products"))
    np.testing.assert_allclose(products["se"], observed["se"], rtol=0.05)
    assert not products["se"].equals(observed["se"]) and products["se"].null_count() == 0
    with pytest.raises(ls.ModelError, match="observed"):
        fit.standard_errors(information="sandwich")


def test_products_of_scores_show_what_is_not_identified():
    chain = ls.Structure.from_prerequisites([("a", "b"), ("b", "c"), ("c", "d"), ("d", "e")])
    fit = ls.Blim(chain).fit(ls.Blim(chain).simulate(5000, seed=1), bounds={"slip": (0, 0.9)})
    _, errors = fit.problem.standard_errors(fit.model.values, '"products"', (None, None))
    table = fit.model.parameters().filter(pl.Series(errors).is_null())
    assert table["item"].to_list() == ["a", "e", *table["item"][2:]] and table.height == 6


def test_a_sparse_log_of_a_curriculum_takes_few_passes_on_any_threads():
    links = [(max(topic - 1 - topic % 3, 0), topic) for topic in range(1, 45)]
    prior = ls.SimpleLearning(0.9, levels=3, spread=1.2)
    truth = ls.Blim(ls.Structure.from_prerequisites(links), 0.1, 0.15, prior)
    log = ls.design_study(truth, 20_000, select="random", stop=ls.stop.Questions(10)).log
    responses, start = ls.Responses.from_long(log), ls.Blim(truth.structure, 0.2, 0.2, prior)
    one, two = (start.fit(responses, starts=1, tol=1, threads=n) for n in (1, 2))
    assert one.log_likelihood == two.log_likelihood and one.n_iter < 20
    best = one.model.fit(responses, starts=1, tol=1e-3)
    assert truth.log_likelihood(responses) < best.log_likelihood < one.log_likelihood + 3


def test_unidentified_parameters_get_no_number():
    structure = ls.Structure.from_prerequisites(zip("abcde", "bcdef", strict=True))
    fit = ls.Blim(structure).fit(ls.Blim(structure).simulate(20_000, seed=1))
    assert ls.check_identifiability(fit).trade_offs == [
        ("guess[a]", "state[{}]", "state[{a}]"),
        ("slip[f]", "state[{a, b, c, d, e}]", "state[{a, b, c, d, e, f}]"),
    ]
    for table in (fit.standard_errors(), fit.bootstrap(20)):
        unidentified = table.filter(status="unidentified")
        assert (
            unidentified.height
            == 6
            == table["se"].null_count()
            == unidentified["lower"].null_count()
        )
    assert ls.check_identifiability(structure, fixed=[("guess", "a"), ("slip", "f")]).identifiable


def test_the_rank_of_thirty_items_needs_no_list_of_patterns():
    structure = random_structure(2, 30, 0.22)
    found = ls.check_identifiability(structure)
    assert structure.n_states > 300
    assert (
        found.n_parameters - found.rank
        >= len(found.forward_graded) + len(found.backward_graded)
        > 0
    )


@pytest.mark.parametrize(
    "frame",
    [
        FRAME.head(1),
        FRAME.with_columns(a=1),
        FRAME.with_columns(a=None),
        pl.concat([FRAME.head(1)] * 50),
        FRAME.select(pl.all() * 0),
    ],
)
def test_degenerate_data_give_a_sound_result(frame):
    fit = ls.Blim(PAIRS).fit(frame)
    assert np.isfinite([fit.log_likelihood, fit.bic, fit.predictive.log_likelihood(FRAME)]).all()
    assert not fit.standard_errors()["se"].is_nan().any()
    assert "nan" not in fit.summary().lower().replace("unanswered", "")


@pytest.mark.parametrize(
    "responses",
    [
        FRAME.head(0),
        FRAME.select(pl.lit(None).alias(item) for item in "abcdef"),
        ls.Responses(FRAME.with_columns(w=0), weight="w"),
    ],
)
def test_no_answers_are_an_error(responses):
    with pytest.raises(ls.DataError, match="nothing to fit"):
        ls.Blim(PAIRS).fit(responses)


def test_groups_share_items_and_have_their_own_priors():
    young = ls.Blim(PAIRS, TRUTH.slip, TRUTH.guess, np.array([5, 2, 2, 1, 1, 8, 1]) / 20)
    frame = pl.concat(
        [
            TRUTH.simulate(8000, 1).with_columns(grade=5),
            young.simulate(8000, 2).with_columns(grade=4, f=None),
        ]
    ).sample(fraction=1, shuffle=True, seed=1)
    responses = ls.Responses(frame, group="grade")
    fit = ls.Blim(PAIRS).fit(responses)
    assert (fit.model.groups, fit.n_parameters) == (("4", "5"), 24)
    assert fit.model.state_probabilities(4) == pytest.approx(young.prior, abs=0.03)
    assert fit.model.for_group(5).prior == pytest.approx(TRUTH.prior, abs=0.03)
    is_young = frame["grade"] == 4
    alone = fit.predictive.for_group(4)
    assert fit.mastery(responses)[is_young] == pytest.approx(alone.mastery(frame.filter(is_young)))
    assert (
        fit.score(responses)
        .filter(is_young)["state"]
        .equals(alone.score(frame.filter(is_young))["state"])
    )
    assert ls.Assessment(fit, group=4).mastery() == pytest.approx(ls.Assessment(alone).mastery())
    with pytest.raises(ls.ModelError, match="each group"):
        ls.Assessment(fit)


def test_dont_know_is_a_third_answer_with_a_fitted_rate():
    frame = ls.Blim(PAIRS, dont_know=0.5).simulate(20_000, seed=1)
    fit = ls.Blim(PAIRS).fit(ls.Responses(frame, dont_know=2))
    assert fit.items["dont_know"].to_numpy() == pytest.approx(0.5, abs=0.03)
    with pytest.raises(ls.DataError, match="dont_know"):
        ls.Blim(PAIRS).mastery(ls.Responses(frame, dont_know=2))


def test_a_fit_pickles_and_its_summary_keeps_names_as_text():
    structure = ls.Structure.from_prerequisites([("<b>", "&")])
    fit = ls.Blim(structure).fit(ls.Blim(structure).simulate(100, seed=1))
    copy = pickle.loads(pickle.dumps(fit))
    assert copy.summary() == fit.summary()
    assert copy.predictive.to_json() == fit.predictive.to_json()
    assert "&lt;b&gt;" in fit.summary()._repr_html_() and "<b>" not in fit.summary()._repr_html_()
