import numpy as np
import pandas as pd
import polars as pl
import pytest
from naive import joint, random_blim

import learnspace as ls

MODEL = ls.Blim(ls.Structure.from_prerequisites([("a", "b")]), 0.1, 0.2)
ANSWERS = [[1, 0], [0, np.nan], [1, 1], [1, 0]]


@pytest.mark.parametrize(
    "frame",
    [
        pl.DataFrame({"a": [1, 0, 1, 1], "b": [0, None, 1, 0]}),
        pl.DataFrame(
            {"b": [0.0, np.nan, 1.0, 0.0], "a": [True, False, True, True], "note": list("wxyz")}
        ),
        pl.DataFrame(
            {"a": list("1011"), "b": pl.Series(["0", None, "1", "0"], dtype=pl.Categorical)}
        ).lazy(),
        pl.concat(
            [pl.DataFrame({"a": [1, 0], "b": [0, None]}), pl.DataFrame({"a": [1, 1], "b": [1, 0]})],
            rechunk=False,
        ),
        pd.DataFrame({"a": [1, 0, 1, 1], "b": pd.array([0, None, 1, 0], dtype="Int64")}),
        pd.DataFrame({"a": [True, False, "1", 1], "b": ["0", None, "1", "0"]}),
        ls.Responses(np.array(ANSWERS), items=["a", "b"]),
        ls.Responses(np.array(ANSWERS)[:, [1, 1, 0]], items=["b", "other", "a"]),
        ls.Responses.from_long(
            pl.DataFrame(
                {
                    "person": list("zzyxxww"),
                    "item": list("baaabab"),
                    "correct": [0, 1, 0, 1, 1, 1, 0],
                }
            )
        ),
    ],
)
def test_every_form_of_answers_gives_the_same_result(frame):
    weights = joint(MODEL, ANSWERS)
    assert MODEL.log_likelihood(frame) == pytest.approx(np.log(weights.sum(axis=1)).sum())
    assert MODEL.mastery(frame) == pytest.approx(
        weights @ MODEL.structure.states() / weights.sum(axis=1)[:, None]
    )


@pytest.mark.parametrize("value", [2, -1, 0.5, 257, float("inf"), "yes", ""])
def test_anything_else_names_its_column_row_and_value(value):
    column = ["1", "0", value] if isinstance(value, str) else [type(value)(1), None, value]
    with pytest.raises(ls.DataError, match=f"column 'b', row 2 .* holds {value!r}"):
        ls.Responses(pl.DataFrame({"a": [1, 1, 1], "b": column}))


def test_long_columns_with_gaps_are_read_as_short_ones_are():
    short = pl.DataFrame({"a": [1, None, 0], "b": [np.nan, 1.0, 0.0]})
    long = pl.concat([short] * 10_000)
    assert MODEL.log_likelihood(long) == pytest.approx(10_000 * MODEL.log_likelihood(short))


def test_weights_stand_for_repeated_rows():
    model = random_blim(1)
    frame = model.simulate(500, seed=1)
    counted = ls.Responses(frame.group_by(frame.columns).len(), weight="len")
    assert counted.n_patterns == ls.Responses(frame).n_patterns == frame.n_unique()
    assert model.log_likelihood(counted) == pytest.approx(model.log_likelihood(frame))
    with pytest.raises(ls.DataError, match="'w', row 1"):
        ls.Responses(pl.DataFrame({"a": [1, 0], "w": [1, -1]}), weight="w")


def test_an_item_needs_a_column_and_a_log_needs_known_items():
    with pytest.raises(ls.DataError, match="no column for 'b'"):
        MODEL.log_likelihood(pl.DataFrame({"a": [1]}))
    with pytest.raises(ls.DataError, match="no column for 'b'"):
        MODEL.log_likelihood(ls.Responses(pl.DataFrame({"a": [1]})))
    with pytest.raises(ls.DataError, match="items="):
        MODEL.log_likelihood(np.zeros((2, 2)))
    with pytest.raises(ls.DataError, match="'c', which the model lacks"):
        MODEL.log_likelihood(ls.Responses.from_long({"person": [1], "item": ["c"], "correct": [1]}))


def test_repeats_multiply_but_a_duplicate_row_is_refused():
    log = pl.DataFrame(
        {"person": 7, "item": "a", "correct": [1, 1, 0], "at": [1, 2, 2], "form": list("xxy")}
    )
    expected = np.log(1 / 3 * 0.2**2 * 0.8 + 2 / 3 * 0.9**2 * 0.1)
    assert MODEL.log_likelihood(ls.Responses.from_long(log)) == pytest.approx(expected)
    assert MODEL.log_likelihood(
        ls.Responses.from_long(log, order="at", instance="form")
    ) == pytest.approx(expected)
    with pytest.raises(ls.DataError, match="rows 1 and 2"):
        ls.Responses.from_long(log, order="at")


def test_thousands_of_contradicting_repeats_do_not_underflow():
    log = pl.DataFrame({"person": 0, "item": ["a", "b"] * 3000, "correct": [0, 1] * 3000})
    terms = 3000 * np.log([0.8 * 0.2, 0.1 * 0.2, 0.1 * 0.9]) - np.log(3)
    assert MODEL.log_likelihood(ls.Responses.from_long(log)) == pytest.approx(
        np.logaddexp.reduce(terms)
    )
