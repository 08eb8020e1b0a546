"""Pilot items, and tests that go on under another model."""

import json
from itertools import pairwise

import polars as pl
import pytest

import learnspace as ls
from learnspace import nodes, rules, stop


def chain(items, error=0.1):
    pairs = list(pairwise(items))
    return ls.Blim(ls.Structure.from_prerequisites(pairs, sorted(items)), error, error)


MODEL = chain("bcdefghi")
POOL = {item: [f"{item}{at}" for at in range(3)] for item in "abcdefghi"}
OWN_POOL = {item: POOL[item] for item in MODEL.items}


def finish(test, *, stored=False):
    while question := test.next_question():
        test = ls.Assessment.from_json(test.model, test.to_json()) if stored else test
        test.record(question, question.item < "f")
    return test


def answered(model, answers, **design):
    test = ls.Assessment(model, seed=1, **design)
    for question, answer in answers.items():
        test.record(question, answer)
    return test


def moved(model, test, **options):
    test = ls.Assessment.from_json(model, test.to_json(), migrate=True, **options)
    again = ls.Assessment.from_json(model, test.to_json())
    assert (again.history, again.scored) == (test.history, test.scored)
    return again


@pytest.mark.parametrize("design", [{}, {"select": "random", "instances": OWN_POOL, "budget": 5}])
def test_pilot_items_are_logged_and_change_nothing(design):
    design, places = design | {"stop": stop.Questions(6)}, set()
    for seed in range(8):
        plain = finish(ls.Assessment(MODEL, seed=seed, exclude=["e"], **design))
        test = finish(ls.Assessment(MODEL, seed=seed, pilot=["e", "new"], **design), stored=True)
        assert test.scored == plain.history
        assert test.mastery().tolist() == plain.mastery().tolist()
        assert test.result().n_questions == len(plain.history)
        items = [question.item for question, _ in test.history]
        assert sorted(item for item in items if item in test.pilot) == ["e", "new"]
        places.add(items.index("new"))
    assert len(places) > 2 and 0 not in places


def test_a_large_pilot_pool_is_shared_out():
    def asked(seed, **design):
        pilot = [f"new{at}" for at in range(40)]
        test = finish(
            ls.Assessment(MODEL, seed=seed, pilot=pilot, stop=stop.Questions(6), **design)
        )
        return frozenset(question.item for question, _ in test.history) & test.pilot

    assert len(asked(1)) == 3 and len(asked(1, n_pilot=7)) == 7 and asked(1) != asked(2)


def test_a_migrated_test_keeps_the_evidence_that_still_applies():
    design = {"exclude": ["i"], "costs": {"c": 2}, "quotas": [ls.Quota(["c", "i"], 1)]}
    test = answered(MODEL, {"c": True, "e": ls.DONT_KNOW, "g": False}, **design)
    revised = chain("abdefgh", 0.2)
    with pytest.raises(ls.ModelError, match="migrate=True"):
        ls.Assessment.from_json(revised, test.to_json())
    later, fresh = moved(revised, test), answered(revised, {"e": ls.DONT_KNOW, "g": False})
    assert later.history == test.history and later.scored == fresh.history
    assert later.mastery().tolist() == fresh.mastery().tolist()
    assert moved(MODEL, later).to_json() == test.to_json()
    assert finish(later).result().reason is not None


def test_a_test_goes_on_when_a_refit_gains_or_loses_its_groups():
    answers = MODEL.simulate(100, 1).with_columns(group=pl.Series(["x", "y"] * 50))
    fit = MODEL.fit(ls.Responses(answers, group="group"), starts=1)
    plain, grouped = answered(MODEL, {"c": True}), answered(fit, {"c": True}, group="x")
    assert moved(MODEL, grouped).mastery().tolist() == plain.mastery().tolist()
    unseen = answered(fit, {"c": True}, group="z")
    assert moved(fit, plain).mastery().tolist() == unseen.mastery().tolist()


def test_an_answer_that_a_new_link_rules_out_is_not_scored():
    test = answered(chain("ab", 0), {"a": True, "b": False})
    later = moved(chain("ba", 0), test)
    assert later.history == test.history and later.scored == test.history[:1]


def test_a_pending_question_stays_and_a_lost_one_still_takes_its_answer():
    test = ls.Assessment(MODEL, OWN_POOL, seed=1)
    question = test.next_question()
    assert moved(chain("abcdefghi", 0.2), test, instances=POOL).next_question() == question

    later = moved(chain([item for item in MODEL.items if item != question.item]), test)
    assert later.next_question().item != question.item
    for _ in range(2):
        later.record(question, True)
    assert later.history == [(question, 1)] and not later.scored


def test_an_answer_to_an_instance_that_was_removed_is_still_evidence():
    test = answered(MODEL, {("e", "e0"): True}, instances=OWN_POOL, stop=stop.Questions(9))
    later = moved(MODEL, test, instances={"e": ["e1"]})
    assert later.mastery().tolist() == test.mastery().tolist()
    assert later.next_question() == ("e", "e1")


def test_levels_of_answer_are_matched_by_name():
    def graded(*levels):
        return ls.Network(nodes.skill("s"), nodes.task("t", rules.compensatory("s"), levels))

    test, wider = answered(graded("none", "full"), {"t": "full"}), graded("none", "part", "full")
    assert moved(wider, test).scored == [(("t", None), 2)]
    without = moved(graded("none", "part"), test)
    assert not without.scored and moved(wider, without).scored == [(("t", None), 2)]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: {"pending": text["history"][0][0]}, "has an answer"),
        (lambda text: {"history": text["history"] * 2}, "twice"),
        (lambda text: {"history": [[["z", None], 1]]}, 'no item "z"'),
        (lambda text: {"history": [[["c", None], 5]]}, "from 0 to 1"),
    ],
)
def test_a_damaged_test_is_refused(damage, cause):
    text = json.loads(answered(MODEL, {"c": True}).to_json())
    with pytest.raises(ls.DataError, match=cause):
        ls.Assessment.from_json(MODEL, json.dumps(text | damage(text)))
