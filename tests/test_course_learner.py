"""One learner through a year of a course, and through its deploys."""

import json
import pickle
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from test_course import BANK, COURSE, LINKS

import learnspace as ls

DAY = datetime(2026, 9, 1)
LOG = COURSE.simulate(1, seed=2, length=40).with_columns(practice=pl.col("order") > 4)
ANSWERS = LOG.select("item", "correct", "time", "practice", "order").rows()


@pytest.fixture(scope="module")
def course():
    return COURSE.fit(COURSE.simulate(200, seed=1)).predictive


def after(course, answers):
    learner = course.learner(grade=LOG["grade"][0])
    for answer in answers:
        learner.record(*answer)
    return learner


def test_a_learner_agrees_with_the_log(course):
    learner, chances = after(course, ANSWERS[:5]), []
    for answer in ANSWERS[5:]:
        chances.append(learner.chance(answer[0], at=answer[2]))
        learner.record(*answer)
    assert chances == pytest.approx(course.predict(LOG)["chance"][5:].to_list())
    for at in (None, ANSWERS[20][2], DAY):
        assert learner.mastery(at) == pytest.approx(course.mastery(LOG, at)[0])


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.permutations(ANSWERS + ANSWERS[:9]))
def test_late_and_repeated_answers_change_nothing(course, arrivals):
    learner = after(course, [])
    for answer in arrivals:
        learner = ls.Learner.from_json(course, learner.to_json())
        learner.record(*answer)
    assert learner.to_json() == after(course, ANSWERS).to_json()
    assert learner.mastery().tolist() == after(course, ANSWERS).mastery().tolist()


def test_answers_without_a_time_come_just_before_the_first_with_one(course):
    untimed = after(course, [("a0", 1), ("a1", 1, DAY)])
    assert untimed.to_json() == after(course, [("a0", 1, DAY), ("a1", 1, DAY)]).to_json()


def test_a_learner_outlives_a_refit_and_a_revision(course):
    text = after(COURSE, ANSWERS).to_json()
    assert (
        ls.Learner.from_json(course, text).mastery().tolist()
        == after(course, ANSWERS).mastery().tolist()
    )
    structure = ls.Structure.from_prerequisites([*LINKS[:2], ("c", "e")])
    revised = course.revise(structure=structure, items=[*BANK[4:12], ("e0", "e")])
    learner = ls.Learner.from_json(
        revised, after(course, [(f"a{n}", 1) for n in range(4)] + [("d0", 0)]).to_json()
    )
    assert learner.mastery()[0] > after(revised, []).mastery()[0] + 0.05
    assert "d0" not in learner.explain("a")["item"]
    assert "d0" in ls.Learner.from_json(course, learner.to_json()).explain("d")["item"]
    assert pickle.loads(pickle.dumps(learner)).to_json() == learner.to_json()


def test_a_test_starts_from_the_learner_and_goes_on_under_a_revision(course):
    learner = after(course, ANSWERS[:9])
    test = ls.Assessment(learner, stop=ls.stop.Questions(8), pilot=["trial"], seed=1)
    assert test.mastery() == pytest.approx(learner.mastery())
    for _ in range(4):
        test.record(test.next_question(), True)
    revised = course.revise(items=[*BANK, ("new", "b")])
    with pytest.raises(ls.ModelError):
        ls.Assessment.from_json(revised, test.to_json())
    test = ls.Assessment.from_json(revised, test.to_json(), migrate=True)
    while question := test.next_question():
        test.record(question, question.item < "c")
    learner = ls.Learner.from_json(revised, learner.to_json())
    for _ in range(2):
        learner.absorb(test, key="placement")
    assert (len(test.history), len(test.scored)) == (9, 8)
    assert learner.mastery() == pytest.approx(test.mastery())
    assert test.result().state == {
        skill for skill, own in zip(revised.skills, test.mastery(), strict=True) if own > 0.5
    }


def test_advice_follows_readiness_and_the_goal():
    beginner = after(
        COURSE, [(f"{skill}{n}", 0, None, False) for skill in "abcd" for n in range(2)]
    )
    assert beginner.to_learn(goal="c")["skill"].to_list() == ["a", "b", "c"]
    assert beginner.to_learn().row(0)[::2] == ("a", pytest.approx(1))
    assert beginner.next_item() in ("a2", "a3")
    advanced = after(COURSE, [(f"a{n % 4}", 1) for n in range(8)] + [("d0", 0)])
    assert "a" not in advanced.to_learn()["skill"] and advanced.next_item(goal="d")[0] in "cd"


def test_a_topic_that_proves_far_off_is_given_up_and_no_question_repeats():
    learner, asked = ls.Course(items=[(f"{s}{n}", s) for s in "pq" for n in range(9)]).learner(), []
    for _ in range(12):
        asked.append(learner.next_item())
        learner.record(asked[-1], False)
    assert len(set(asked)) == 12 and min(sum(item[0] == s for item in asked) for s in "pq") >= 4


def test_what_was_learned_fades_and_falls_due():
    learner = COURSE.learner(grade=1)
    for n, correct in enumerate([0, 0, 0, 1, 1, 1]):
        learner.record(f"a{n % 4}", correct, at=DAY + timedelta(minutes=n))
    skill, now, due = learner.to_review().row(0)
    assert (
        skill == "a" and due > DAY and learner.mastery(due)[0] == pytest.approx(0.9 * now, abs=0.04)
    )
    assert learner.to_review(at=DAY + timedelta(days=90)).row(0)[1:] == (
        pytest.approx(learner.mastery(DAY + timedelta(days=90))[0]),
        due,
    )


def test_explanations_add_up_to_the_belief(course):
    learner = after(course, [answer[:2] for answer in ANSWERS[:12]])
    moves = learner.explain("b", n=99)["change"].to_numpy()
    assert moves.sum() == pytest.approx(
        learner.mastery()[1] - after(course, []).mastery()[1], abs=1e-5
    )
    assert (np.diff(np.abs(moves)) <= 0).all()


@pytest.mark.parametrize(
    "mistake",
    [
        lambda learner: learner.record("a0", 2),
        lambda learner: learner.record("A0", 1),
        lambda learner: learner.record("a0", 1, at="soon"),
        lambda learner: learner.record("a0", 1, at=1e300),
        lambda learner: learner.to_learn(goal="z"),
        lambda learner: learner.explain("z"),
        lambda learner: learner.absorb(None),
        lambda learner: ls.Learner.from_json(COURSE, learner.to_json()[:-9]),
        lambda learner: ls.Learner.from_json(
            COURSE, json.dumps(json.loads(learner.to_json()) | {"asked": [7]})
        ),
        lambda learner: COURSE.learner(covariates={"x": 1}),
    ],
)
def test_a_mistake_is_refused_and_changes_nothing(mistake):
    learner = after(COURSE, ANSWERS[:1])
    with pytest.raises(ls.LearnspaceError):
        mistake(learner)
    assert learner.to_json() == after(COURSE, ANSWERS[:1]).to_json()
