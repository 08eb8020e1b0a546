"""A fit is the maximum that it claims to be, and says what is wrong."""

import numpy as np
import polars as pl
import pytest

import learnspace as ls


def strands(n, steps):
    random = np.random.default_rng(2)
    return ls.Structure.from_prerequisites(
        (f"{strand}.{random.integers(max(step - 8, 0), step)}", f"{strand}.{step}")
        for strand in range(n)
        for step in range(1, steps)
    )


def test_a_curriculum_gets_the_levelled_prior_unless_told_otherwise():
    large = strands(4, 25)
    assert ls.Blim(large).prior.levels == 7 and ls.Blim(strands(1, 8)).prior is None
    uniform = ls.from_json(ls.Blim(large, prior="uniform").to_json())
    assert uniform.prior == "uniform"
    with pytest.raises(ls.ModelError, match="uniform"):
        ls.Blim(large, prior="flat")
    for correct in (False, True):
        test = ls.Assessment(ls.Blim(large), seed=1, stop=ls.stop.Questions(20))
        while question := test.next_question():
            test.record(question, correct)
        assert abs(len(test.result().state) / 100 - correct) < 0.1


def test_a_start_with_certain_topics_reaches_the_maximum():
    structure = strands(2, 6)
    answers = ls.Blim(structure, 0.08, 0.15, ls.SimpleLearning(0.85, 3, 1.5)).simulate(500, 1)
    certain, usual = (
        ls.Blim(structure, prior=ls.SimpleLearning([first] * 3 + [0.85] * 9, 3, 1.5))
        .fit(answers, starts=1, tol=0.01)
        .log_likelihood
        for first in (1.0, 0.85)
    )
    assert certain > usual - 1


def test_a_grid_of_levels_that_lies_badly_is_moved():
    structure = strands(2, 15)
    answers = ls.Blim(structure, 0.08, 0.15, ls.SimpleLearning(0.85, 3, 1.2)).simulate(1000, 1)
    narrow, right = (
        ls.Blim(structure, prior=ls.SimpleLearning(0.85, 4, spread)).fit(answers, tol=0.01)
        for spread in (0.5, 1.8)
    )
    assert narrow.starts[0] > right.log_likelihood - 1


@pytest.mark.parametrize("levels", [("0", "1"), ("red", "blue")])
def test_placeholder_tables_are_not_a_maximum(tmp_path, levels):
    random, items = np.random.default_rng(0), [f"t{j}" for j in range(8)]
    right = random.random((3000, 8)) < np.where(random.random((3000, 1)) < 0.4, 0.75, 0.3)
    names, rows = ", ".join(levels), " ".join(f"({level}) 0.5, 0.5;" for level in levels)
    text = "network n {}\nprobability ( k ) { table 0.5, 0.5; }\n"
    text += "".join(
        f"variable {v} {{ type discrete [ 2 ] {{ {names} }}; }}\n" for v in ["k", *items]
    )
    text += "".join(f"probability ( {item} | k ) {{ {rows} }}\n" for item in items)
    (tmp_path / "n.bif").write_text(text)
    answers = pl.DataFrame(np.array(levels)[right.astype(int)], schema=items)
    fit = ls.read_network(tmp_path / "n.bif").fit(answers, starts=1, tol=0.01)
    assert sorted(fit.model.table("t0")[:, 1]) == pytest.approx([0.3, 0.75], abs=0.05)


@pytest.mark.parametrize("informative", [True, False])
def test_the_summary_leads_with_a_miskeyed_item_of_a_long_test(informative):
    random, items = np.random.default_rng(0), [f"q{j}" for j in range(45)]
    logits = np.where(np.arange(45) == 43, -1.3, 1.3) * random.normal(size=(200, 1))
    answers = pl.DataFrame(random.logistic(size=(200, 45)) < logits, schema=items)
    fit = ls.Network.item_response(items).fit(answers, starts=1, informative=informative)
    _, findings, _, table, _ = fit.summary().split("\n\n")
    assert findings.startswith("Check the key") and "'q43'" in findings.splitlines()[0]
    assert table.splitlines()[1].startswith("q43")


def test_too_many_states_times_groups_are_refused():
    model = ls.Blim(ls.Structure.from_prerequisites([], range(13)))
    answers = model.simulate(400, 1).with_columns(room=pl.int_range(400))
    with pytest.raises(ls.TooLargeError, match="400 groups"):
        model.fit(ls.Responses(answers, group="room"))


def test_few_answers_a_person_give_the_same_fit_on_any_threads_and_sound_errors():
    random = np.random.default_rng(0)
    links = [(int(random.integers(max(k - 9, 0), k)), k) for k in [*range(1, 70)] * 2]
    truth = ls.Blim(ls.Structure.from_prerequisites(links), prior=ls.SimpleLearning(0.95, 3))
    log = ls.design_study(truth, 1500, select="random", stop=ls.stop.Questions(6), seed=1).log
    options = {"starts": 1, "fixed": ["learn_logit", "level"], "tied": ["slip", "guess"]}
    fit = truth.fit(log, **options, threads=3)
    assert np.array_equal(fit.model.values, truth.fit(log, **options, threads=1).model.values)
    assert [fit.model.slip[0], fit.model.guess[0]] == pytest.approx([0.1, 0.1], abs=0.02)
    observed, products = (
        fit.standard_errors(information=kind)["se"].drop_nulls().unique(maintain_order=True)
        for kind in ("observed", "products")
    )
    assert products.to_list() == pytest.approx(observed.to_list(), rel=0.15)
