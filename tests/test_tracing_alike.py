"""What works for a static model works alike for each model over time."""

import pickle

import numpy as np
import polars as pl
import pytest

import learnspace as ls
from learnspace import nodes, rules

CHAIN = ls.Structure.from_prerequisites([("a", "b"), ("b", "c")])


def dynamic(**options):
    tasks = [
        nodes.task(name, rules.dina("s", values={"slip": 0.1, "guess": 0.2})) for name in "abc"
    ]
    return ls.DynamicNetwork(ls.Network(nodes.skill("s"), tasks), **options)


MODELS = {
    "skills": lambda **options: ls.KnowledgeTracing(skills=["a", "b", "c"], **options),
    "network": dynamic,
    "structure": lambda **options: ls.StructureTracing(CHAIN, **options),
}
every_model = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)


def two_arms(model, n=160):
    """A log in which those who begin well are the group "high"."""
    log = model.simulate(n, seed=1, length=3)
    is_high = pl.col("correct").head(3).sum().over("person") >= 2
    return log.with_columns(group=pl.when(is_high).then(pl.lit("high")).otherwise(pl.lit("low")))


def grouped_fit(model, log):
    return model.fit(ls.Responses.from_long(log, group="group"), starts=1)


@every_model
def test_groups_differ_in_their_first_state_alone(make):
    log = two_arms(make())
    plain, fit = make().fit(log, starts=1), grouped_fit(make(), log)
    table = fit.model.parameters().with_columns(fit.model.labels["is_prior"])
    assert fit.model.groups == ("high", "low")
    assert table["group"].is_not_null().equals(table["is_prior"], check_names=False)
    assert fit.log_likelihood > plain.log_likelihood + 10
    assert make(groups=["high", "low"]).fit(log, starts=1).log_likelihood == fit.log_likelihood
    assert ls.from_json(fit.model.to_json()).log_likelihood(log) == pytest.approx(
        fit.log_likelihood
    )
    assert set(fit.model.simulate(20, seed=1)["group"]) == {"high", "low"}
    with pytest.raises(ls.DataError, match="group"):
        fit.predict(log.drop("group"))


@every_model
def test_an_unseen_group_lies_between_the_others_in_logs_and_learners(make):
    fit = grouped_fit(make(), two_arms(make()))
    names = ["low", "new", "high"]
    first = pl.DataFrame({"person": names, "group": names, "item": "a", "correct": 1})
    chances = fit.predict(first)["chance"].to_list()
    learners = [pickle.loads(pickle.dumps(fit.predictive.learner(name))) for name in names]
    assert chances[0] < chances[1] < chances[2]
    assert [learner.chance("a") for learner in learners] == pytest.approx(chances)
    assert fit.predictive.unseen(first).rows() == [("group", "new", 1)]
    with pytest.raises(ls.DataError, match="case or spacing"):
        fit.predictive.learner("High")


@every_model
def test_a_refit_keeps_a_group_that_is_absent(make):
    log = two_arms(make())
    before = grouped_fit(make(), log).predictive
    after = before.fit(log.filter(group="low"), starts=1).predictive
    kept = [own.parameters().filter(group="high")["value"] for own in (before, after)]
    np.testing.assert_allclose(*kept)


@every_model
def test_there_is_one_cross_validation(make):
    log = make().simulate(45, seed=2, length=3)
    ours, theirs = (
        make().cross_validate(log, 3, starts=1),
        ls.cross_validate(make().fit(log, starts=1), 3),
    )
    assert ours.folds.equals(theirs.folds) and ours.auc == theirs.auc
    rows = ours.predictions
    happened = np.where(rows["correct"], rows["chance"], 1 - rows["chance"])
    assert ours.log_loss == pytest.approx(-np.log(happened).mean())
    held = rows["fold"] == 1
    alone = make().fit(log.filter(~held), starts=1).predictive.log_likelihood(log.filter(held))
    assert ours.folds["log_likelihood"][1] == pytest.approx(alone, abs=0.05)


def test_an_answer_with_two_skills_is_scored_once():
    one = (
        ls.KnowledgeTracing(skills=["x"])
        .simulate(60, 0)
        .with_columns(item=pl.format("p{}", "order"))
    )
    both = pl.concat([one, one.with_columns(skill=pl.lit("y"))])
    single, double = (ls.cross_validate(ls.KnowledgeTracing().fit(log), 2) for log in (one, both))
    assert double.folds["n_answers"].sum() == one.height
    assert double.log_loss == pytest.approx(single.log_loss, abs=0.005)


@every_model
def test_covariates_are_refused(make):
    log = make().simulate(10, seed=1).with_columns(age=pl.col("person"))
    with pytest.raises(ls.ModelError, match="'age'"):
        make().fit(ls.Responses.from_long(log, covariates=["age"]))


@every_model
def test_any_learner_opens_under_its_model(make):
    learner = make().learner()
    learner.record("a", True)
    opened = ls.Learner.from_json(make(), learner.to_json().encode())
    assert type(opened) is type(learner) and opened.chance("b") == learner.chance("b")
    for model, text in [(CHAIN, learner.to_json()), (make(), "[]"), (make(), None)]:
        with pytest.raises(ls.ModelError):
            ls.Learner.from_json(model, text)


@pytest.mark.parametrize("factored", [False, True])
def test_a_learner_reads_dont_know_as_a_test_does(factored):
    model = dynamic()
    test, learner, told = (
        ls.Assessment(model.network),
        *(model.learner(factored=factored) for _ in "ab"),
    )
    for item, answer in [("a", ls.DONT_KNOW), ("b", True), ("c", ls.SKIPPED)]:
        test.record(item, answer)
        told.record(item, answer)
    learner.absorb(test)
    np.testing.assert_allclose(learner.mastery(), test.mastery())
    np.testing.assert_allclose(
        ls.Learner.from_json(model, told.to_json()).mastery(), test.mastery()
    )


def test_unroll_keeps_values_that_are_named_after_parents():
    rule = rules.compensatory("a", "b", values={"slope(a)": 2.0}, fixed=["slope(a)"])
    network = ls.Network(nodes.skill("a"), nodes.skill("b"), nodes.task("t", rule))
    moves = {"a": ls.learning("a"), "b": rules.compensatory("b", "a'", values={"slope(a')": 0.7})}
    model = ls.DynamicNetwork(network, moves, groups=["x", "y"])
    model = model.with_values(np.where(model.labels["parameter"] == "slope(b)", 1.3, model.values))
    static = model.unroll(3)
    assert len(static.values) == len(model.values)
    for time in (1, 2):
        np.testing.assert_allclose(static.table(f"t@{time}", "y"), model.network.table("t", "y"))
        np.testing.assert_allclose(static.table(f"b@{time}", "y"), model.transition("b")[1])


def test_a_rollup_with_three_levels_lists_its_parameters():
    network = ls.Network(nodes.skill("s", levels=3), nodes.task("q", rules.table("s")))
    prior = ls.DynamicNetwork(network, {"s": rules.table("s")}).learner().rollup()
    assert prior.parameters().filter(parameter="profile").height == 3


@pytest.fixture(scope="module")
def detailed():
    truth = ls.KnowledgeTracing(initial={"a": 0.2, "b": 0.6}, learn=0.3, slip=0.05, guess=0.45)
    log = truth.simulate(300, seed=1, length=6).with_columns(
        item=pl.format("{}{}", "skill", (pl.col("order") + pl.col("person")) % 6),
        kind=pl.format("k{}", pl.col("person") % 3),
    )
    return log, ls.KnowledgeTracing(by_problem=True, resource="kind").fit(log, starts=1)


def test_unseen_names_have_effect_zero_in_logs_and_learners(detailed):
    model = detailed[1].predictive
    rows = [("a", "new", "k0"), ("a", "a1", "film"), ("z", "z0", "k1"), ("y", "y0", "film")] * 2
    log = pl.DataFrame(rows, ["skill", "item", "kind"], orient="row").with_columns(
        person=1, correct=1
    )
    learner, chances = model.learner(), []
    for skill, item, kind in rows:
        chances.append(learner.chance(skill, item=item))
        learner.record(skill, True, item=item, resource=kind)
        learner = ls.Learner.from_json(model, learner.to_json())
    np.testing.assert_allclose(chances, model.predict(log)["chance"])
    np.testing.assert_allclose(learner.mastery(), model.mastery(log)[0])
    assert chances[0] == pytest.approx(0.2 * 0.95 + 0.8 * 0.45, abs=0.05)
    assert chances[2] == chances[3] and chances[0] < chances[2] < model.learner().chance(
        "b", item="?"
    )
    assert set(model.unseen(log)["name"]) == {"new", "film", "z", "z0", "y", "y0"}
    assert model.log_likelihood(log) == pytest.approx(np.log(chances).sum())


@pytest.mark.parametrize(("column", "name"), [("skill", "A"), ("item", "a 1"), ("kind", "K0")])
def test_a_slip_of_the_pen_is_not_a_new_name(detailed, column, name):
    log, fit = detailed
    with pytest.raises(ls.DataError, match="case or spacing"):
        fit.predict(log.filter(skill="a").head(1).with_columns(pl.lit(name).alias(column)))


def test_a_refit_adds_what_is_new_and_keeps_what_is_absent(detailed):
    log, fit = detailed
    tonight = log.with_columns(pl.col("skill").replace("b", "c")).filter(pl.col("item") != "a0")
    before, after = fit.predictive, fit.predictive.fit(tonight, starts=1).predictive
    assert after.skills == ("a", "b", "c")
    absent = (pl.col("item") == "b") | (pl.col("problem") == "a0")
    kept = [own.parameters().filter(absent)["value"] for own in (before, after)]
    np.testing.assert_allclose(*kept)


def test_problems_with_three_answers_each_stay_close_to_their_skill():
    truth = ls.KnowledgeTracing(skills=range(4), slip=0.2, guess=0.35)
    log = truth.simulate(200, seed=3, length=6)
    problem = np.random.default_rng(0).integers(200, size=log.height)
    log = log.with_columns(item=pl.format("{}.{}", "skill", pl.Series(problem)))
    plain, by_problem = (
        ls.KnowledgeTracing(by_problem=choice).cross_validate(log, 2, starts=1).log_loss
        for choice in (False, True)
    )
    assert by_problem < plain + 0.004
