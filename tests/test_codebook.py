"""An answer means the same on every path, and `Responses` are a snapshot."""

import pickle

import numpy as np
import polars as pl
import pytest

import learnspace as ls
from learnspace import nodes, rules
from learnspace.data import frames

CHAIN = ls.Structure.from_prerequisites([("a", "b")])


def imported(skill, answer):
    """A network with mere names for levels, of which the good one is listed first."""
    return ls.Network(
        nodes.skill("x", rules.table(probabilities=[0.5, 0.5]), skill, ordered=False),
        nodes.task(
            "q", rules.table("x", probabilities=[[0.9, 0.1], [0.2, 0.8]]), answer, ordered=False
        ),
    )


def long(cell, item="q"):
    return {"person": [1], "item": [item], "correct": [cell]}


@pytest.mark.parametrize(
    ("skill", "answer"),
    [
        (["mastered", "not_mastered"], ["correct", "incorrect"]),
        (["High", "Low"], ["yes", "no"]),
        (["1", "0"], ["1", "0"]),
    ],
)
def test_a_right_answer_is_right_when_the_good_level_comes_first(skill, answer):
    network, right = imported(skill, answer), 0.9 / 1.1
    given = [form for cell in (True, 1, answer[0]) for form in ({"q": [cell]}, long(cell))]
    given += [ls.Responses({"q": [1]}), ls.Responses.from_long(long(True))]
    given += [ls.Responses({"q": answer[:1]}, categories={"q": answer[::-1]})]
    given += [ls.Responses({"q": [cell]}, categories=network.levels) for cell in (1, True)]
    for answers in given:
        assert network.mastery(answers).item() == pytest.approx(right)
        assert network.predict(answers).item() == pytest.approx(right * 0.9 + (1 - right) * 0.2)
        assert network.score(answers)["state"].to_list() == [["x"]]
    for cell in (True, 1, answer[0]):
        assert network.posterior({"q": cell})["x"][0] == pytest.approx(right)
    assert network.simulate(2000, 1)["q"].mean() == pytest.approx(0.55, abs=0.04)


def test_true_is_refused_where_the_names_do_not_say_which_level_is_right():
    network = imported(["u", "v"], ["k", "m"])
    for answers in ({"q": [True]}, ls.Responses({"q": [True]})):
        with pytest.raises(ls.DataError, match="row 0"):
            network.mastery(answers)


@pytest.mark.parametrize("levels", [3, ["none", "part", "full"], [1, 2, 3]])
def test_true_is_full_credit(levels):
    network = ls.Network(nodes.skill("x"), nodes.task("q", rules.compensatory("x"), levels))
    for truth, level in ((True, -1), (False, 0)):
        right = network.posterior({"q": network.levels["q"][level]})["x"][1]
        wide = {"q": [truth]}
        for answers in (wide, long(truth), ls.Responses(wide), ls.Responses.from_long(long(truth))):
            assert network.mastery(answers).item() == pytest.approx(right)


def test_dont_know_is_no_level_of_a_graded_task():
    network = ls.Network(nodes.skill("x"), nodes.task("q", rules.compensatory("x"), 3))
    for answers in (
        ls.Responses({"q": [9]}, dont_know=9),
        ls.Responses.from_long(long(9), dont_know=9),
    ):
        with pytest.raises(ls.DataError, match="don't know"):
            network.mastery(answers)


def test_dont_know_is_one_answer_however_it_is_written():
    model = ls.Blim(CHAIN, dont_know=0.3)
    right = model.mastery({"a": [1], "b": [2]})
    assert model.mastery({"a": [True], "b": [2]}) == pytest.approx(right)
    assert model.mastery(ls.Responses({"a": ["1"], "b": ["?"]}, dont_know="?")) == pytest.approx(
        right
    )


@pytest.mark.parametrize(
    "options",
    [
        {"categories": {"typo": 3}},
        {"categories": {"A": 3}},
        {"categories": {"a": 0}},
        {"categories": {"a": ["x", "x"]}},
        {"categories": 3},
        {"dont_know": [8, 9]},
    ],
)
def test_arguments_that_explain_cells_are_used_or_refused(options):
    for read, frame in ((ls.Responses, {"a": [0]}), (ls.Responses.from_long, long(0, "a"))):
        with pytest.raises(ls.LearnspaceError):
            read(frame, **options)


def test_a_half_is_not_rounded_after_a_numpy_integer():
    with pytest.raises(ls.DataError, match="row 1"):
        ls.Responses({"a": [np.int64(0), 0.5]})


def test_arrays_that_change_later_change_nothing():
    log = {"person": np.arange(2), "item": ["a", "b"], "correct": np.ones(2, np.int8)}
    log["n"] = np.ones(2)
    responses, model = ls.Responses.from_long(log, weight="n"), ls.Blim(CHAIN)
    right = model.log_likelihood(log)
    log["correct"][:], log["n"][:] = 0, 5
    assert model.log_likelihood(responses) == right


def test_a_file_that_is_replaced_changes_nothing(tmp_path):
    model, path = ls.Blim(CHAIN), tmp_path / "answers.csv"
    path.write_text("A,B\n1,1\n1,0\n")
    responses = pickle.loads(pickle.dumps(ls.read_responses(path)))
    path.write_text("A,B\n0,0\n0,0\n")
    assert model.mastery(responses) == pytest.approx(model.mastery({"a": [1, 1], "b": [1, 0]}))


def test_a_check_of_predictions_can_be_pickled():
    model = ls.Blim(CHAIN)
    check = ls.predictive_fit(model.fit(model.simulate(99, 1), starts=1))
    assert pickle.loads(pickle.dumps(check)).items.equals(check.items)


def test_a_large_table_that_is_replaced_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "BATCH_CELLS", 16 * 10)
    model, path = ls.Blim(CHAIN), tmp_path / "answers.csv"
    answers = model.simulate(50, 1)
    answers.write_csv(path)
    responses = ls.Responses(pl.scan_csv(path))
    assert model.mastery(responses) == pytest.approx(model.mastery(answers))
    answers.reverse().write_csv(path)
    assert model.log_likelihood(responses) == pytest.approx(model.log_likelihood(answers))
    with pytest.raises(ls.DataError, match="has changed"):
        model.mastery(responses)


def test_a_large_table_is_recoded_batch_by_batch(monkeypatch):
    monkeypatch.setattr(frames, "BATCH_CELLS", 16 * 10)
    network = imported(["high", "low"], ["right", "wrong"])
    answers = network.simulate(50, 1)
    responses = ls.Responses(answers.lazy())
    assert network.mastery(responses) == pytest.approx(network.mastery(answers))
    assert network.log_likelihood(responses) == pytest.approx(network.log_likelihood(answers))


def test_unseen_items_tell_nothing_and_are_listed():
    model = ls.Blim(CHAIN)
    log = pl.DataFrame({"person": 1, "item": ["new", "a", "new"], "correct": [1, 1, 0]})
    assert model.mastery(log) == pytest.approx(model.mastery(log[1]))
    assert model.unseen(log).rows() == [("item", "new", 2)]
    assert model.unseen(log[1]).columns == ["kind", "name", "rows"]
    with pytest.raises(ls.DataError, match="'new', which the model lacks"):
        model.fit(log)
    with pytest.raises(ls.DataError, match="no item but 'new'"):
        model.mastery(log[0])
    for twin in ("B", " b"):
        with pytest.raises(ls.DataError, match=f"'{twin}' differs from the model's 'b'"):
            model.mastery(log.with_columns(pl.col("item").replace("new", twin)))


def test_an_unseen_item_may_have_the_levels_of_the_others():
    model = ls.Network.item_response({"a": 3, "b": 3}, "graded")
    log = pl.DataFrame({"person": 1, "item": ["a", "new"], "correct": 2})
    assert model.mastery(log) == pytest.approx(model.mastery(log[0]))


def test_an_unseen_group_is_like_the_others():
    model = ls.Blim(CHAIN, prior=[0.6, 0.3, 0.1], groups=[True, False])
    answers = pl.DataFrame({"a": [1, 1, 1], "b": 0, "group": ["true", "new", "new"]})
    assert model.mastery(answers) == pytest.approx(model.for_group(True).mastery(answers))
    assert model.unseen(answers).rows() == [("group", "new", 2)]
    with pytest.raises(ls.DataError, match="group 'TRUE' differs"):
        model.score(answers.with_columns(group=pl.lit("TRUE")))


def test_a_test_reads_an_answer_as_a_frame_does():
    network = imported(["mastered", "not_mastered"], ["correct", "incorrect"])
    for cell in (True, 1, "correct"):
        test = ls.Assessment(network)
        test.record("q", cell)
        assert test.mastery().item() == pytest.approx(0.9 / 1.1)


@pytest.mark.parametrize(
    "work",
    [
        lambda: ls.Responses({"a": [1]}, weight=["n"]),
        lambda: ls.Responses({"a": [ls.SKIPPED]}),
        lambda: ls.Responses({"a": [1], "g": [[1]]}, group="g"),
        lambda: ls.Responses(None),
        lambda: ls.Responses.from_long(long(1), item=None),
        lambda: ls.Responses.from_long(long(1), date_format=5),
        lambda: ls.from_json(None),
        lambda: ls.load(3),
        lambda: ls.Blim(CHAIN).save(None),
    ],
)
def test_a_mistaken_argument_gets_one_of_our_errors(work):
    with pytest.raises(ls.LearnspaceError):
        work()


def test_a_fingerprint_is_of_the_answers_alone():
    model = ls.Blim(CHAIN)
    wide = model.simulate(60, 1).with_row_index("person").with_columns(g=pl.col("person") % 3)
    log = wide.unpivot(["a", "b"], index="person", variable_name="item", value_name="correct")

    def of(answers):
        return model.fingerprint_of(model.read(answers, None))

    counted = ls.Responses(wide.group_by("b", "a").len(), weight="len")
    for same in (log.reverse(), counted, ls.Responses(wide, ["b", "a"], group="g")):
        assert of(same).matches(of(wide))
    swapped = wide.rename({"a": "b", "b": "a"})
    for other in (wide[1:], swapped, wide.with_columns(pl.col("a").reverse()), log[1:]):
        assert not of(other).matches(of(wide))


def test_the_order_of_answers_counts_in_the_fingerprint_of_a_model_of_learning():
    model = ls.KnowledgeTracing(skills=["a"])
    log = model.simulate(20, 1)

    def of(answers):
        return model.fingerprint_of(model.read(answers, None))

    assert of(log).matches(of(log.reverse().with_columns(pl.col("order") * 2)))
    assert not of(log).matches(of(log.with_columns(-pl.col("order"))))
