"""Structures from answers, from correlations and from experts."""

import itertools
import pickle

import numpy as np
import polars as pl
import pytest

import learnspace as ls

CHAIN = ls.Structure.from_prerequisites([("a", "b"), ("b", "c"), ("c", "d")])
VARIANTS = ["original", "corrected", "minimized"]


@pytest.mark.parametrize("variant", VARIANTS)
def test_item_tree_analysis_matches_daks_on_pisa(reference, variant):
    pisa = reference("pisa")
    found, expected = ls.item_tree_analysis(pisa.csv("responses.csv"), variant), pisa.expected
    assert found.counterexamples.tolist() == expected["counterexamples"]
    orders = [found.implications(at).rows() for at in range(found.candidates.height)]
    assert orders == [list(map(tuple, order)) for order in expected["candidates"]]
    expected = expected["iita"][variant.replace("minimized", "minimized_corrected")]
    assert np.allclose(found.candidates["diff"], expected["diff"], rtol=1e-10)
    assert np.allclose(found.candidates["error_rate"], expected["error_rates"], rtol=1e-10)
    assert found.selected + 1 == expected["selected_index"]
    states = sorted("".join(map(str, state)) for state in found.structure.states().astype(int))
    assert states == expected["states"]


def naive_orders(against):
    pairs, order = list(itertools.permutations(range(len(against)), 2)), set()
    for most in sorted({against[pair] for pair in pairs}):
        grown, size = order | {pair for pair in pairs if against[pair] <= most}, None
        while size != len(grown):
            size = len(grown)
            for i, j in sorted(grown - order):
                if any(
                    ((j, k) in grown and (i, k) not in grown)
                    or ((k, i) in grown and (k, j) not in grown)
                    for k in set(range(len(against))) - {i, j}
                ):
                    grown.remove((i, j))
        if grown != order:
            yield (order := grown)


@pytest.mark.parametrize("seed", range(5))
def test_item_tree_analysis_matches_a_naive_one_with_gaps_and_weights(seed):
    random = np.random.default_rng(seed)
    given = (random.normal(size=(300, 1)) + random.normal(size=(300, 8)) > np.arange(8) / 4) * 1.0
    given[random.random(given.shape) < 0.1] = np.nan
    weights = random.integers(1, 3, 300)
    frame = pl.DataFrame(given, list("01234567")).with_columns(weight=weights)
    found = ls.item_tree_analysis(ls.Responses(frame, weight="weight"), "original")
    given = given.repeat(weights, axis=0)
    wrong, right = (given == 0) * 1.0, (given == 1) * 1.0
    against, solved, seen = wrong.T @ right, (wrong + right).T @ right, wrong + right
    orders = list(naive_orders(against))
    assert len(orders) == found.candidates.height
    for at, order in enumerate(orders):
        assert {(int(i), int(j)) for i, j in found.implications(at).rows()} == order
        held = tuple(np.transpose(list(order)))
        rate = (against / solved)[held].mean()
        expected = (wrong.T @ seen) * solved / (seen.T @ seen) * (1 - rate)
        expected[held] = rate * solved[held]
        diff = ((against - expected)[~np.eye(8, dtype=bool)] ** 2).mean()
        assert found.candidates.row(at) == pytest.approx((len(order), diff, rate))


@pytest.mark.parametrize("variant", VARIANTS[1:])
def test_item_tree_analysis_recovers_a_chain(variant):
    found = ls.item_tree_analysis(ls.Blim(CHAIN, 0.05, 0.05).simulate(2000, 1), variant)
    assert found.structure.prerequisites().equals(CHAIN.prerequisites())


def test_item_tree_analysis_names_what_it_cannot_use():
    with pytest.raises(ls.DataError, match='also solved "b"'):
        ls.item_tree_analysis({"a": [0, 1], "b": [0, 0]})
    with pytest.raises(ls.DataError, match="two or more"):
        ls.item_tree_analysis({"a": [0, 1]})
    log = pl.DataFrame({"person": 1, "item": ["a", "a", "b"], "correct": 1})
    with pytest.raises(ls.DataError, match="repeats"):
        ls.item_tree_analysis(ls.Responses.from_long(log))
    with pytest.raises(ls.TooLargeError, match="300"):
        ls.item_tree_analysis({str(at): [1] for at in range(301)})
    with pytest.raises(ls.ModelError, match="variant"):
        ls.item_tree_analysis({"a": [1], "b": [1]}, "best")


def family(structure):
    return {frozenset(np.array(structure.items)[state]) for state in structure.states()}


def entails(states, failed, item):
    return not any(item in state and not state & set(failed) for state in states)


@pytest.mark.parametrize("seed", range(12))
def test_query_recovers_any_space_and_asks_only_open_questions(seed):
    random, items = np.random.default_rng(seed), list("abcde")
    truth = family(ls.Structure.from_base(np.vstack([random.random((5, 5)) < 0.4, [1] * 5]), items))
    subsets = [frozenset(s) for n in range(6) for s in itertools.combinations(items, n)]
    query = ls.Query(items, None)
    while question := query.next_question():
        for fails in (True, False):
            # Either answer must leave a space that agrees with all the answers.
            history = [*query.history, (question, fails)]
            rules = [asked for asked, yes in history if yes]
            states = [s for s in subsets if all(entails([s], *rule) for rule in rules)]
            assert all(entails(states, *asked) == yes for asked, yes in history)
        query.record(question, entails(truth, *question))
    assert family(query.structure()) == truth


def test_an_interview_resumes_and_takes_answers_back(tmp_path):
    query, truth = ls.Query(CHAIN.items), family(CHAIN)
    while question := query.next_question():
        query.record(question, entails(truth, *question))
        query.save(tmp_path / "query.json")
        following, query = query.next_question(), ls.Query.load(tmp_path / "query.json")
        assert query.next_question() == following
    assert family(pickle.loads(pickle.dumps(query)).structure()) == truth
    last = query.history[-1][0]
    query.undo()
    assert query.next_question() == last


def test_an_interview_refuses_contradictions_and_bad_input():
    query = ls.Query(CHAIN.items)
    query.record((["a"], "b"), True)
    query.record((["a"], "c"), False)
    with pytest.raises(ls.DataError, match='fails "b" can solve "c"'):
        query.record((["b"], "c"), True)
    with pytest.raises(ls.DataError, match="True or False"):
        query.record((["a"], "d"), "no")
    with pytest.raises(ls.ModelError, match="'z'"):
        query.record((["z"], "d"), True)
    assert len(query.history) == 2
    for text in ("", "[]", query.to_json().replace('"version": 1', '"version": 2')):
        with pytest.raises(ls.ModelError, match="not a saved interview"):
            ls.Query.from_json(text)
    with pytest.raises(ls.ModelError, match="at least one item"):
        ls.Query([])
    assert ls.Query(["a"]).next_question() is None


def test_a_skill_graph_drops_indirect_links_and_matches_rows_by_name():
    chain = 0.7 ** np.abs(np.subtract.outer(range(4), range(4)))
    graph = ls.skill_graph(chain, CHAIN.items)
    assert graph[:, :2].rows() == CHAIN.prerequisites().rows()
    named = pl.DataFrame(chain, CHAIN.items).select(pl.Series("skill", CHAIN.items), pl.all())
    assert ls.skill_graph(named[[2, 0, 3, 1]]).equals(graph)


def test_a_skill_graph_fills_in_a_cycle_and_refuses_bad_matrices():
    ring = np.eye(4) - 0.3 * (np.roll(np.eye(4), 1, 0) + np.roll(np.eye(4), -1, 0))
    graph = ls.skill_graph(np.linalg.inv(ring), CHAIN.items)
    assert sorted(graph["partial_correlation"]) == pytest.approx([0, 0.3, 0.3, 0.3, 0.3])
    assert graph["fill_in"].sum() == 1
    for matrix, cause in [
        (np.ones((4, 4)), "positive definite"),
        (np.triu(ring), "symmetric"),
        (ring * np.nan, "gaps"),
    ]:
        with pytest.raises(ls.DataError, match=cause):
            ls.skill_graph(matrix, CHAIN.items)


def test_simulation_tells_models_apart_unless_they_are_the_same():
    other = ls.Blim(ls.Structure.from_prerequisites([("d", "a"), ("c", "b")]))
    answers = other.simulate(500, 1)
    models = {"chain": ls.Blim(CHAIN), "other": other}
    choice = ls.choose_model(models, answers, 5, starts=1)
    assert choice.best == "other" and choice.table["support"].to_list() == [1, 0]
    assert choice.confusion.filter(truth="chain", chosen="chain")["share"].item() == 1
    twins = ls.choose_model({"one": other, "two": other}, answers, 3, starts=1)
    assert twins.table["support"].to_list() == [0.5, 0.5]
    with pytest.raises(ls.DataError, match="missing"):
        ls.choose_model(models, answers.with_columns(a=pl.col("a").shift()), starts=1)
