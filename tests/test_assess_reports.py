"""The state that a test, a score and a study report."""

import numpy as np
import polars as pl
import pytest
from naive import full_joint

import learnspace as ls
from learnspace import nodes, rules, stop

#: Each of a, b and c is more likely than not, and no state holds just those three.
PAIRS = ls.Structure.from_states([set("ab"), set("bc"), set("ac")], list("abcd"))
PRIOR = [0.35, 0.31, 0.3, 0.03, 0.01]


def test_the_state_is_one_of_the_structure_when_the_likely_items_are_not():
    model = ls.Blim(PAIRS, prior=PRIOR)
    test = ls.Assessment(model)
    assert test.mastery() == pytest.approx([0.66, 0.67, 0.62, 0.01])
    assert (test.result().state, test.result().probability) == (set("ab"), pytest.approx(0.35))


@pytest.mark.parametrize("seed", range(4))
def test_scores_have_the_fewest_expected_errors_of_all_states(seed):
    random = np.random.default_rng(seed)
    structure = ls.Structure.from_states(random.random((25, 8)) < 0.5, list("abcdefgh"))
    states = structure.states()
    prior = random.dirichlet(np.ones(len(states)))
    answers = random.random((150, 8)) < 0.5
    right = np.where(states, 0.7, 0.25)
    posterior = prior * np.where(answers[:, None], right, 1 - right).prod(axis=2)
    posterior /= posterior.sum(axis=1, keepdims=True)
    best = (posterior @ (states[:, None] != states).sum(axis=2)).argmin(axis=1)
    assert (best != posterior.argmax(axis=1)).any()

    scores = ls.Blim(structure, 0.3, 0.25, prior).score(pl.DataFrame(answers, list("abcdefgh")))
    names = np.array(structure.items)
    assert scores["state"].to_list() == [names[states[at]].tolist() for at in best]
    assert scores["probability"].to_numpy() == pytest.approx(posterior[range(150), best])


def test_on_a_curriculum_the_state_agrees_with_the_mastery():
    structure = ls.Structure.from_prerequisites([(at // 2, at) for at in range(1, 120)])
    model = ls.Blim(structure, 0.08, 0.15, ls.SimpleLearning(0.85, levels=5, spread=1.5))
    differs = False
    for row in model.simulate(8, seed=5).iter_rows(named=True):
        test = ls.Assessment(model, seed=1, stop=stop.Questions(8))
        while question := test.next_question():
            test.record(question, row[question.item])
        assert test.result().state == set(np.array(model.items)[test.mastery() > 0.5])
        differs |= test.result().state != test.most_likely_state()
    assert differs
    study = ls.design_study(model, 20, stop=stop.Questions(8))
    agreement = ((study.mastery > 0.5) == study.truth).mean(axis=1)
    assert study.learners["accuracy"].to_numpy() == pytest.approx(agreement)


def test_a_network_s_state_is_summed_over_its_contexts():
    network = ls.Network(
        nodes.skill("a", levels=3),
        nodes.skill("b", rules.compensatory("a")),
        nodes.context("text"),
        nodes.task("t", rules.compensatory("a", "b", "text")),
    )
    test = ls.Assessment(network)
    test.record("t", True)
    joint = full_joint(network)[..., 1].sum(axis=2)
    modes = joint.sum(axis=1).argmax(), joint.sum(axis=0).argmax()
    assert test.result().probability == pytest.approx(joint[modes] / joint.sum())


@pytest.mark.parametrize("correct", [False, True])
def test_a_trait_is_measured_and_never_learned(correct):
    test = ls.Assessment(ls.Network.item_response(range(6)), stop=stop.Questions(6))
    while question := test.next_question():
        test.record(question, correct)
    result = test.result()
    assert not result.state | result.recently_learned | result.ready_to_learn
    assert not test.most_likely_state()
    points = np.linspace(-8, 8, 2001)
    weights = np.exp(-(points**2) / 2) / (1 + np.exp(-points if correct else points)) ** 6
    mean = np.average(points, weights=weights)
    assert result.ability == pytest.approx(mean, abs=0.01)
    assert result.se**2 == pytest.approx(np.average((points - mean) ** 2, weights=weights), 0.02)


def test_a_test_stops_when_the_standard_error_is_low_enough():
    test = ls.Assessment(ls.Network.item_response(range(60)), stop=stop.StandardError(0.5))
    while question := test.next_question():
        assert test.result().se > 0.5
        test.record(question, len(test.history) % 2 == 0)
    assert test.result().se <= 0.5 and test.result().reason == "standard_error"
    assert ls.Assessment(ls.Blim(PAIRS)).result().ability is None
    with pytest.raises(ls.ModelError, match="needs a trait"):
        ls.Assessment(ls.Blim(PAIRS), stop=stop.StandardError(0.5))


def test_a_gain_that_is_out_of_reach_is_refused_and_not_redefined():
    tasks = [nodes.task(f"t{at}", rules.compensatory(f"s{at}", "text")) for at in range(15)]
    network = ls.Network([nodes.skill(f"s{at}") for at in range(15)], nodes.context("text"), tasks)
    with pytest.raises(ls.TooLargeError, match="no Gain"):
        ls.Assessment(network, select="posterior_variance")
    test = ls.Assessment(network, select="posterior_variance", stop=stop.Questions(3))
    assert test.next_question()
    with pytest.raises(ls.TooLargeError):
        test.information_gain()


def test_a_study_s_log_goes_back_in():
    model = ls.Network.item_response({item: [1, 2, 3, 4] for item in "abcd"}, "graded")
    study = ls.design_study(model, 200, stop=stop.Questions(3))
    assert set(study.log["correct"]) == {1, 2, 3, 4}
    log = ls.Responses.from_long(study.log, categories=model.levels)
    assert model.mastery(log) == pytest.approx(study.mastery)


MODEL = ls.Blim(PAIRS)


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        (lambda: ls.Assessment(PAIRS), "model"),
        (lambda: ls.Assessment(MODEL, ["a"]), "instances"),
        (lambda: ls.Assessment(MODEL, {"a": 3}), "instances"),
        (lambda: ls.Assessment(MODEL, quotas=ls.Quota(["a"])), "quotas"),
        (lambda: ls.Assessment(MODEL, quotas=[ls.Quota(["a"], -1)]), "least"),
        (lambda: ls.Assessment(MODEL, costs=[1, 2]), "costs"),
        (lambda: ls.Assessment(MODEL, exposure={"a": "half"}), "exposure"),
        (lambda: ls.Assessment(MODEL, budget="3"), "budget"),
        (lambda: ls.Assessment(MODEL, covariates={"x": 1}), "covariate"),
        (lambda: ls.Assessment(MODEL, pilot="new"), "pilot"),
        (lambda: ls.Assessment(MODEL, pilot=["a"], exclude=["a"]), "pilot"),
        (lambda: ls.Assessment(MODEL, n_pilot=1), "n_pilot"),
        (lambda: ls.Assessment(MODEL, stop=stop.Probability("high")), "probability"),
        (lambda: ls.Assessment(MODEL, stop=stop.Sprt(3)), "hypothesis"),
        (lambda: ls.Assessment(MODEL).record(None, True), "question"),
        (lambda: ls.Assessment(MODEL).record(("a", 1.5), True), "question"),
        (lambda: ls.Assessment(MODEL).record(("a", 2**70), True), "instance"),
        (lambda: ls.Assessment.from_json(MODEL, {}), "text"),
        (lambda: ls.design_study(MODEL, selct="random"), "selct"),
        (lambda: ls.design_study(MODEL, progress="yes"), "progress"),
        (lambda: ls.compare_designs(MODEL, {}), "designs"),
    ],
)
def test_a_mistake_is_named(mistake, named):
    with pytest.raises(ls.LearnspaceError, match=named):
        mistake()


GOOD_LEVEL_FIRST = """net{}
node skill{states=("mastered" "not_mastered");}
node q{states=("correct" "incorrect");}
potential(skill){data=(.5 .5);}
potential(q|skill){data=((.9 .1)(.2 .8));}"""


@pytest.mark.parametrize(("answer", "knows"), [(True, True), (False, False), (ls.DONT_KNOW, False)])
def test_a_network_that_lists_the_good_level_first(answer, knows, tmp_path):
    (tmp_path / "model.net").write_text(GOOD_LEVEL_FIRST)
    test = ls.Assessment(ls.read_network(tmp_path / "model.net"), stop=stop.Sprt("skill", 0.3, 0.3))
    test.record("q", answer)
    result, held = test.result(), {"skill"} if knows else set()
    assert result.state == result.recently_learned == test.most_likely_state() == held
    assert result.ready_to_learn == {"skill"} - held
    assert result.reason == ("pass" if knows else "fail")


def test_an_unseen_group_has_effect_zero_and_its_test_can_be_stored():
    answers = MODEL.simulate(200, 1).with_columns(group=pl.Series(["x", "y"] * 100))
    fit = MODEL.fit(ls.Responses(answers, group="group"), starts=1)
    test = ls.Assessment(fit, group="z")
    test.record("a", True)
    log = pl.DataFrame({"person": 1, "item": ["a"], "correct": 1, "group": "z"})
    expected = fit.predictive.mastery(ls.Responses.from_long(log, group="group"))[0]
    assert ls.Assessment.from_json(fit, test.to_json()).mastery() == pytest.approx(expected)
    with pytest.raises(ls.LearnspaceError, match="X"):
        ls.Assessment(fit, group="X")
