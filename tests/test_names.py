"""Things are matched by name, also when pandas holds the names in an index or as floats."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import learnspace as ls
from learnspace import nodes, rules

CHAIN = ls.Structure.from_prerequisites([("a", "b"), ("b", "c")])
MODEL = ls.Blim(CHAIN)
NUMBERED = pl.DataFrame({"item": [1, 2, 3], "x": [1, 0, 1], "y": [0, 1, 1]})
NETWORK = ls.Network.from_qmatrix(NUMBERED)


def test_a_labelled_series_is_read_by_its_labels():
    rates = pd.Series({"c": 0.3, "b": 0.2, "a": 0.1})
    model = ls.Blim(CHAIN, rates, pd.Series([0.3, 0.2, 0.1]), ls.SimpleLearning(rates))
    assert model.slip.tolist() == model.prior.learn.tolist() == model.guess[::-1].tolist()
    soft = NETWORK.posterior({"x": pd.Series({"1": 0.9, "0": 0.1})})
    np.testing.assert_allclose(soft["x"], [0.1, 0.9])


def test_whole_floats_are_the_names_of_their_integers():
    links = pd.DataFrame({"prerequisite": [None, 1, 2], "item": [1, 2, 3]}).dropna()
    structure = ls.Structure.from_prerequisites(links)
    assert structure.items == ls.Structure.from_prerequisites([(1.0, 2), (2.0, 3)]).items
    assert structure.items == ("1", "2", "3")
    log = {"person": [1, 2], "item": [1.0, 2.5], "correct": [1, 0], "grade": [4.0, 5.0]}
    responses = ls.Responses.from_long(log, group="grade")
    assert (responses.items, responses.groups) == (("1", "2.5"), ("4", "5"))


def test_a_pandas_index_names_items_and_people():
    qmatrix = pd.DataFrame({"x": [1, 0], "y": [1, 1]}, index=["p", "q"])
    network = ls.Network.from_qmatrix(qmatrix)
    assert (network.items, network.skills) == (("p", "q"), ("x", "y"))
    frame = pd.DataFrame({"pupil": [7, 9], "a": [1, 0], "b": [1, 0], "c": [0, 0]})
    assert MODEL.score(frame.set_index("pupil"))["pupil"].to_list() == [7, 9]
    assert MODEL.score(frame.set_axis(["ann", "bo"]))["person"].to_list() == ["ann", "bo"]
    assert ls.Responses(frame.set_index("pupil")).items == ("a", "b", "c")


def test_names_that_look_like_something_else_stay_apart():
    log = {"person": ["x", 1234567.0, 1234568.0], "item": ["a"] * 3, "correct": [1, 0, 1]}
    assert ls.Responses.from_long(log).people.to_list() == ["x", "1234567", "1234568"]
    text = pd.DataFrame({"x": list("101"), "y": list("110")}, index=list("pqr"))
    assert ls.Structure.from_skills(text).items == ("p", "q", "r")
    falling = ls.Structure.from_prerequisites([(2, 1), (1, 0)])
    assert ls.Blim(falling, pd.Series([0.1, 0.2, 0.3])).slip.tolist() == [0.3, 0.2, 0.1]


def test_numbers_name_items_everywhere():
    network = ls.Network.from_qmatrix(NUMBERED, dict.fromkeys([1, 2, 3], "gdina"), levels={1: 3})
    assert network.variables["1"] == ("0", "1", "2")
    given = NETWORK.posterior({1: True, 2: None})
    assert given["x"][1] == NETWORK.posterior({"1": True})["x"][1] > 0.5


def test_what_a_store_returns_as_bytes_opens():
    text = ls.Assessment(MODEL, seed=1).to_json()
    model = ls.from_json(MODEL.to_json().encode())
    assert ls.Assessment.from_json(model, text.encode()).to_json() == text


def repeated_parent():
    network = ls.Network(
        nodes.skill("k"), nodes.task("t", rules.dina("k")), nodes.task("u", rules.table("k", "t"))
    )
    log = {"person": [1, 1], "item": ["t", "t"], "correct": [1, 1]}
    return network.log_likelihood(ls.Responses.from_long(log))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ls.Structure.from_prerequisites([(np.nan, "a")]), "missing value"),
        (lambda: ls.Structure.from_clauses({"c": ["a", "b"]}), "for either"),
        (lambda: ls.Network.from_qmatrix(NUMBERED, levels={"typo": 3}), "'typo'"),
        (lambda: ls.Network.from_qmatrix(NUMBERED.select("x", "y")), "column of item names"),
        (lambda: ls.Structure.from_skills({"x": [1, 0], "y": [1, 1]}), "column of item names"),
        (lambda: ls.Responses({"a": {0: 1, 1: 1}}), "a value a row"),
        (lambda: ls.Responses(pd.Series([0, 1])), "named columns"),
        (lambda: NETWORK.posterior(["x"]), "mapping"),
        (lambda: NETWORK.classification_accuracy(NETWORK.simulate(0)), "nobody"),
        (lambda: MODEL.score({"a": 1, "b": 0, "c": 1}), "a value a row"),
        (lambda: MODEL.fit("answers.csv"), "read_responses"),
        (lambda: MODEL.fit({"item": ["a"], "correct": [1]}), "no column for 'person'"),
        (lambda: MODEL.fit(MODEL.simulate(9), smoothing=None), "smoothing must be a number"),
        (lambda: ls.Blim(CHAIN, groups=[4, 5]).score(MODEL.simulate(9)), 'column "group"'),
        (lambda: ls.Responses({"cafe\u0301": [1]}, ["café"]), r"cafe\\u0301"),
        (repeated_parent, '"t" more than once'),
    ],
)
def test_a_misnamed_input_says_what_is_wrong(call, cause):
    with pytest.raises(ls.LearnspaceError, match=cause):
        call()


def test_a_failed_save_names_the_path_that_was_given(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"model\.json"):
        MODEL.save(tmp_path / "absent" / "model.json")
