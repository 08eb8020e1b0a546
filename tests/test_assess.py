import json
import pickle
from collections import Counter

import numpy as np
import polars as pl
import pytest
from naive import entropy, full_joint, random_blim

import learnspace as ls
from learnspace import nodes, rules, select, stop

NETWORK = ls.Network(
    nodes.skill("a", levels=3),
    nodes.skill("b", rules.table("a")),
    nodes.skill("c", rules.compensatory("b")),
    nodes.context("text"),
    nodes.task("first", rules.compensatory("a", "text")),
    nodes.task("second", rules.noisy_and("b", "text")),
    nodes.task("third", rules.compensatory("a", "c"), 3),
    nodes.task("fourth", rules.dina("b", "c")),
)
SKILLS_OF = {"second": [1], "third": [0, 2], "fourth": [1, 2]}
MODEL = random_blim(1)
POOL = {item: [f"{item}-{at}" for at in range(3)] for item in MODEL.items}


def run(test, answer=lambda question: question.item < "q3"):
    while question := test.next_question():
        test.record(question, answer(question))
    return [question for question, _ in test.history]


def with_answer(item, skills):
    """P(skills, answer to item | first is right), with the answer's axis last."""
    joint = full_joint(NETWORK)[:, :, :, :, 1]
    table = np.einsum(joint, range(7), [*skills, 4 + list(SKILLS_OF).index(item)])
    return table / table.sum()


def information(item, skills):
    table = with_answer(item, skills)
    return entropy(table.sum(axis=-1)) - sum(
        column.sum() * entropy(column) for column in np.moveaxis(table, -1, 0)
    )


def fall(item, loss):
    tables = [with_answer(item, [skill]) for skill in range(3)]
    return sum(
        loss(table.sum(axis=1)) - sum(p.sum() * loss(p / p.sum()) for p in table.T)
        for table in tables
    )


def variance(p):
    levels = np.linspace(0, 1, len(p))
    return p @ levels**2 - (p @ levels) ** 2


def evidence(item):
    table = with_answer(item, [0, 1])
    holds, fails = table[2, 1], table.sum(axis=(0, 1)) - table[2, 1]
    return holds / holds.sum() @ np.log2(holds / holds.sum() / (fails / fails.sum()))


def utilities(item, utility):
    tables = [with_answer(item, [skill]) for skill in SKILLS_OF[item]]
    return [
        utility(t[-1, -1], t[-1, :-1].sum(), t[:-1, -1].sum(), t[:-1, :-1].sum()) for t in tables
    ]


@pytest.mark.parametrize(
    ("rule", "definition"),
    [
        (select.InformationGain(), lambda item: information(item, [0, 1, 2])),
        (select.InformationGain(["a", "c"]), lambda item: information(item, [0, 2])),
        (
            select.InformationGain(["a", "b", "c", "text"]),
            lambda item: information(item, [0, 1, 2, 3]),
        ),
        (select.WeightOfEvidence(["a", "b"]), evidence),
        (select.PosteriorVariance(), lambda item: fall(item, variance)),
        (select.ClassificationError(), lambda item: fall(item, lambda p: 1 - p.max())),
        (
            select.SuccessGap(),
            lambda item: sum(utilities(item, lambda a, b, c, d: a / (a + b) - c / (c + d))),
        ),
        (
            select.PredictiveGap("max"),
            lambda item: max(utilities(item, lambda a, b, c, d: a / (a + c) - b / (b + d))),
        ),
        (select.Agreement(), lambda item: sum(utilities(item, lambda a, b, c, d: a + d))),
        (
            select.MostUncertain(),
            lambda item: max(
                entropy(with_answer(item, [at]).sum(axis=1)) for at in SKILLS_OF[item]
            ),
        ),
        (select.RoundRobin(), lambda item: 1),
        (select.LeastSimilar(), lambda item: 1 if item == "fourth" else 3 / 4),
    ],
)
def test_each_rule_matches_its_definition(rule, definition):
    test = ls.Assessment(NETWORK, select=rule, stop=stop.Questions(9))
    test.record("first", True)
    expected = np.array([definition(item) for item in SKILLS_OF])
    assert test.scores()[1:] == pytest.approx(expected, abs=1e-12)
    assert (
        test.next_question().item == list(SKILLS_OF)[np.argmax(expected > expected.max() - 1e-12)]
    )


def test_round_robin_takes_the_skills_in_turn():
    qmatrix = pl.DataFrame({"item": list("pqrs"), "a": [1, 1, 0, 0], "b": [0, 0, 1, 1]})
    test = ls.Assessment(
        ls.Network.from_qmatrix(qmatrix), select="round_robin", stop=stop.Questions(9)
    )
    assert [question.item for question in run(test)] == list("prqs")


def test_no_instance_is_offered_twice_and_the_pool_runs_out():
    test = ls.Assessment(MODEL, POOL | {"q0": []}, stop=stop.Questions(99), seed=1)
    assert sorted(question.instance for question in run(test)) == [
        key for item in MODEL.items[1:] for key in POOL[item]
    ]
    assert test.result().reason == "pool_empty"
    assert len(run(ls.Assessment(MODEL, stop=stop.Questions(99)))) == len(MODEL.items)


def test_the_result_reports_the_state_and_its_fringes():
    chain = ls.Structure.from_prerequisites([("q1", "q2"), ("q2", "q3"), ("q3", "q4")])
    test = ls.Assessment(ls.Blim(chain), {item: range(5) for item in chain.items})
    assert test.result().reason is None
    run(test)
    result = test.result()
    assert (result.state, result.recently_learned, result.ready_to_learn) == (
        {"q1", "q2"},
        {"q2"},
        {"q3"},
    )
    assert result.reason == "probability" and result.probability >= 0.9
    assert result.items["status"].to_list() == ["known", "known", "unknown", "unknown"]


@pytest.mark.parametrize(
    ("rule", "reason", "holds"),
    [
        (stop.Probability(0.8), "probability", lambda test: test.result().probability >= 0.8),
        (stop.Entropy(1.5), "entropy", lambda test: test.entropy() <= 1.5),
        (stop.Decided(0.95), "decided", lambda test: np.abs(test.mastery() - 0.5).min() >= 0.45),
        (stop.Gain(0.2), "gain", lambda test: test.information_gain().max() < 0.2),
        (
            stop.Entropy(3) & stop.Questions(9) | stop.Questions(50),
            "entropy",
            lambda test: len(test.history) >= 9,
        ),
    ],
)
def test_a_test_stops_as_soon_as_its_rule_holds(rule, reason, holds):
    test = ls.Assessment(MODEL, {item: range(20) for item in MODEL.items}, stop=rule, seed=1)
    while question := test.next_question():
        assert not holds(test)
        test.record(question, question.item < "q3")
    assert holds(test) and test.result().reason == reason


def test_the_sequential_test_keeps_its_error_rates():
    design = {
        "select": select.WeightOfEvidence("q3"),
        "stop": stop.Sprt("q3", 0.02, 0.05),
        "instances": {item: range(30) for item in MODEL.items},
    }
    study = ls.design_study(MODEL, 4000, **design)
    passed, master = (study.learners["reason"] == "pass").to_numpy(), study.truth[:, 3] == 1
    assert set(study.learners["reason"]) == {"pass", "fail"}
    assert passed[~master].mean() < 0.025 and (~passed[master]).mean() < 0.055


def test_constraints_hold():
    quotas = [ls.Quota(["q5", "q6"], least=4), ls.Quota(["q1", "q2"], most=1)]
    asked = Counter(
        question.item
        for question in run(
            ls.Assessment(MODEL, POOL, stop=stop.Questions(9), quotas=quotas, exclude=["q3"])
        )
    )
    assert asked["q5"] + asked["q6"] >= 4 and asked["q1"] + asked["q2"] <= 1 and asked["q3"] == 0
    first = ls.Assessment(MODEL).next_question().item
    dear = ls.Assessment(MODEL, POOL, stop=stop.Questions(99), costs={first: 50}, budget=6)
    assert first not in {question.item for question in run(dear)} and len(dear.history) == 6

    def exposure(**design):
        return dict(ls.design_study(MODEL, 3000, stop=stop.Questions(1), **design).exposure.rows())[
            first
        ]

    assert [exposure(), exposure(among_best=4), exposure(exposure={first: 0.4})] == pytest.approx(
        [1, 0.25, 0.4], abs=0.03
    )


def test_skipping_not_knowing_and_undoing():
    test = ls.Assessment(MODEL, POOL, seed=1)
    before, question = test.mastery(), test.next_question()
    at = MODEL.items.index(question.item)
    test.record(question, ls.SKIPPED)
    assert test.mastery() == pytest.approx(before) and test.next_question() != question
    test.undo()
    assert test.next_question() == question
    test.record(question, ls.DONT_KNOW)
    assert test.mastery()[at] == pytest.approx(
        before[at] * 0.01 / (before[at] * 0.01 + (1 - before[at]) * 0.3)
    )
    assert test.history == [(question, ls.DONT_KNOW)]


def test_a_repeat_counts_once_and_a_bad_answer_changes_nothing():
    test = ls.Assessment(
        ls.Blim(ls.Structure.from_prerequisites([("a", "b")]), 0, 0), {"a": ["x"], "b": ["y", "z"]}
    )
    test.record(ls.Question("b", "y"), True)
    stored = test.to_json()
    test.record(ls.Question("b", "y"), 1)
    for question, answer, cause in [
        (ls.Question("b", "y"), False, "already recorded"),
        (ls.Question("b", "w"), True, "no instance"),
        ("c", True, '"c" is not one'),
        ("a", 2, "not a level"),
        ("a", None, "not a level"),
        ("a", False, "probability zero"),
    ]:
        with pytest.raises(ls.DataError, match=cause):
            test.record(question, answer)
    assert test.to_json() == stored and test.mastery().tolist() == [1, 1]


@pytest.mark.parametrize(
    "design", [{}, {"select": "random", "among_best": 2, "exposure": {"q1": 0.5}}]
)
def test_a_stored_test_goes_on_as_it_would_have(design, tmp_path):
    fit = MODEL.fit(MODEL.simulate(500, seed=1))
    fit.save(tmp_path / "model.json")
    test = ls.Assessment(fit, POOL, stop=stop.Questions(12), **design)
    text, loaded = test.to_json(instances=False), ls.load(tmp_path / "model.json")
    for question in run(test):
        resumed = ls.Assessment.from_json(loaded, text, instances=POOL)
        assert resumed.next_question() == question == resumed.next_question()
        resumed = pickle.loads(pickle.dumps(resumed))
        resumed.record(question.item, question.item < "q3")
        text = resumed.to_json(instances=False)
    assert resumed.mastery().tolist() == test.mastery().tolist()
    assert len(text) < 600


def test_a_stored_test_is_tied_to_its_model_and_its_instances():
    test = ls.Assessment(MODEL, POOL)
    for model, text, cause in [
        (random_blim(2), test.to_json(), "another model"),
        (MODEL, test.to_json(instances=False), "instances that it began with"),
        (MODEL, test.to_json()[:-5], "cut short"),
        (MODEL, json.dumps(json.loads(test.to_json()) | {"version": 3}), "upgrade"),
        (MODEL, json.dumps(json.loads(test.to_json()) | {"pending": [99, 0]}), "no item 99"),
    ]:
        with pytest.raises(ls.LearnspaceError, match=cause):
            ls.Assessment.from_json(model, text)


def test_a_rule_of_one_s_own():
    def easiest(test):
        return test.mastery()

    test = ls.Assessment(MODEL, select=easiest)
    text = test.to_json()
    assert test.next_question().item == MODEL.items[test.mastery().argmax()]
    assert (
        ls.Assessment.from_json(MODEL, text, select=easiest).next_question() == test.next_question()
    )
    with pytest.raises(ls.ModelError, match="select="):
        ls.Assessment.from_json(MODEL, text).next_question()
    with pytest.raises(ls.ModelError, match="each of the 7 items"):
        ls.Assessment(MODEL, select=lambda test: [1]).next_question()


@pytest.mark.parametrize(("n", "lengths"), [(5, (3, 14)), (500, (25, 30))])
def test_the_default_test_has_a_sensible_length(n, lengths):
    structure = ls.Structure.from_prerequisites([(f"t{at // 2}", f"t{at}") for at in range(1, n)])
    study = ls.design_study(
        ls.Blim(structure, prior="uniform"),
        100,
        instances={item: range(9) for item in structure.items},
    )
    assert lengths[0] <= study.learners["length"].mean() <= lengths[1]


def test_a_study_is_calibrated_repeatable_and_favours_information():
    designs = {"gain": {}, "random": {"select": "random"}}
    table = ls.compare_designs(MODEL, designs, 4000, stop=stop.Questions(4))
    assert table.equals(ls.compare_designs(MODEL, designs, 4000, stop=stop.Questions(4), threads=1))
    gain, chance = table.rows(named=True)
    assert gain["accuracy"] - chance["accuracy"] > 3 * chance["accuracy_se"]
    assert (
        abs(gain["overconfidence"]) < 3 * gain["overconfidence_se"]
        and gain["calibration_error"] < 0.02
    )
    study = ls.design_study(MODEL, 50)
    assert MODEL.mastery(ls.Responses.from_long(study.log)) == pytest.approx(study.mastery)
