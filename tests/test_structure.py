import itertools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import learnspace as ls

DIAMOND = [("a", "b"), ("a", "c"), ("b", "d"), ("c", "d")]


def family(structure):
    return {"".join(sorted(itertools.compress(structure.items, row))) for row in structure.states()}


def test_every_way_to_write_a_structure_gives_the_same_states():
    states = {"", "a", "ab", "ac", "abc", "abcd"}
    matrix = [[int(item in state) for item in "abcd"] for state in sorted(states)]
    links = pl.DataFrame(DIAMOND, schema=["prerequisite", "item"], orient="row")
    for structure in [
        ls.Structure.from_prerequisites(DIAMOND),
        ls.Structure.from_prerequisites(links.select("item", "prerequisite").lazy()),
        ls.Structure.from_prerequisites(pd.DataFrame(DIAMOND, columns=["prerequisite", "item"])),
        ls.Structure.from_states([set(state) for state in states]),
        ls.Structure.from_states(matrix, items=list("abcd")),
        ls.Structure.from_states(np.array(matrix, dtype=bool), items=list("abcd")),
        ls.Structure.from_states(pl.DataFrame(matrix, schema=list("abcd"), orient="row")),
        ls.Structure.from_base([{"a"}, {"a", "b"}, {"a", "c"}, set("abcd")]),
        ls.Structure.from_clauses({"b": [{"a"}], "c": [{"a"}], "d": [{"b", "c"}]}),
    ]:
        assert family(structure) == family(pickle.loads(pickle.dumps(structure))) == states
        assert structure.n_states == 6
        assert structure.is_learning_space
        assert structure.outer_fringe({"a"}) == {"b", "c"} == structure.inner_fringe(set("abc"))
        assert set(structure.prerequisites().rows()) == set(DIAMOND)
        assert set(structure.surmise_relation().rows()) == {*DIAMOND, ("a", "d")}
        assert set(structure.learning_paths()) == {tuple("abcd"), tuple("acbd")}
        assert len(structure.base()) == 4


def test_clauses_offer_alternatives():
    structure = ls.Structure.from_clauses({"c": [{"a"}, {"b"}]})
    assert family(structure) == {"", "a", "b", "ab", "ac", "bc", "abc"}
    assert set(structure.atoms("c")) == {frozenset("ac"), frozenset("bc")}
    assert family(structure.project(["a", "c"])) == {"", "a", "c", "ac"}
    assert structure.distance(ls.Structure.from_prerequisites([], ["a", "b", "c"])) == ls.Distance(
        1, 1, 0, 1 / 8
    )


def test_skill_maps():
    qmatrix = pl.DataFrame({"item": ["a", "b", "c"], "s": [1, 0, 1], "t": [0, 1, 1]})
    assert family(ls.Structure.from_skills(qmatrix)) == {"", "a", "b", "abc"}
    assert family(ls.Structure.from_skills(qmatrix, "any")) == {"", "ac", "bc", "abc"}
    ordered = ls.Structure.from_prerequisites([("t", "s")])
    assert family(ls.Structure.from_skills(qmatrix, skills=ordered)) == {"", "b", "abc"}
    several = pl.DataFrame({"item": ["a", "b", "b"], "s": [1, 1, 0], "t": [0, 0, 1]})
    assert family(ls.Structure.from_skills(several)) == {"", "b", "ab"}


def test_a_cycle_is_spelled_out_unless_its_items_are_learned_together():
    pairs = [("a", "b"), ("b", "a"), ("b", "c")]
    with pytest.raises(ls.ModelError, match='"a" -> "b" -> "a"'):
        ls.Structure.from_prerequisites(pairs)
    together = ls.Structure.from_prerequisites(pairs, learned_together=True)
    assert family(together) == {"", "ab", "abc"}
    assert not together.is_well_graded


def test_huge_structures_are_counted_sampled_and_never_listed():
    structure = ls.Structure.from_prerequisites([(f"a{at}", f"b{at}") for at in range(200)])
    assert structure.n_states == 3**200
    assert structure.is_learning_space
    assert next(structure.learning_paths())[:2] == ("a0", "b0")
    sample = structure.sample(3000, seed=1)
    assert (sample[:, ::2] >= sample[:, 1::2]).all()
    assert sample[:, 1::2].mean() == pytest.approx(1 / 3, abs=0.005)
    with pytest.raises(ls.TooLargeError, match="list of the states"):
        structure.states()


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: ls.Structure.from_prerequisites([]), "at least one item"),
        (lambda: ls.Structure.from_prerequisites(DIAMOND, ["a", "b", "c"]), "'d' is not one"),
        (lambda: ls.Structure.from_prerequisites([("a", "b", "c")]), "pair 0"),
        (lambda: ls.Structure.from_prerequisites([], ["a", "a"]), "twice"),
        (lambda: ls.Structure.from_states(np.eye(2)), "items="),
        (lambda: ls.Structure.from_states(["ab"]), "collection of names"),
        (lambda: ls.Structure.from_states(pl.DataFrame({"a": [0, 2]})), "row 1"),
        (lambda: ls.Structure.from_base([{"a"}], ["a", "b"]), '"b" is in no state'),
        (
            lambda: ls.Structure.from_skills(pl.DataFrame({"item": ["a"], "s": [0]})),
            "'a' has no skill",
        ),
        (lambda: ls.Structure.from_prerequisites(DIAMOND).outer_fringe({"d"}), "not a state"),
    ],
)
def test_bad_input_names_its_cause(build, cause):
    with pytest.raises(ls.LearnspaceError, match=cause):
        build()


def test_rows_of_digits_are_cells_and_not_names():
    rows = [list("000"), list("100"), list("110")]
    structure = ls.Structure.from_states(rows, list("abc"))
    assert structure.states().sum(axis=1).tolist() == [0, 1, 2, 3]
    assert ls.Structure.from_states([[0], [0, 1], [0, 1, 2]]).items == ("0", "1", "2")


@pytest.mark.parametrize("together", [False, True])
def test_direct_links_are_those_that_no_path_implies(together):
    random = np.random.default_rng(1)
    pairs = np.sort(random.integers(70, size=(150, 2))).tolist() + [[9, 3], [3, 9]] * together
    pairs = [pair for pair in pairs if pair[0] != pair[1]]
    structure = ls.Structure.from_prerequisites(pairs, range(70), learned_together=together)
    needs = np.eye(70, dtype=int)
    needs[*np.transpose(pairs)] = 1
    for _ in range(7):
        needs = np.sign(needs @ needs)
    strictly = needs * (1 - needs.T)
    others = needs - np.eye(70, dtype=int)

    def listed(frame):
        return sorted([int(first), int(second)] for first, second in frame.rows())

    assert listed(structure.surmise_relation()) == np.argwhere(others).tolist()
    direct = others * (strictly @ strictly == 0)
    assert listed(structure.prerequisites()) == np.argwhere(direct).tolist()


SMALL = ls.Structure.from_prerequisites([("a", "b")])


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        (lambda: ls.Structure([("a", "b")]), "from_prerequisites"),
        (lambda: ls.Structure.from_prerequisites(None), "pairs"),
        (lambda: ls.Structure.from_states(3), "states"),
        (lambda: ls.Structure.from_states([1, 0]), "a state"),
        (lambda: ls.Structure.from_states([[["a"]]]), "a state"),
        (lambda: ls.Structure.from_states([[0, 0, 0, 2], [1, 0, 0, 1]], list("abcd")), "2"),
        (lambda: ls.Structure.from_states([[0, 0, 2], [0, 2, 2]]), "repeats"),
        (lambda: ls.Structure.from_clauses([("a", "b")]), "clauses"),
        (lambda: ls.Structure.from_clauses({"a": None}), "clauses of 'a'"),
        (lambda: ls.Structure.from_skills({"item": ["q"], "s": [1]}, skills=["s"]), "skills"),
        (lambda: SMALL.distance([{"a"}]), "other"),
        (lambda: SMALL.sample(10**12), "n="),
    ],
)
def test_a_mistake_is_named(mistake, named):
    with pytest.raises(ls.LearnspaceError, match=named):
        mistake()


def test_sets_give_the_same_states_however_their_names_are_held():
    random = np.random.default_rng(3)
    for n_items in (1, 63, 64, 65):
        matrix, items = random.random((40, n_items)) < 0.5, range(10, 10 + n_items)
        expected = ls.Structure.from_states(matrix, items).states()
        for held in (int, str, float, np.int64, np.str_, lambda at: at if at % 2 else str(at)):
            for kind in (set, frozenset, tuple):
                sets = [kind(map(held, itertools.compress(items, row))) for row in matrix]
                assert np.array_equal(ls.Structure.from_states(sets, items).states(), expected)
    with pytest.raises(ls.ModelError, match="'x' is not one of the items"):
        ls.Structure.from_states([{"a"}, {"a", "x"}], ["a", "b"])
