import itertools

import numpy as np
import polars as pl
import pytest
from naive import entropy, joint, random_blim, random_structure

import learnspace as ls

CHAIN = ls.Structure.from_prerequisites([("a", "b"), ("b", "c")])


@pytest.mark.parametrize("seed", range(5))
def test_scores_match_the_full_matrix(seed):
    model = random_blim(seed)
    answers = model.simulate(200, seed).to_numpy().astype(float)
    answers[np.random.default_rng(seed).random(answers.shape) < 0.3] = np.nan
    frame = pl.DataFrame(answers, schema=list(model.items)).with_columns(
        id=pl.int_range(200, 0, -1)
    )
    scores, weights = model.score(ls.Responses(frame, person="id")), joint(model, answers)
    states = model.structure.states()
    places = (weights @ (states[:, None] != states).sum(axis=2)).argmin(axis=1)
    best = states[places]
    assert scores["id"].equals(frame["id"])
    assert scores["state"].to_list() == [list(itertools.compress(model.items, row)) for row in best]
    assert scores["probability"].to_numpy() == pytest.approx(
        weights[np.arange(200), places] / weights.sum(axis=1)
    )
    assert scores["entropy"].to_numpy() == pytest.approx([entropy(row) for row in weights])
    mastery = model.mastery(frame)
    assert model.predict(frame) == pytest.approx(
        mastery * (1 - model.slip) + (1 - mastery) * model.guess
    )


def test_nobody_gives_empty_results():
    nobody = ls.Blim(CHAIN).simulate(0, seed=1)
    assert ls.Blim(CHAIN).mastery(nobody).shape == (0, 3)
    assert ls.Blim(CHAIN).score(nobody).shape == (0, 4)


def test_simulation_follows_the_model_and_its_seed():
    model = random_blim(2)
    answers, states = model.simulate(50_000, seed=3, states=True)
    assert answers.equals(model.simulate(50_000, seed=3, threads=1))
    assert not answers.equals(model.simulate(50_000, seed=4))
    answers, states = answers.to_numpy(), states.to_numpy() == 1
    assert states.mean(axis=0) == pytest.approx(
        model.state_probabilities() @ model.structure.states(), abs=0.01
    )
    assert np.average(answers == 0, axis=0, weights=states) == pytest.approx(model.slip, abs=0.015)


def test_parameters_are_matched_by_name_and_cannot_be_changed():
    model = ls.Blim(CHAIN, {"c": 0.3, "a": 0.1, "b": 0.2}, prior={frozenset("ab"): 0.75, (): 0.25})
    model.slip[0] = 0.5
    assert model.slip.tolist() == [0.1, 0.2, 0.3]
    assert model.state_probabilities().tolist() == [0.25, 0, 0.75, 0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"slip": [0.1, 0.6, 0.1], "guess": 0.4}, "'b' has slip 0.6"),
        ({"slip": -0.1}, "slip of 'a'"),
        ({"guess": float("nan")}, "guess of 'a'"),
        ({"slip": {"a": 0.1}}, "'b', 'c'"),
        ({"prior": [0.5, 0.5]}, "4 probabilities"),
        ({"prior": [0.5] * 4}, "sums to 2"),
        ({"prior": {("c",): 1}}, "not a state"),
    ],
)
def test_bad_parameters_name_their_cause(arguments, cause):
    with pytest.raises(ls.ModelError, match=cause):
        ls.Blim(CHAIN, **arguments)


def test_impossible_answers_name_the_person():
    frame = pl.DataFrame({"a": [1, 0], "b": [1, 1], "c": [0, 0]})
    for method in ("log_likelihood", "mastery", "score"):
        with pytest.raises(ls.DataError, match="person 1"):
            getattr(ls.Blim(CHAIN, 0, 0), method)(frame)
    assert ls.Blim(CHAIN, 0, 0).fit(frame).converged


@pytest.mark.parametrize(
    "prior", [None, ls.SimpleLearning(0.6), ls.SimpleLearning(0.7, 3, 0.8, [0.2, 0.5, 0.3])]
)
@pytest.mark.parametrize("alternatives", [1, 2])
def test_both_engines_give_the_same_answers(prior, alternatives):
    random, items = np.random.default_rng(alternatives), [f"q{at}" for at in range(16)]
    clauses = {
        item: [
            random.choice(items[:at], 5 if at == 15 else 1).tolist() for _ in range(alternatives)
        ]
        for at, item in enumerate(items)
        if at > 5
    }
    structure = ls.Structure.from_clauses(clauses, items)
    slip = random.uniform(0.05, 0.2, 16)
    tree = ls.Blim(structure, slip, prior=prior)
    listed = ls.Blim(ls.Structure.from_states(structure.states(), items), slip, prior=prior)
    assert (tree.cost.engine, listed.cost.engine) == ("tree", "listed")
    frame = tree.simulate(100, seed=1)
    assert tree.log_likelihood(frame) == pytest.approx(
        np.log(joint(listed, frame).sum(axis=1)).sum()
    )
    assert tree.mastery(frame) == pytest.approx(listed.mastery(frame), abs=1e-12)
    for column in ("probability", "entropy"):
        assert tree.score(frame)[column].to_numpy() == pytest.approx(
            listed.score(frame)[column].to_numpy()
        )


def test_simple_learning_is_its_formula():
    structure, learn = random_structure(3), np.linspace(0.3, 0.9, 7)
    theta, weights = np.array([-2, 0, 2]), [0.2, 0.3, 0.5]
    chances = 1 / (1 + (1 - learn) / learn * np.exp(-0.7 * theta[:, None]))
    expected = []
    for state in structure.states():
        ready = np.isin(
            structure.items,
            list(structure.outer_fringe(itertools.compress(structure.items, state))),
        )
        expected.append(
            weights @ (chances[:, state].prod(axis=1) * (1 - chances[:, ready]).prod(axis=1))
        )
    model = ls.Blim(structure, prior=ls.SimpleLearning(learn, 3, 0.7, weights))
    assert model.state_probabilities() == pytest.approx(expected)
    assert model.prior.learn == pytest.approx(learn)
    with pytest.raises(ls.ModelError, match="learning space"):
        ls.Blim(ls.Structure.from_states([{"a", "b"}]), prior=ls.SimpleLearning())


def test_two_thousand_items_do_not_underflow():
    structure = ls.Structure.from_prerequisites([(f"a{at}", f"b{at}") for at in range(1000)])
    frame = pl.DataFrame({item: [int(item[0] == "b")] * 9 for item in structure.items})
    model = ls.Blim(structure, 0.01, 0.01, "uniform")
    assert model.log_likelihood(frame) == pytest.approx(9000 * np.log((2 * 0.99 * 0.01 + 1e-4) / 3))
    assert model.mastery(frame)[:, 1] == pytest.approx(0.0099 / 0.0199)


def test_a_dense_graph_is_refused_with_its_costly_links():
    pairs = [
        (f"a{one}", f"b{other}")
        for one in range(60)
        for other in range(60)
        if (one * other + one + 2 * other) % 7 < 2
    ]
    model = ls.Blim(ls.Structure.from_prerequisites(pairs), prior=ls.SimpleLearning())
    assert model.cost.engine is None
    assert set(model.cost.costly_links) & set(pairs) == set(model.cost.costly_links) != set()
    with pytest.raises(ls.TooLargeError, match=model.cost.costly_links[0][0]):
        ls.Assessment(model)


def test_a_large_structure_is_fitted_with_levels_from_a_log():
    pairs = [(f"t{at // 2}", f"t{at}") for at in range(1, 60)]
    structure = ls.Structure.from_prerequisites(pairs)
    truth = ls.Blim(structure, 0.08, 0.15, ls.SimpleLearning(0.8, 5, 1.2))
    logs = [
        ls.design_study(
            truth, 1500, seed=seed, select="random", stop=ls.stop.Questions(15), exclude=["t59"]
        ).log
        for seed in (1, 2)
    ]
    train, held_out = map(ls.Responses.from_long, logs)
    fit = ls.Blim(structure).fit(train, starts=1, tol=0.01)
    assert fit.model.prior.levels == 7
    assert "SimpleLearning prior of 7 levels" in fit.summary()
    assert fit.predictive.log_likelihood(held_out) > 1.015 * truth.log_likelihood(held_out)
    assert fit.items.row(-1) == (
        "t59",
        0.1,
        0.1,
        pytest.approx(0.75),
        "slip unanswered, guess unanswered, learn unanswered",
    )
    assert fit.g2 is None and fit.df is None and "missing" in fit.g2_reason


def test_identifiability_at_curriculum_size_says_what_it_did_not_test():
    structure = ls.Structure.from_prerequisites([(f"t{at // 2}", f"t{at}") for at in range(1, 300)])
    found = ls.check_identifiability(ls.Blim(structure, prior=ls.SimpleLearning()))
    assert (found.identifiable, found.rank, found.n_parameters) == (False, None, 900)
    assert {("slip[t299]", "learn[t299]"), ("guess[t0]", "learn[t0]")} <= set(found.trade_offs)
    assert "not tested" in found.not_tested
    small = ls.check_identifiability(ls.Blim(CHAIN, prior=ls.SimpleLearning()))
    assert ("slip[c]", "learn[c]") in small.trade_offs
