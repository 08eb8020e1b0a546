"""A course against plain twins, its own simulations and awkward logs."""

import pickle

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import learnspace as ls
from learnspace.models.course import shares

LINKS = [("a", "b"), ("b", "c"), ("a", "d")]
BANK = [(f"{skill}{n}", skill) for skill in "abcd" for n in range(4)] + [("cd", "c"), ("cd", "d")]
COURSE = ls.Course(
    ls.Structure.from_prerequisites(LINKS),
    BANK,
    soft=[("d", "c")],
    taught={"a": 1, "b": 2, "c": 3, "d": 2},
    domain={"a": "x", "b": "x", "c": "y", "d": "y"},
)
LEVELS = np.linspace(-3, 3, 16)
LEVEL_PRIOR = np.exp(-(LEVELS**2) / 2) / np.exp(-(LEVELS**2) / 2).sum()


def logistic(x):
    return 1 / (1 + np.exp(-x))


def with_effects(course, **values):
    table = course.parameters()
    found = table["value"].to_numpy(writable=True)
    for kind, value in values.items():
        found[(table["parameter"] == kind).to_numpy()] = value
    return course.with_values(found)


def value(course, kind):
    return course.parameters().filter(parameter=kind)["value"].to_numpy()


@pytest.fixture(scope="module")
def log():
    return COURSE.simulate(200, seed=1, length=24)


@pytest.fixture(scope="module")
def fit(log):
    return COURSE.fit(log)


def test_without_links_the_filter_is_a_sum_over_all_joint_states():
    course = ls.Course(items=[("p", "p"), ("q", "q")])
    course = with_effects(course, skill_start=[0.7, -1], item_ease=[0.3, -0.6], drift=-100, fade=-1)
    log = course.simulate(1, seed=3, length=40)
    of = {kind: value(course, kind) for kind in course.parameters()["parameter"].unique()}
    off, fresh, lasting = np.eye(3)
    on = logistic((of["start"] + of["skill_start"])[:, None] + of["start_level"] * LEVELS)
    first, second = (np.outer(1 - own, off) + np.outer(own, lasting) for own in on)
    joint = np.einsum("l,la,lb->lab", LEVEL_PRIOR, first, second)
    learn, last = logistic(of["learn"] + of["learn_level"] * LEVELS), logistic(of["last"][0])
    practice = np.array([[[1 - own, own, 0], [0, 1 - last, last], lasting] for own in learn])
    chances, day = [], 0
    for row in log.iter_rows(named=True):
        kept, day = np.exp(-np.exp(of["fade"][0]) * (row["order"] // 12 - day)), row["order"] // 12
        fade = np.array([off, [1 - kept, kept, 0], lasting])
        topic = "pq".index(row["item"])
        joint = np.einsum("lab,ac,bd->lcd", joint, fade, fade).swapaxes(1, 1 + topic)
        helped = of["item_ease"][topic] + of["level"] * LEVELS
        right = np.outer(logistic(of["guess"] + helped), off)
        right += np.outer(logistic(helped - of["slip"]), fresh + lasting)
        chances.append(np.einsum("lab,la->", joint, right))
        joint = joint * (right if row["correct"] else 1 - right)[:, :, None]
        joint = np.einsum("lab,lac->lcb", joint / joint.sum(), practice).swapaxes(1, 1 + topic)
    assert course.predict(log)["chance"].to_numpy() == pytest.approx(chances, abs=2e-5)


@pytest.mark.parametrize(("n_parents", "error"), [(1, 1e-4), (2, 0.01)])
def test_one_sitting_is_near_the_exact_engine(n_parents, error):
    random = np.random.default_rng(0)
    links = [(int(random.integers(max(k - 6, 0), k)), k) for k in [*range(1, 60)] * n_parents]
    structure = ls.Structure.from_prerequisites(links)
    exact = ls.Blim(structure, 0.08, 0.15, ls.SimpleLearning(0.85, 16, 1.5, LEVEL_PRIOR))
    chances = {"start": 0.85, "slip": 0.08, "guess": 0.15}
    logits = {kind: np.log(chance / (1 - chance)) for kind, chance in chances.items()}
    course = with_effects(ls.Course(structure, learning=False), start_level=1, level=0, **logits)
    answers = exact.simulate(200, seed=1).with_row_index("person")
    log = answers.unpivot(index="person", variable_name="item", value_name="correct")
    log = log.sample(fraction=0.4, seed=1).sort("person")
    errors = course.mastery(log) - exact.mastery(ls.Responses.from_long(log))
    assert np.abs(errors).mean() < error


def test_parameters_are_recovered():
    random, skills = np.random.default_rng(0), [f"s{k}" for k in range(12)]
    blank = ls.Course(items=[(f"{skill}.{n}", skill) for skill in skills for n in range(5)])
    spread = {"item_ease": random.normal(0, 0.8, 60), "skill_start": random.normal(0, 1, 12)}
    truth = with_effects(blank, **spread)
    found, new = blank.fit(truth.simulate(1500, seed=1)).model, truth.simulate(300, 2, states=True)
    for kind in ("guess", "slip"):
        estimates, true = found.item_table()[kind], truth.item_table()[kind]
        assert np.corrcoef(estimates, true)[0, 1] > 0.95
        assert estimates.mean() == pytest.approx(true.mean(), abs=0.03)
    assert np.corrcoef(found.skill_table()["start"], truth.skill_table()["start"])[0, 1] > 0.95
    assert found.log_likelihood(new) > 1.01 * truth.log_likelihood(new)
    for model, error in ((truth, 0.02), (found, 0.03)):
        assert model.predict(new)["mastery"].mean() == pytest.approx(
            new["mastered"].mean(), abs=error
        )


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 23), st.lists(st.sampled_from([0, 1, None]), min_size=24, max_size=24))
def test_no_forecast_depends_on_its_own_answer_or_a_later_one(fit, log, place, answers):
    own = log.head(24)
    changed = own.with_columns(
        correct=pl.Series([*own["correct"][:place], *answers[place:]], dtype=pl.Int8)
    )
    before, after = (
        fit.predict(one).select("mastery", "chance")[: place + 1] for one in (own, changed)
    )
    assert before.equals(after)


def test_a_missing_answer_tells_nothing(fit, log):
    is_kept = pl.col("order") % 4 != 0
    blanked = fit.predict(log.with_columns(correct=pl.when(is_kept).then("correct")))
    assert blanked.filter(is_kept).equals(fit.predict(log.filter(is_kept)))


def test_threads_rows_names_and_weights_change_nothing(fit, log):
    assert COURSE.fit(log, threads=1).model.to_json() == fit.model.to_json()
    shuffled = log.sample(fraction=1, shuffle=True, seed=1).with_columns(
        person=-pl.col("person").cast(int)
    )
    assert COURSE.fit(shuffled).model.values == pytest.approx(fit.model.values, abs=1e-3)
    twice = pl.concat([log, log.with_columns(pl.col("person") + 1000)])
    weighted = ls.Responses.from_long(log.with_columns(w=2), weight="w")
    assert COURSE.fit(weighted).model.values == pytest.approx(
        COURSE.fit(twice).model.values, abs=1e-3
    )


def test_in_one_sitting_order_means_nothing(log):
    once = log.drop("order", "time").unique(["person", "item"], maintain_order=True)
    shuffled, course = (
        once.sample(fraction=1, shuffle=True, seed=1).sort("person"),
        ls.Course(learning=False),
    )
    assert course.fit(once).mastery(once) == pytest.approx(
        course.fit(shuffled).mastery(shuffled), abs=1e-3
    )


def test_a_log_streams_from_parquet_with_the_same_result(fit, log, tmp_path, monkeypatch):
    log.write_parquet(tmp_path / "log.parquet")
    monkeypatch.setattr(shares, "STREAM_ROWS", 2000)
    streamed = COURSE.fit(pl.scan_parquet(tmp_path / "log.parquet"))
    assert streamed.model.values == pytest.approx(fit.model.values, abs=1e-3)
    assert streamed.log_likelihood == pytest.approx(fit.log_likelihood)


def test_a_cluster_gives_the_same_result(log):
    from distributed import Client

    local = COURSE.fit(log, epochs=3)
    with Client(processes=False, n_workers=1, dashboard_address=None):
        parts = ls.Partitioned([log[:3001], log[3001:]], item="item")
        found = COURSE.fit(parts, epochs=3)
        assert found.model.values == pytest.approx(local.model.values, abs=1e-3)
        assert found.predict(parts)["chance"].to_numpy() == pytest.approx(
            local.predict(log)["chance"], abs=1e-4
        )
        assert found.mastery(parts) == pytest.approx(local.mastery(log), abs=1e-4)


def test_a_course_is_saved_to_the_bit(fit, log, tmp_path):
    fit.save(tmp_path / "course.json")
    for other in (ls.load(tmp_path / "course.json"), pickle.loads(pickle.dumps(fit))):
        assert other.predict(log).equals(fit.predict(log))


def test_the_rows_of_an_answer_on_several_topics_are_one_answer(fit, log):
    tagged = log.join(
        pl.DataFrame(BANK, ["item", "skill"], orient="row"), on="item", maintain_order="left"
    )
    plain, banked = ls.Course().fit(tagged), ls.Course(items=BANK).fit(log)
    assert plain.log_likelihood == pytest.approx(banked.log_likelihood, rel=1e-3)
    rows = plain.predict(tagged)
    assert rows.select("person", "order", "chance").n_unique() == log.height < rows.height


def test_unseen_names_are_forecast_and_listed(fit):
    new = {
        "person": [1] * 3,
        "item": ["a0", "new", "other"],
        "skill": list("aaz"),
        "correct": [1, 0, 1],
    }
    assert fit.predict(new)["chance"].is_between(0.05, 0.99).all()
    assert fit.unseen(new).rows() == [("item", "new", 1), ("item", "other", 1), ("skill", "z", 1)]
    assert fit.mastery(new).shape == (1, 4)
    for items, cause in ((["x", "y"], "lacks"), (["a0", "A1"], "case")):
        with pytest.raises(ls.DataError, match=cause):
            fit.predict({"person": [1, 1], "item": items, "correct": [1, 0]})


def test_a_refit_keeps_what_has_no_answers_and_brings_no_withdrawn_question_back(fit, log):
    revised = fit.model.revise(items=BANK[1:])
    again = revised.fit(log.filter(pl.col("item") != "b1"))
    assert "a0" not in again.model.items and "a0" in str(again.summary())
    before, after = (
        own.parameters().filter(item="b1", parameter="item_ease")
        for own in (fit.model, again.model)
    )
    assert before.equals(after) and before["value"].item() != 0
    assert again.standard_errors()["se"].is_finite().all()


def test_covariates_and_groups_shift_the_level():
    course = ls.Course(items=BANK, covariates=["x"])
    logs = []
    for k, start in enumerate((-1.5, 1.5)):
        own = with_effects(course, start=start).simulate(300, seed=k, length=12)
        logs.append(own.with_columns(pl.col("person") + 300 * k, x=pl.col("x") - 3 * k, room=k))
    fit = course.fit(ls.Responses.from_long(pl.concat(logs), group="room", keep=["x"]))
    slopes = dict(fit.coefficients().select("covariate", "estimate").rows())
    assert slopes["x"] < 0.03 and slopes["group=1"] > slopes["group=0"] + 0.5
    weak, strong, new = (fit.model.learner(group=k).mastery().mean() for k in (0, 1, 2))
    assert weak < new < strong


@pytest.mark.parametrize(
    "log",
    [
        {"person": [1], "item": ["a"], "correct": [1]},
        {"person": [1, 1, 2], "skill": list("aab"), "correct": [1, 0, 1], "time": [5, 5, 5]},
        {
            "person": np.zeros(20_000, int),
            "skill": np.arange(20_000) % 3,
            "correct": np.ones(20_000, int),
        },
        {
            "person": np.arange(900) // 3,
            "item": ["a", "b", "c"] * 300,
            "correct": [1, 0, None] * 300,
        },
    ],
)
def test_awkward_logs_give_finite_results(log):
    fit = ls.Course().fit(log, epochs=30)
    rows = fit.predict(log)
    assert rows["chance"].is_between(0, 1, "none").all() and np.isfinite(fit.mastery(log)).all()
    assert rows.filter(correct=1)["chance"].mean() > 0.45 and str(fit.summary())


@pytest.mark.parametrize(
    ("column", "cell"),
    [("correct", 2), ("time", None), ("person", None), ("practice", None), ("grade", "x")],
)
def test_a_bad_cell_is_named_with_its_row(column, cell):
    log = {"person": [1, 1], "item": ["a", "b"], "correct": [0, 1], "time": [1, 2]}
    log |= {"practice": [True, True], "grade": ["1", "1"]}
    log[column][1] = cell
    with pytest.raises(ls.DataError, match=f"'{column}', row 1"):
        ls.Course().fit(log)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: ls.Course(LINKS),
        lambda: ls.Course(ls.Structure.from_clauses({"a": [[]], "b": [[]], "c": [["a"], ["b"]]})),
        lambda: ls.Course(ls.Structure.from_prerequisites(LINKS), [("q", "z")]),
        lambda: ls.Course(soft=[("a", "a")]),
        lambda: ls.Course(items=5),
        lambda: ls.Course(taught={"a": "first"}),
        lambda: ls.Course(covariates="x"),
        lambda: ls.Course().learner(),
        lambda: COURSE.fit(COURSE.simulate(3, 1), starts=2),
        lambda: COURSE.fit(COURSE.simulate(3, 1).clear()),
        lambda: COURSE.fit(COURSE.simulate(3, 1)).bootstrap(),
        lambda: COURSE.mastery(COURSE.simulate(3, 1).drop("time"), at=5),
    ],
)
def test_a_mistake_gets_one_of_our_errors(mistake):
    with pytest.raises(ls.LearnspaceError):
        mistake()


def test_a_report_has_each_learners_mastery(fit, log):
    assert fit.report(log).drop("person").to_numpy() == pytest.approx(fit.mastery(log))
    assert fit.report(log, by="grade")["n"].sum() == 200


@pytest.mark.parametrize(
    "call",
    [
        lambda fit: fit.abilities(fit.responses),
        lambda fit: fit.plausible_values(fit.responses),
        lambda fit: fit.wald(),
        lambda fit: fit.covariance(),
        lambda fit: fit.bootstrap(),
        lambda fit: ls.recovery_study(fit, [20]),
        ls.sample_posterior,
    ],
)
def test_what_has_no_meaning_for_a_course_is_refused(fit, call):
    with pytest.raises(ls.ModelError):
        call(fit)


def test_checks_and_cross_validation_take_a_course(fit, log):
    assert ls.cross_validate(fit, 3).log_loss == pytest.approx(
        COURSE.cross_validate(log, 3).log_loss
    )
    assert ls.check_items(COURSE, log)["p_value"].min() > 0.001
    without_level = with_effects(COURSE, level=0, start_level=0)
    assert ls.check_items(without_level, log)["flagged"].any()
    assert ls.check_people(fit, selection="fixed", n=20).height == 200


@pytest.mark.parametrize("name", ["assist09", "assist17_timed"])
def test_real_learners_are_forecast_better_than_by_the_baselines(reference, name):
    from scipy.stats import mannwhitneyu

    log = pl.read_parquet(reference(f"logs/{name}").folder / "log.parquet")
    rows = ls.Course().fit(log.filter(split="train")).predict(log.filter(split="test"))
    right, wrong = (rows.filter(correct=answer)["chance"] for answer in (1, 0))
    auc = mannwhitneyu(right, wrong).statistic / len(right) / len(wrong)
    assert auc > {"assist09": 0.784, "assist17_timed": 0.749}[name] + 0.005
