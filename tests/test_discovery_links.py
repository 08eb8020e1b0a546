"""The checks of prerequisites and Q-matrices, and the search that uses them."""

import itertools
import json
import math

import numpy as np
import polars as pl
import pytest

import learnspace as ls
from learnspace import _core
from learnspace.discover import _neighbours

ITEMS = list("abcdefg")
LINKS = [("a", "b"), ("a", "c"), ("b", "d"), ("c", "e"), ("d", "f"), ("e", "g")]
PRIOR = ls.SimpleLearning(0.75, levels=2, spread=0.3)
QMATRIX = pl.DataFrame(
    {
        "item": [f"q{at}" for at in range(12)],
        "A": [1, 0, 0] * 2 + [1, 1, 0] * 2,
        "B": [0, 1, 0] * 2 + [1, 0, 1] * 2,
        "C": [0, 0, 1] * 2 + [0, 1, 1] * 2,
    }
)


def blim(links, prior=PRIOR, **options):
    return ls.Blim(ls.Structure.from_prerequisites(links, ITEMS), prior=prior, **options)


@pytest.fixture(scope="module")
def answers():
    return ls.Responses(blim(LINKS).simulate(3000, 1))


def fitted(model, answers):
    return model.fit(answers, starts=1, tol=0.01)


def naive_columns(model, frame, scores):
    """Each person's scores, as sums over a list of all states and levels."""
    states, prior = model.structure.states(), model.prior
    ready = np.array(
        [
            [item in model.structure.outer_fringe(np.array(ITEMS)[state]) for item in ITEMS]
            for state in states
        ]
    )
    shifts = prior.spread * np.linspace(-2, 2, prior.levels)[:, None, None]
    learn = 1 / (1 + (1 / prior.learn - 1) * np.exp(-shifts))
    joint = np.where(states, learn, np.where(ready, 1 - learn, 1)).prod(axis=2)
    given, right = frame.to_numpy()[:, None, :], np.where(states, 1 - model.slip, model.guess)
    likelihood = np.where(given == 1, right, np.where(given == 0, 1 - right, 1)).prod(axis=2)
    posterior = joint * likelihood[:, None, :]
    posterior /= posterior.sum(axis=(1, 2), keepdims=True)
    residual = np.nan_to_num(given - right)[:, None]

    def value(score):
        ((kind, at),) = score.items()
        if kind == "lacking":
            return ~states[:, at[0]] * value(at[1])
        if kind == "learn":
            return (states - learn * (states | ready))[..., at]
        if kind == "level":
            return (np.arange(prior.levels) == at)[:, None] - 1 / prior.levels
        if kind == "lowest":
            return ~states[:, at] - joint.mean(axis=0) @ ~states[:, at]
        return (states[:, at[-2]] == at[-1]) * residual[..., at[0]]

    return np.column_stack([(posterior * value(score)).sum(axis=(1, 2)) for score in scores])


@pytest.mark.parametrize(
    "direction",
    [
        {"success_at": [3, 0, 1, 0]},
        {"lacking": [2, {"learn": 3}]},
        {"lacking": [4, {"success": [3, 1]}]},
    ],
)
def test_a_score_test_matches_least_squares_over_all_states(direction):
    model, random = blim(LINKS), np.random.default_rng(0)
    given = np.where(random.random((400, 7)) < 0.2, np.nan, model.simulate(400, 2).to_numpy())
    frame = pl.DataFrame(given, ITEMS)
    nuisance = [{"success": [3, 0]}, {"success": [3, 1]}, {"learn": 3}, {"lowest": 1}, {"level": 1}]
    columns = naive_columns(model, frame, [*nuisance, direction])
    left = columns[:, -1] - columns[:, :-1] @ np.linalg.lstsq(columns[:, :-1], columns[:, -1])[0]
    change = json.dumps([{"directions": [(1, direction)], "nuisance": nuisance, "unseen": 0.1}])
    parts = [(0, ls.Responses(frame).parts[0].core)]
    ((z, _),) = _core.score_tests(model.core, parts, change, (None, None))
    assert z == pytest.approx(left.sum() / np.sqrt(left @ left + 0.1 * abs(left.sum())), abs=1e-6)


@pytest.mark.parametrize("prior", [PRIOR, None])
@pytest.mark.parametrize("refits", [None, 0])
def test_a_false_link_comes_first(answers, prior, refits):
    fit = fitted(blim([*LINKS, ("d", "e")], prior), answers)
    table = ls.check_prerequisites(fit, answers, refits=refits)
    assert table.row(0)[:2] == ("d", "e") and table["p_adjusted"][0] < 0.01
    assert set(table[:, :2].rows()) == set(fit.model.structure.prerequisites().rows())
    assert table["gain"].is_null().all() == (refits == 0)


@pytest.mark.parametrize("prior", [PRIOR, None])
@pytest.mark.parametrize("candidates", [None, 3])
def test_a_missing_link_comes_first(answers, prior, candidates):
    fit = fitted(blim([link for link in LINKS if link != ("c", "e")], prior), answers)
    table = ls.suggest_prerequisites(fit, answers, candidates=candidates)
    assert table.row(0)[:2] == ("c", "e") and table["p_adjusted"][0] < 0.01
    assert candidates is None or table.height == candidates


@pytest.mark.parametrize("check", [ls.check_prerequisites, ls.suggest_prerequisites])
def test_a_true_map_passes_on_adaptive_tests_with_repeats_at_any_thread_count(check):
    instances = dict.fromkeys(ITEMS, range(3))
    log = ls.design_study(blim(LINKS), 2000, instances=instances, stop=ls.stop.Questions(8)).log
    responses = ls.Responses.from_long(log)
    fit = fitted(blim(LINKS), responses)
    table = check(fit, responses, threads=1)
    assert table["p_adjusted"].min() > 0.05
    assert table.equals(check(fit, responses, threads=3))


def test_weights_count_as_people_and_groups_are_followed():
    frame = blim(LINKS).simulate(600, 3).with_columns(group=pl.int_range(600) % 2)
    counted = ls.Responses(frame.group_by(pl.all()).len(), weight="len", group="group")
    fit = fitted(blim(LINKS), counted)
    for check in (ls.check_prerequisites, ls.suggest_prerequisites):
        assert np.allclose(
            check(fit, counted)["z"].sort(), check(fit, frame)["z"].sort(), equal_nan=True
        )


def test_both_faults_are_found_in_a_structure_too_large_to_list():
    answers = ls.Responses(tree(TREE, learn=0.85).simulate(1500, 1))
    flawed = tree([*(link for link in TREE if link != ("t5", "t12")), ("t7", "t9")], learn=0.85)
    assert flawed.cost.engine == "tree"
    fit = fitted(flawed, answers)
    assert ls.check_prerequisites(fit, answers, refits=0).row(0)[:2] == ("t7", "t9")
    hints = ls.suggest_prerequisites(fit, answers)[:4, :2].rows()
    # The missing link also implies the one from t2, which comes before t5.
    assert hints[0] == ("t5", "t12") and ("t2", "t12") in hints


TREE = [(f"t{(at - 1) // 2}", f"t{at}") for at in range(1, 70)]


def tree(links, learn=0.75, **options):
    structure = ls.Structure.from_prerequisites(links, [f"t{at}" for at in range(70)])
    return ls.Blim(structure, prior=ls.SimpleLearning(learn, levels=2, spread=0.3), **options)


@pytest.fixture(scope="module")
def tree_answers():
    return tree(TREE).simulate(1000, 1)


@pytest.fixture
def no_cheap_fits(monkeypatch):
    """Makes a structure count as a curriculum."""
    monkeypatch.setattr("learnspace.discover._neighbours.REFIT_BUDGET", 0)


@pytest.mark.usefixtures("no_cheap_fits")
@pytest.mark.parametrize("groups", [1, 2])
def test_local_refits_find_a_link_hidden_in_error_rates_and_clear_its_neighbours(
    tree_answers, groups
):
    frame = tree_answers.with_columns(group=pl.int_range(pl.len()) % groups)
    answers = ls.Responses(frame, group="group") if groups > 1 else ls.Responses(tree_answers)
    fit = fitted(tree([*TREE, ("t40", "t6")]), answers)
    assert fit.model.slip[40] + fit.model.guess[6] > 0.5
    table = ls.check_prerequisites(fit, answers)
    assert table.row(0)[:2] == ("t40", "t6") and table["gain"][0] > 50
    assert (table["gain"] > 5).sum() == 1 and table["gain"].count() == 13
    assert ls.check_prerequisites(fit, answers, refits=2)["gain"].count() == 2


@pytest.mark.usefixtures("no_cheap_fits")
def test_local_refits_do_not_mistake_an_unfitted_model_for_a_false_link(tree_answers):
    table = ls.check_prerequisites(tree(TREE, slip=0.3, guess=0.3), tree_answers)
    assert table["gain"].count() == 12 and table["gain"].max() < 3


@pytest.mark.usefixtures("no_cheap_fits")
def test_local_refits_find_a_link_that_a_large_guess_hides_from_the_likelihood():
    apart = [link for link in TREE if link[1] != "t69"]
    answers = ls.Responses(tree(apart).simulate(1000, 1))
    fit = fitted(tree([*apart, ("t40", "t69")]), answers)
    assert fitted(tree(apart), answers).log_likelihood - fit.log_likelihood < 7
    table = ls.check_prerequisites(fit, answers)
    assert table.filter(pl.col("p_adjusted") < 0.05)[:, :2].rows() == [("t40", "t69")]


def test_dropping_a_link_first_keeps_a_given_one_that_it_implies():
    # t3 needs t1, which comes three links before t20.
    first, *others = _neighbours.looser(tree([*TREE, ("t20", "t3")]).structure, ("t20", "t3"))
    assert set(first.prerequisites().rows()) == set(TREE)
    assert others and all(("t1", "t3") not in own.prerequisites().rows() for own in others)


@pytest.mark.usefixtures("no_cheap_fits")
def test_local_refits_leave_true_links_to_items_that_are_easy_to_guess():
    guess = np.where(np.arange(70) % 7 == 6, 0.5, 0.1)
    answers = ls.Responses(tree(TREE, guess=guess).simulate(1000, 1))
    assert ls.check_prerequisites(fitted(tree(TREE), answers), answers)["gain"].max() < 5


@pytest.mark.usefixtures("no_cheap_fits")
def test_a_link_that_no_answer_concerns_gets_no_refit(tree_answers):
    links = [link for link in TREE if link[1] not in ("t68", "t69")] + [("t68", "t69")]
    log = tree_answers.drop("t68", "t69").head(200).with_row_index("person")
    log = log.unpivot(index="person", variable_name="item", value_name="correct")
    table = ls.check_prerequisites(tree(links), log, refits=len(links))
    assert table.filter(pl.col("gain").is_null())[:, :2].rows() == [("t68", "t69")]


def test_the_screen_finds_a_missing_link_among_few_answers_a_person():
    frame = tree(TREE, learn=0.9).simulate(6000, 1)
    asked = np.random.default_rng(0).random(frame.shape) < 0.2
    answers = ls.Responses(np.where(asked, frame.to_numpy(), np.nan), frame.columns)
    fewer = tree([link for link in TREE if link != ("t9", "t19")], learn=0.9)
    table = ls.suggest_prerequisites(fewer.fit(answers, starts=1, tol=0.5), answers, candidates=8)
    assert table["item"][0] == "t19" and table["p_value"][0] < 1e-3


def test_the_screen_matches_a_regression_over_people():
    model = blim(LINKS)
    frame, scores = model.simulate(300, 2), [{"lowest": 2}, {"learn": 3}]
    x, y = naive_columns(model, frame, scores).T
    left = x * y - y * (x * y @ y) / (y @ y)
    parts, pairs = [(0, ls.Responses(frame).parts[0].core)], np.array([[0], [1]], np.uintp)
    (z,) = _core.score_screen(
        model.core, parts, json.dumps(scores), tuple(pairs), 0.5, (None, None)
    )
    assert z == pytest.approx(left.sum() / np.sqrt(left @ left + 0.5 * abs(left.sum())), abs=1e-6)


def test_structures_without_links_or_without_gaps_give_empty_tables(answers):
    chain = list(itertools.pairwise(ITEMS))
    assert ls.check_prerequisites(blim([]), answers).shape == (0, 6)
    assert ls.suggest_prerequisites(blim(chain), answers).shape == (0, 5)


def test_unanswered_items_give_nulls(answers):
    log = pl.DataFrame({"person": [1, 2, 3], "item": "a", "correct": [0, 1, 1]})
    table = ls.check_prerequisites(blim(LINKS), ls.Responses.from_long(log), refits=0)
    assert table.filter(item="g")["p_value"].to_list() == [None]
    assert not table["z"].is_nan().any()


def test_listed_states_and_alternatives_are_checked(answers):
    listed = ls.Structure.from_states(blim([*LINKS, ("d", "e")]).structure.states(), ITEMS)
    assert ls.check_prerequisites(fitted(ls.Blim(listed), answers), answers)["gain"][0] > 10
    either = ls.Blim(ls.Structure.from_clauses({"c": [{"a"}, {"b"}], "d": [{"c"}]}, ITEMS))
    assert ls.check_prerequisites(either, answers)[:, :2].rows() == [("c", "d")]
    with pytest.raises(ls.ModelError, match="prerequisites alone"):
        ls.check_prerequisites(either, answers, refits=1)
    with pytest.raises(ls.ModelError, match="prerequisites alone"):
        ls.search_prerequisites(either.structure, answers)


def test_items_that_are_learned_together_are_checked_both_ways(answers):
    together = ls.Structure.from_prerequisites([*LINKS, ("d", "b")], learned_together=True)
    fit = fitted(ls.Blim(together), answers)
    assert {("b", "d"), ("d", "b")} <= set(ls.check_prerequisites(fit, answers)[:, :2].rows())
    with pytest.raises(ls.ModelError, match="learning space"):
        ls.suggest_prerequisites(fit, answers)


def test_a_free_prior_refutes_a_mere_association():
    links = [("a", "b"), ("c", "d"), ("e", "f"), ("f", "g")]
    states = blim(links).structure.states()
    weights = np.where(states[:, 0] == states[:, 2], 3, 1)
    answers = ls.Responses(blim(links, weights / weights.sum()).simulate(10_000, 1))
    table = ls.suggest_prerequisites(fitted(blim(links, None), answers), answers)
    assert table.filter(pl.col("z") > 3)["p_value"].unique().to_list() == [1]


def test_states_with_random_probabilities_raise_few_false_suggestions():
    structure, alarms, strong = blim(LINKS).structure, 0, 0
    for seed in range(12):
        prior = np.random.default_rng(seed).dirichlet(np.ones(structure.n_states))
        answers = ls.Responses(ls.Blim(structure, prior=prior).simulate(2000, seed))
        table = ls.suggest_prerequisites(fitted(ls.Blim(structure), answers), answers)
        alarms += (table["p_adjusted"] < 0.05).any()
        strong += (table["z"] > 4).any()
    assert alarms <= 1 and strong >= 3


def flipped(item, skill):
    return QMATRIX.with_columns((pl.col(skill) - (pl.col("item") == item)).abs())


@pytest.mark.parametrize("rule", ["dina", "dino"])
@pytest.mark.parametrize("fault", [("q0", "B", "remove"), ("q6", "A", "add")])
@pytest.mark.parametrize("candidates", [None, 3])
def test_a_wrong_q_entry_comes_first(rule, fault, candidates):
    answers = ls.Network.from_qmatrix(QMATRIX, rule).simulate(1500, 1)
    fit = fitted(ls.Network.from_qmatrix(flipped(*fault[:2]), rule), answers)
    table = ls.check_qmatrix(fit, answers, candidates=candidates)
    assert table.row(0)[:3] == fault and table["p_adjusted"][0] < 1e-4
    assert table.height == (36 if candidates is None else (table["change"] == "remove").sum() + 3)


def test_a_true_qmatrix_passes():
    answers = ls.Network.from_qmatrix(QMATRIX).simulate(3000, 2)
    table = ls.check_qmatrix(fitted(ls.Network.from_qmatrix(QMATRIX), answers), answers)
    assert table["p_adjusted"].min() > 0.01 and table["p_no_effect"].count() == 0


@pytest.mark.parametrize("rule", ["gdina", "acdm", "llm", "rrum", "noisy_or"])
def test_only_a_needless_skill_has_no_effect(rule):
    answers = ls.Responses(ls.Network.from_qmatrix(QMATRIX, rule).simulate(2000, 2))
    fit = fitted(ls.Network.from_qmatrix(flipped("q0", "B"), rule), answers)
    table = ls.check_qmatrix(fit, answers)
    assert table.filter(pl.col("p_no_effect") > 0.05)[:, :2].rows() == [("q0", "B")]
    assert table.row(0)[:2] == ("q0", "B") and table["p_no_effect"].count() == 14
    assert ls.check_qmatrix(fit, answers, refits=1)["p_no_effect"].count() == 1


def test_one_effect_is_tested_no_more_eagerly_than_by_half_a_chi_squared_tail():
    frame = ls.Network.from_qmatrix(QMATRIX, "acdm").simulate(500, 3)
    answers = ls.Responses(frame.with_columns(group=pl.int_range(500) % 2), group="group")
    fit, fewer = (
        ls.Network.from_qmatrix(qmatrix, "acdm").fit(answers, starts=1)
        for qmatrix in (QMATRIX, flipped("q6", "A"))
    )
    p_value = ls.check_qmatrix(fit, answers).filter(item="q6", skill="A")["p_no_effect"].item()
    expected = math.erfc(math.sqrt(fit.log_likelihood - fewer.log_likelihood)) / 2
    assert 0.9 * expected < p_value < 0.001


def test_each_check_names_the_model_that_it_needs(answers):
    with pytest.raises(ls.ModelError, match="check_qmatrix"):
        ls.check_prerequisites(ls.Network.from_qmatrix(QMATRIX), answers)
    with pytest.raises(ls.ModelError, match="check_prerequisites"):
        ls.check_qmatrix(blim(LINKS), answers)
    with pytest.raises(ls.ModelError, match="'ability' is not a binary skill"):
        ls.check_qmatrix(ls.Network.item_response(ITEMS), answers)
    with pytest.raises(ls.DataError, match="no people"):
        ls.check_prerequisites(blim(LINKS), blim(LINKS).simulate(0))


FLAWED = [("a", "b"), ("a", "c"), ("b", "d"), ("d", "f"), ("e", "g"), ("f", "g")]


def test_the_search_repairs_a_map_and_leaves_a_true_one(answers):
    found = ls.search_prerequisites(blim(FLAWED).structure, answers, levels=2)
    assert set(found.structure.prerequisites().rows()) == set(LINKS)
    assert found.steps["bic"][-1] == found.fit.bic and found.steps["gain"].min() > 10
    assert ls.search_prerequisites(found.structure, answers, levels=2).steps.is_empty()


def test_the_search_obeys_required_and_forbidden_links(answers):
    start = blim(FLAWED).structure
    found = ls.search_prerequisites(
        start, answers, required=[("f", "g")], forbidden=[("c", "e")], levels=1
    )
    order = found.structure.surmise_relation().rows()
    assert ("f", "g") in order and ("c", "e") not in order
    with pytest.raises(ls.ModelError, match="follow from other links"):
        ls.search_prerequisites(start, answers, forbidden=[("a", "d")])
    with pytest.raises(ls.ModelError, match="'z' is not one of the items"):
        ls.search_prerequisites(start, answers, required=[("a", "z")])
    with pytest.warns(ls.ConvergenceWarning, match="max_steps"):
        assert not ls.search_prerequisites(start, answers, max_steps=1, levels=1).converged


def test_the_search_finds_links_between_skills():
    truth = ls.Structure.from_prerequisites([("A", "B")], ["A", "B", "C"])
    answers = ls.Network.from_qmatrix(QMATRIX, skills=truth).simulate(2000, 1)
    start = ls.Structure.from_prerequisites([("B", "C")], truth.items)
    found = ls.search_prerequisites(start, answers, qmatrix=QMATRIX)
    assert found.structure.prerequisites().rows() == [("A", "B")]
