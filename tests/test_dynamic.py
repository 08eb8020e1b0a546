import itertools

import numpy as np
import polars as pl
import pytest

import learnspace as ls
from learnspace import nodes, rules

DIAMOND = ls.Structure.from_prerequisites([("a", "b"), ("a", "c"), ("b", "d"), ("c", "d")])


def task(name, *skills):
    return nodes.task(name, rules.dina(*skills, values={"slip": 0.1, "guess": 0.2}))


def two_skills(prior=None, learn=(0.3, 0.4)):
    skills = prior or [nodes.skill(name, rules.table(probabilities=[0.7, 0.3])) for name in "ab"]
    tasks = [task("p", "a"), task("q", "b"), task("r", "a", "b"), task("s", "a"), task("t", "b")]
    transitions = {
        "a": ls.learning("a", learn[0], 0.05),
        "b": ls.learning("b", learn[1], needs=["a"]),
    }
    return ls.DynamicNetwork(ls.Network(skills, tasks), transitions)


def graded():
    network = ls.Network(
        nodes.context("talent"),
        nodes.skill("a", rules.table("talent"), levels=3),
        nodes.skill("b", rules.dina("a")),
        nodes.task("p", rules.compensatory("a", "b"), levels=3),
        task("q", "b"),
    )
    transitions = {"b": rules.noisy_or("b", "a'"), "a": rules.compensatory("a", "talent")}
    return ls.DynamicNetwork(network, transitions)


def at(name, time):
    return f"{name}@{time}" if time else name


def unrolled_log(log):
    names = [at(*row) for row in log.select("item", "order").rows()]
    return log.with_columns(item=pl.Series(names))


def test_tracing_one_skill_and_the_unrolled_network_agree():
    tracing = ls.KnowledgeTracing(True, skills=["s"], initial=0.3, learn=0.2, forget=0.1)
    log = tracing.simulate(400, seed=1, length=5).with_columns(item=pl.lit("p"))
    network = ls.Network(nodes.skill("s", rules.table(probabilities=[0.7, 0.3])), task("p", "s"))
    dynamic = ls.DynamicNetwork(network, {"s": ls.learning("s", 0.2, 0.1)})
    static, flat = dynamic.unroll(5), ls.Responses.from_long(unrolled_log(log))
    traced = tracing.predict(log, smooth=True)
    np.testing.assert_allclose(dynamic.predict(log)["chance"], traced["chance"])
    np.testing.assert_allclose(dynamic.trajectories(log, smooth=True)["s"], traced["smoothed"])
    np.testing.assert_allclose(static.mastery(flat).ravel(), traced["smoothed"])
    best = tracing.fit(log).log_likelihood
    for model, data in ((dynamic, log), (static, flat)):
        assert model.log_likelihood(data) == pytest.approx(tracing.log_likelihood(log))
        assert model.fit(data, starts=1).log_likelihood == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize(
    "make",
    [
        two_skills,
        graded,
        lambda: two_skills(nodes.joint(["b", "a"])),
        lambda: two_skills(nodes.joint(ls.Structure.from_prerequisites([("a", "b")]))),
    ],
)
def test_the_chain_matches_the_unrolled_network(make):
    model = make()
    log = model.simulate(60, seed=2, length=3, per_slice=2)
    with pytest.warns(ls.ConvergenceWarning):
        steps = {"accelerate": False, "max_iter": 2, "tol": 0}
        static = model.unroll(3)
        flat = ls.Responses.from_long(unrolled_log(log), categories=static.variables)
        model, static = model.fit(log, **steps).model, static.fit(flat, **steps).model
    if make is graded:
        # A curve's M-step is not exact, and depends on how many tables share the curve.
        static = model.unroll(3)
        best = make().fit(log, starts=1)
        unrolled = best.model.unroll(3)
        stays = unrolled.fit(flat, accelerate=False, tol=1e-4)
        assert stays.log_likelihood == pytest.approx(best.log_likelihood, abs=1e-3)
        assert unrolled.fit(flat, starts=1).log_likelihood > best.log_likelihood - 1e-3
    np.testing.assert_allclose(model.values, static.values, atol=1e-8)
    assert model.log_likelihood(log) == pytest.approx(static.log_likelihood(flat))
    shuffled = log.sample(fraction=1, shuffle=True, seed=1)
    smoothed = model.trajectories(shuffled, smooth=True).sort("person", "order")
    mastery = static.mastery(flat)
    for skill, time in itertools.product(model.skills, range(3)):
        expected = mastery[:, static.skills.index(at(skill, time))]
        np.testing.assert_allclose(smoothed.filter(order=time)[skill], expected, atol=1e-10)


def test_a_study_recovers_a_dynamic_network(tmp_path):
    truth = two_skills()
    log = truth.simulate(2500, seed=3, length=5, per_slice=4)
    fit = two_skills(learn=(0.1, 0.1)).fit(log, starts=1, threads=2)
    np.testing.assert_allclose(fit.model.values, truth.values, atol=0.04)
    assert {"learn", "forget"} < set(fit.model.parameters()["parameter"])
    assert fit.model.transition("b")[1][0, 1, 1] == pytest.approx(0.4, abs=0.04)
    assert "DynamicNetwork of 2 skills" in fit.summary()
    assert fit.model.log_likelihood(log, threads=1) == fit.log_likelihood
    fit.model.save(tmp_path / "model.json")
    assert ls.load(tmp_path / "model.json").predict(log).equals(fit.model.predict(log))


@pytest.mark.parametrize("make", [two_skills, graded, lambda: ls.StructureTracing(DIAMOND)])
def test_a_live_learner_filters_and_rolls_up(make):
    model = make()
    log, learner = model.simulate(1, seed=4, length=6, per_slice=2), model.learner()
    filtered, chances = model.trajectories(log), model.predict(log)
    for time in range(6):
        own = chances.filter(order=time)
        np.testing.assert_allclose([learner.chance(item) for item in own["item"]], own["chance"])
        prior = learner.rollup()
        for item, correct in own.select("item", "correct").rows():
            learner.record(item, correct)
        learner = ls.JointLearner.from_json(model, learner.to_json())
        np.testing.assert_allclose(learner.mastery(), filtered.row(time)[2:])
        answers = ls.Responses.from_long(own, categories=prior.levels)
        np.testing.assert_allclose(prior.mastery(answers)[0], learner.mastery())
        learner.advance()
    np.testing.assert_allclose(model.mastery(log)[0], filtered.row(-1)[2:])


def test_factoring_is_a_choice_and_exact_for_independent_skills():
    def independent(n):
        parts = [[nodes.skill(f"s{k}"), task(f"p{k}", f"s{k}")] for k in range(n)]
        return ls.DynamicNetwork(ls.Network(parts))

    large = independent(40)
    with pytest.raises(ls.TooLargeError, match="factored=True"):
        large.learner()
    exact, factored = independent(2).learner(), large.learner(factored=True)
    for learner in (exact, factored):
        for item, correct in [("p0", True), ("p1", False), ("p0", True)]:
            learner.record(item, correct)
            learner.advance()
    factored = ls.FactoredLearner.from_json(large, factored.to_json())
    np.testing.assert_allclose(factored.mastery()[:2], exact.mastery())
    assert factored.chance("p0") == pytest.approx(exact.chance("p0"))


def test_a_long_chain_does_not_underflow():
    log = pl.DataFrame({"correct": [1] * 50_000 + [0] * 50_000})
    log = log.with_columns(person=1, item=pl.lit("p"))
    model = ls.DynamicNetwork(ls.Network(nodes.skill("s"), task("p", "s")))
    tracing = ls.KnowledgeTracing(initial=0.5)
    assert model.log_likelihood(log) == pytest.approx(tracing.log_likelihood(log), rel=1e-10)
    np.testing.assert_allclose(model.predict(log)["chance"], tracing.predict(log)["chance"], 1e-6)


@pytest.mark.parametrize("moves", ["practised", "any"])
def test_a_structure_over_time_matches_dense_matrices(moves):
    learn = dict(zip("abcd", [0.5, 0.2, 0.3, 0.4], strict=True))
    model = ls.StructureTracing(ls.Blim(DIAMOND, 0.1, 0.2), learn, moves)
    held = DIAMOND.states()
    states = [frozenset(itertools.compress(DIAMOND.items, row)) for row in held]
    log = model.simulate(1, seed=5, length=12, per_slice=1)
    belief, total = np.full(len(states), 1 / len(states)), 0.0
    for item, correct in log.select("item", "correct").rows():
        right = np.where(held[:, DIAMOND.items.index(item)], 0.9, 0.2)
        belief = belief * (right if correct else 1 - right)
        total, matrix = total + np.log(belief.sum()), np.eye(len(states))
        for row, state in enumerate(states):
            fringe = DIAMOND.outer_fringe(state)
            turns = fringe & {item} if moves == "practised" else fringe
            for new in turns:
                matrix[row, states.index(state | {new})] += learn[new] / len(turns)
                matrix[row, row] -= learn[new] / len(turns)
        belief = belief / belief.sum() @ matrix
    assert model.log_likelihood(log) == pytest.approx(total)


@pytest.mark.parametrize("moves", ["practised", "any"])
def test_a_study_recovers_a_structure_over_time(moves):
    prior = {(): 0.5, ("a",): 0.3, ("a", "b"): 0.2}
    truth = ls.StructureTracing(ls.Blim(DIAMOND, 0.08, 0.15, prior), [0.5, 0.2, 0.3, 0.4], moves)
    log = truth.simulate(1500, seed=6, length=8, per_slice=3)
    fit = ls.StructureTracing(DIAMOND, moves=moves).fit(log, starts=1)
    np.testing.assert_allclose(fit.model.parameters()["value"], truth.values, atol=0.06)
    assert ls.from_json(fit.model.to_json()).log_likelihood(log) == fit.log_likelihood


def test_a_placement_carries_into_practice_and_the_next_test():
    model = ls.StructureTracing(DIAMOND, 0.4)
    test, learner = ls.Assessment(model.placement, seed=1), model.learner()
    while question := test.next_question():
        test.record(question, correct=question.item == "a")
    learner.absorb(test)
    np.testing.assert_allclose(learner.mastery(), test.mastery())
    for _ in range(5):
        learner.record("b", True)
        learner.advance()
    assert ls.Assessment(learner.rollup()).result().state == {"a", "b"}


def test_bad_models_and_logs_are_refused():
    network = two_skills().network
    with pytest.raises(ls.ModelError, match="'p'"):
        ls.DynamicNetwork(network, {"p": ls.learning("a")})
    with pytest.raises(ls.ModelError, match="parent of another"):
        ls.DynamicNetwork(network, {"a": rules.table("a", "p")})
    with pytest.raises(ls.DataError, match="'z'"):
        two_skills().fit({"person": [1], "item": ["z"], "correct": [1]})
    with pytest.raises(ls.ModelError, match="moves"):
        ls.StructureTracing(DIAMOND, moves="all")
