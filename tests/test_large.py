"""Data in many batches give what the same data give in memory."""

import json
import pickle

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import learnspace as ls
from learnspace.data import codebook, frames, numbering

MODEL = ls.Blim(ls.Structure.from_prerequisites([("a", "c"), ("b", "c"), ("c", "d")]), 0.1, 0.2)
WIDE = MODEL.simulate(1000, seed=1).with_columns(
    pl.when(pl.int_range(1000) % 7 > 0).then("d"),
    person=pl.format("p{}", pl.int_range(1000).reverse()),
    group=pl.int_range(1000) // 400,
    weight=pl.int_range(1000) % 3,
)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    for module in (codebook, frames, numbering):
        monkeypatch.setattr(module, "BATCH_CELLS", 16 * 50)


def test_a_lazy_frame_keeps_only_patterns():
    roles = {"person": "person", "weight": "weight", "group": "group"}
    lazy, eager = ls.Responses(WIDE.lazy(), **roles), ls.Responses(WIDE, **roles)
    assert (lazy.n_people, lazy.n_patterns, lazy.groups) == (1000, eager.n_patterns, eager.groups)
    ours, theirs = MODEL.fit(lazy, starts=1), MODEL.fit(eager, starts=1)
    assert ours.log_likelihood == pytest.approx(theirs.log_likelihood, abs=1e-4)
    assert_frame_equal(ours.model.score(lazy), ours.model.score(eager))
    np.testing.assert_allclose(ours.model.mastery(lazy), ours.model.mastery(eager))
    assert lazy.people.equals(eager.people) and (lazy.weights == eager.weights).all()
    assert "parts" not in vars(lazy)
    assert not any(len(part.core.people()) for part in lazy.patterns)
    assert sum(len(part.core.people()) for part in lazy.parts) == 1000


def test_errors_count_rows_from_the_start(tmp_path):
    odd = WIDE.select(MODEL.items).with_columns(WIDE["a"].clone().scatter(777, 9))
    with pytest.raises(ls.DataError, match="'a', row 777 "):
        MODEL.fit(odd.lazy())
    odd.write_csv(tmp_path / "odd.csv")
    with pytest.raises(ls.DataError, match="row 779, column 'a'"):
        ls.read_responses(tmp_path / "odd.csv")
    with pytest.raises(ls.DataError, match=r"person 777 .* beyond"):
        MODEL.log_likelihood(ls.Responses(odd.lazy(), dont_know=9))


@pytest.mark.parametrize("ending", ["parquet", "arrow", "csv"])
def test_scores_are_written_in_input_order(tmp_path, ending):
    WIDE.write_csv(tmp_path / "answers.csv")
    responses = pickle.loads(pickle.dumps(ls.read_responses(tmp_path / "answers.csv", MODEL.items)))
    path, expected = tmp_path / f"scores.{ending}", MODEL.score(WIDE)
    ls.write_scores(MODEL, responses, path)
    found = {"parquet": pl.read_parquet, "arrow": pl.read_ipc, "csv": pl.read_csv}[ending](path)
    if ending == "csv":
        found = found.with_columns(state=pl.Series(list(map(json.loads, found["state"]))))
    assert_frame_equal(found, expected)
    assert len(list(tmp_path.iterdir())) == 2


def test_unnamed_people_are_numbered_across_batches():
    assert MODEL.score(WIDE.drop("person").lazy())["person"].to_list() == list(range(1000))
    assert MODEL.score(WIDE.clear().lazy()).height == 0


def test_a_formula_is_not_written_to_csv(tmp_path):
    risky = WIDE.with_columns(WIDE["person"].clone().scatter(900, "=SUM(A1)"))
    with pytest.raises(ls.DataError, match="formula"):
        ls.write_scores(MODEL, risky.lazy(), tmp_path / "scores.csv")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("person", [pl.col("person"), pl.col("person").str.slice(1).cast(pl.Int64)])
def test_a_lazy_log_equals_an_eager_one(person):
    log = WIDE.unpivot(MODEL.items, index="person", variable_name="item", value_name="correct")
    log = (
        log.with_columns(person)
        .sample(fraction=1.5, with_replacement=True, seed=1)
        .with_row_index("order")
    )
    lazy, eager = (ls.Responses.from_long(frame, order="order") for frame in (log.lazy(), log))
    assert_frame_equal(MODEL.score(lazy), MODEL.score(eager))
    with pytest.raises(ls.DataError, match="rows 5 and 6000 "):
        ls.Responses.from_long(pl.concat([log, log[5]]).lazy(), order="order")
