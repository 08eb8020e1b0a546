import pickle
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import learnspace as ls

KINDS = ["initial", "learn", "forget", "slip", "guess"]


def lookup(model):
    """Each parameter by its kind, its skill and whatever else it goes by."""
    table = model.parameters()
    return {tuple(key for key in row[:-1] if key is not None): row[-1] for row in table.rows()}


def slow_filter(model, log):
    """The textbook recursion, row by row: log-likelihood, mastery and chance."""
    values, known, total = lookup(model), {}, 0.0
    mastery, chance = np.zeros((2, log.height))
    for row in log.with_row_index().sort("order", maintain_order=True).iter_rows(named=True):

        def value(kind, by, row=row):
            key = (kind, row["skill"])
            return values.get((*key, row.get(by)), values.get(key, 0.0))

        p = known.get((row["person"], row["skill"]), value("initial", "group"))
        slip, guess = value("slip", "item"), value("guess", "item")
        right = p * (1 - slip) + (1 - p) * guess
        mastery[row["index"]], chance[row["index"]] = p, right
        if row["correct"] is not None:
            seen = right if row["correct"] else 1 - right
            total, p = total + np.log(seen), p * (1 - slip if row["correct"] else slip) / seen
        p = p * (1 - value("forget", "kind")) + (1 - p) * value("learn", "kind")
        known[row["person"], row["skill"]] = p
    return total, mastery, chance


def ragged_log(seed, n=1500, people=40):
    random = np.random.default_rng(seed)
    person = random.integers(people, size=n)
    return pl.DataFrame(
        {
            "person": person,
            "group": np.array(["x", "y"])[person % 2],
            "order": random.permutation(n),
            "skill": random.choice(["a+b (c)", "^.*$"], n),
            "item": random.choice(["p", "q", "r"], n),
            "kind": random.choice(["hint", "video"], n),
            "correct": pl.Series(random.choice([0, 1, 1, np.nan], n)).fill_nan(None),
        }
    )


def one_learner(answers):
    return pl.DataFrame({"correct": answers}).with_columns(person=1, skill=pl.lit("s"))


def rich_model(log, seed):
    model = ls.KnowledgeTracing(True, by_problem=True, resource="kind", groups=["x", "y"])
    model = model.with_unseen(model.read(log, None))
    return model.with_values(np.random.default_rng(seed).uniform(0.05, 0.45, len(model.values)))


@pytest.mark.parametrize("people", [3, 40, 400])
@pytest.mark.parametrize("rich", [False, True])
def test_likelihood_and_predictions_match_the_textbook(people, rich):
    log = ragged_log(people, 600 if people == 3 else 3000, people)
    plain = ls.KnowledgeTracing(True, skills=log["skill"].unique())
    model = rich_model(log, 1) if rich else plain
    total, mastery, chance = slow_filter(model, log)
    found = model.predict(log)
    assert model.log_likelihood(log) == pytest.approx(total, abs=1e-8)
    assert found["order"].equals(log["order"])
    np.testing.assert_allclose(found["mastery"], mastery, atol=1e-10)
    np.testing.assert_allclose(found["chance"], chance, atol=1e-10)


def test_reference_maxima_are_reached(reference):
    data = reference("bkt_simulated")
    log = data.csv("log.csv").rename({"student": "person"})
    fits = {forgets: ls.KnowledgeTracing(forgets).fit(log) for forgets in (False, True)}
    for skill, stored in data.expected["skills"].items():
        model = fits[stored["true"]["forget"] > 0].model
        reached = model.log_likelihood(log.filter(skill=skill))
        assert reached == pytest.approx(stored["maximum_likelihood"]["loglik"], abs=1e-3)


def test_a_study_recovers_every_option():
    truth = rich_model(ragged_log(0), 2)
    truth = truth.with_values(truth.values * np.where(truth.labels["is_prior"], 2, 0.6))
    log = truth.simulate(4000, seed=1, length=12)
    fit = ls.KnowledgeTracing(True, by_problem=True, resource="kind", groups=["x", "y"]).fit(log)
    assert lookup(fit.model) == pytest.approx(lookup(truth), abs=0.05)
    assert fit.log_likelihood > truth.log_likelihood(log)


def test_fits_report_and_do_not_depend_on_threads():
    truth = ls.KnowledgeTracing(learn={"a": 0.1, "b": 0.3})
    log = truth.simulate(1500, seed=3)
    fit, other = (ls.KnowledgeTracing().fit(log, threads=threads) for threads in (1, 3))
    assert fit.items.equals(other.items) and fit.items.columns[:6] == ["item", *KINDS]
    assert fit.n_parameters == 8 and np.all(np.diff(fit.trace) >= -1e-9)
    assert fit.log_likelihood == pytest.approx(fit.model.log_likelihood(log))
    assert "KnowledgeTracing of 2 skills" in fit.summary()
    errors = fit.standard_errors()
    assert np.all(abs(errors["estimate"] - truth.values).to_numpy() < 4 * errors["se"].to_numpy())
    np.testing.assert_allclose(fit.bootstrap(60)["se"], errors["se"], rtol=0.4)
    assert pickle.loads(pickle.dumps(fit)).predictive.to_json() == fit.predictive.to_json()


def test_constraints_reach_across_skills():
    log = ls.KnowledgeTracing(skills=["a", "c"]).simulate(300, seed=1)
    items = ls.KnowledgeTracing().fit(log, tied=["slip"], fixed={("guess", "c"): 0.25}).items
    assert items["slip"].n_unique() == 1 and items["guess"][1] == 0.25 != items["guess"][0]


def test_small_skills_each_reach_their_own_maximum():
    log = ls.KnowledgeTracing(skills=range(40)).simulate(12, seed=5, length=6)
    fit, thorough = (
        ls.KnowledgeTracing().fit(log),
        ls.KnowledgeTracing().fit(log, starts=200, seed=9),
    )
    assert fit.log_likelihood > thorough.log_likelihood - 1e-3


def test_long_runs_do_not_underflow():
    # Never having learned explains this best, although that is below 1e-30000 halfway.
    n = 50_000
    log, model = one_learner([1] * n + [0] * n), ls.KnowledgeTracing(initial=0.5, learn=0.01)
    turns = np.arange(2 * n + 1)
    rights, wrongs = np.minimum(turns, n), np.maximum(turns - n, 0)
    paths = rights * np.log(0.2) + wrongs * np.log(0.8) + (n - rights) * np.log(0.9)
    paths += (n - wrongs) * np.log(0.1) + np.log(0.5) + np.maximum(turns - 1, 0) * np.log(0.99)
    paths[1:-1] += np.log(0.01)
    assert model.log_likelihood(log) == pytest.approx(np.logaddexp.reduce(paths), rel=1e-10)
    found = model.predict(log, smooth=True)
    assert found["mastery"][n] > 0.999 and found["mastery"][-1] < 0.05
    assert found["smoothed"][n] < 1e-6


def test_lanes_notice_a_state_that_comes_back():
    runs = [one_learner([1] * n + [0] * n).with_columns(person=n) for n in (3, 40, 700, 900)]
    model = ls.KnowledgeTracing(learn=0.01)
    together = model.log_likelihood(pl.concat(runs))
    assert together == pytest.approx(sum(map(model.log_likelihood, runs)), rel=1e-12)


def test_a_skill_that_is_split_between_threads_adds_up():
    model = ls.KnowledgeTracing(True, skills=["s"])
    log = model.simulate(8000, seed=1, length=50)
    rows = model.predict(log)
    happened = np.where(rows["correct"], rows["chance"], 1 - rows["chance"])
    one, three = (model.log_likelihood(log, threads=threads) for threads in (1, 3))
    assert one == three == pytest.approx(np.log(happened).sum(), rel=1e-12)


def test_one_long_sequence_is_fitted():
    truth = ls.KnowledgeTracing(True, skills=["s"], learn=0.05, forget=0.02)
    items = ls.KnowledgeTracing(True).fit(truth.simulate(1, seed=1, length=100_000)).items
    assert items.row(0)[2:6] == pytest.approx((0.05, 0.02, 0.1, 0.2), abs=0.01)


def test_ties_keep_the_order_of_the_rows():
    log = ragged_log(1).with_row_index("instance").with_columns(pl.col("order") // 200)
    model = ls.KnowledgeTracing(skills=log["skill"].unique())
    np.testing.assert_allclose(model.predict(log)["chance"], slow_filter(model, log)[2])
    bare = log.drop("item", "instance")
    np.testing.assert_allclose(model.predict(bare.lazy())["chance"], slow_filter(model, log)[2])
    with pytest.raises(ls.DataError, match="count twice"):
        model.predict(log.drop("instance"))


def test_orders_may_be_times_or_texts():
    log, model = ragged_log(2, 200), ls.KnowledgeTracing()
    times = pl.Series([datetime(2024, 1, 1) + timedelta(hours=at) for at in log["order"]])
    for order in (times, times.cast(pl.String), log["order"].cast(pl.String), log["order"] / 7):
        assert model.log_likelihood(log.with_columns(order=order)) == model.log_likelihood(log)
    with pytest.raises(ls.DataError, match="row 0"):
        model.fit(log.with_columns(order=pl.format("step {}", "order")))


@pytest.mark.parametrize("answers", [[1, 1, 1], [0, 0, 0], [1, 1, 0, 0], [1], [1, 0, 1, 0]])
@pytest.mark.parametrize("forgetting", [False, True])
def test_odd_skills_are_never_degenerate(answers, forgetting):
    log = pl.concat(one_learner(answers).with_columns(person=at) for at in range(30))
    fit = ls.KnowledgeTracing(forgetting).fit(log)
    row = fit.items.row(0, named=True)
    assert row["slip"] + row["guess"] < 1 and row["learn"] + row["forget"] <= 1 + 1e-12
    assert fit.predict(one_learner([0, 1, 0]))["chance"].is_between(1e-4, 1 - 1e-4).all()
    assert ("learn unanswered" in row["note"]) == (len(answers) == 1)


def test_an_answer_with_two_skills_is_predicted_before_either_is_updated():
    model = ls.KnowledgeTracing(initial={"a": 0.2, "b": 0.6})
    log = pl.DataFrame({"skill": ["a", "b", "a"], "item": ["p", "p", "q"], "order": [1, 1, 2]})
    right, wrong = (model.predict(log.with_columns(person=1, correct=at)) for at in (1, 0))
    assert right["mastery"][:2].to_list() == wrong["mastery"][:2].to_list() == [0.2, 0.6]
    assert right["chance"][:2].to_list() == pytest.approx([model.learner().chance(["a", "b"])] * 2)
    assert right["mastery"][2] > 0.2 > wrong["mastery"][2] - 0.15


def test_a_live_learner_follows_the_log_across_saves(tmp_path):
    log = ragged_log(3, 120, 1).sort("order")
    rich_model(ragged_log(3), 3).save(tmp_path / "model.json")
    model = ls.load(tmp_path / "model.json")
    learner, chances = model.learner("x"), []
    for row in log.iter_rows(named=True):
        chances.append(learner.chance(row["skill"], item=row["item"]))
        learner.record(row["skill"], row["correct"], item=row["item"], resource=row["kind"])
        learner = ls.SkillLearner.from_json(model, learner.to_json())
    np.testing.assert_allclose(chances, model.predict(log)["chance"])
    np.testing.assert_allclose(learner.mastery(), model.mastery(log)[0])
    assert len(learner.to_json()) < 300
    with pytest.raises(ls.ModelError, match="another model"):
        ls.SkillLearner.from_json(rich_model(log, 4), learner.to_json())


def test_cross_validation_scores_learners_that_the_fit_never_saw():
    log = ls.KnowledgeTracing(skills=["a", "b"]).simulate(90, seed=2, length=6)
    scores = ls.KnowledgeTracing().cross_validate(log, folds=3)
    held, right = scores.predictions["fold"] == 0, log["correct"].to_numpy() == 1
    alone = ls.KnowledgeTracing().fit(log.filter(~held)).predict(log.filter(held))
    np.testing.assert_allclose(
        scores.predictions.filter(held)["chance"], alone["chance"], atol=1e-3
    )
    p = scores.predictions["chance"].to_numpy()
    assert scores.auc == pytest.approx((np.sign(p[right, None] - p[~right]).mean() + 1) / 2)
    assert scores.rmse == pytest.approx(np.sqrt(np.mean((p - right) ** 2)))
    assert scores.log_loss == pytest.approx(-np.log(np.where(right, p, 1 - p)).mean())


def test_weights_count_as_copies():
    log = ragged_log(4, 300).with_columns(weight=2)
    weighted = ls.Responses.from_long(log, order="order", skill="skill", weight="weight")
    model = ls.KnowledgeTracing()
    assert model.log_likelihood(weighted) == pytest.approx(2 * model.log_likelihood(log))


@pytest.mark.parametrize(
    ("model", "log", "message"),
    [
        (ls.KnowledgeTracing(), one_learner([1, 2]), "row 1"),
        (ls.KnowledgeTracing(), one_learner([1]).clear(), "nothing to fit"),
        (ls.KnowledgeTracing(), one_learner([None]), "nothing to fit"),
        (ls.KnowledgeTracing(), ls.Responses({"a": [1]}), "needs a log"),
        (ls.KnowledgeTracing(), one_learner([1]).with_columns(skill=pl.lit("")), "name is empty"),
        (ls.KnowledgeTracing(skills=["t"]), one_learner([1]), "no skill but 's'"),
        (ls.KnowledgeTracing(groups=["x"]), one_learner([1]), "group"),
        (ls.KnowledgeTracing(resource="kind"), one_learner([1]), "'kind'"),
    ],
)
def test_bad_logs_are_refused(model, log, message):
    with pytest.raises(ls.DataError, match=message):
        model.fit(log)


def test_impossible_answers_are_refused():
    model = ls.KnowledgeTracing(skills=["s"], initial=1, slip=0)
    for work in (model.log_likelihood, model.predict, lambda _: model.learner().record("s", 0)):
        with pytest.raises(ls.DataError, match="probability zero"):
            work(one_learner([1, 0]))
