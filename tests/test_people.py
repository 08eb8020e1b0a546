"""What describes a person: weights, groups and covariates."""

import numpy as np
import polars as pl
import pytest

import learnspace as ls

MODEL = ls.Blim(ls.Structure.from_prerequisites([("a", "b")]), 0.1, 0.2)
WIDE = pl.DataFrame(
    {
        "person": list("pqrs"),
        "a": [1, 0, 1, 1],
        "b": [0, None, 1, 0],
        "x": [0.5, -1, 2, 0],
        "n": [1, 2, 1, 1],
        "w": [10.0, 20, 30, 20],
        "r1": [0.0, 30, 30, 20],
        "r2": [20.0, 0, 60, 20],
        "g": [True, False, True, False],
    }
)
ABOUT = {"weight": "n", "group": "g", "covariates": ["x"], "sampling_weight": "w"}
ABOUT |= {"replicate_weights": ["r1", "r2"]}


def wide(frame, **options):
    return ls.Responses(frame, ["a", "b"], "person", **options)


def lazy(frame, **options):
    return wide(frame.lazy(), **options)


def long(frame, **options):
    rest = [name for name in frame.columns if name not in ("a", "b")]
    log = frame.unpivot(["a", "b"], index=rest, variable_name="item", value_name="correct")
    return ls.Responses.from_long(log, **options)


@pytest.mark.parametrize("read", [wide, lazy, long])
@pytest.mark.parametrize("scale", [1, 1e-9, 1e300])
def test_the_scale_of_sampling_weights_means_nothing(read, scale):
    responses = read(WIDE.with_columns(pl.col("w", "r1", "r2") * scale), **ABOUT)
    assert responses.is_survey and responses.counts.tolist() == [1, 2, 1, 1]
    assert responses.weights == pytest.approx([0.5, 2, 1.5, 1])
    assert pytest.approx(np.array([[0, 3, 1.5, 1], [1, 0, 3, 1]])) == responses.replicate_weights.T
    assert responses.covariates.to_dict(as_series=False) == {"x": [0.5, -1, 2, 0]}
    assert responses.person_groups.to_list() == ["true", "false", "true", "false"]


@pytest.mark.parametrize("read", [wide, lazy, long])
def test_other_weights_leave_the_first_alone(read):
    responses, weights = read(WIDE, group="g"), [0.5, 0, 2, 1]
    each = [MODEL.log_likelihood(WIDE[at]) for at in range(4)]
    assert MODEL.log_likelihood(responses) == pytest.approx(sum(each))
    other = responses.with_weights(weights)
    assert MODEL.log_likelihood(other) == pytest.approx(np.dot(each, weights))
    assert MODEL.mastery(other) == pytest.approx(MODEL.mastery(WIDE))
    assert MODEL.log_likelihood(responses) == pytest.approx(sum(each))


@pytest.mark.parametrize("read", [wide, long])
@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"weight": "r1", "sampling_weight": "x"}, "'x', row 1"),
        ({"n": pl.col("n") / 5}, {"weight": "n"}, "'n', row 0 .* sampling_weight="),
        ({"x": pl.lit(None)}, {"covariates": ["x"]}, "'x', row 0"),
        ({"x": pl.lit("boy")}, {"covariates": "x"}, "'x', row 0 .* a number"),
        ({"w": 0}, {"sampling_weight": "w"}, "all 0"),
        ({}, {"replicate_weights": ["r1", "r2"]}, "need the sampling_weight"),
    ],
)
def test_bad_columns_are_named(read, change, options, message):
    with pytest.raises(ls.DataError, match=message):
        read(WIDE.with_columns(**change), **options)


def test_a_covariate_is_the_same_in_all_of_a_persons_rows():
    log = {"person": [1, 2, 1], "item": list("aab"), "correct": [1, 0, 1], "x": [3, 4, 5]}
    with pytest.raises(ls.DataError, match="'x', row 2"):
        ls.Responses.from_long(log, covariates=["x"])


@pytest.mark.parametrize("read", [wide, long])
def test_people_share_a_pattern_only_with_the_same_covariates(read):
    frame = pl.concat(
        [WIDE, WIDE.with_columns(pl.col("person") + "2", x=pl.Series([0.5, 7, 2, 0]))]
    )
    responses = read(frame, weight="n", covariates=["x"])
    (plain,), (split,) = responses.parts, responses.parts_with(["x"])
    assert (plain.core.n_patterns(), split.core.total_weight()) == (3, 10)
    assert split.core.people().tolist() == [0, 1, 2, 3, 0, 4, 2, 3]
    with pytest.raises(ls.DataError, match="covariates 'y'"):
        responses.parts_with(["y"])


@pytest.mark.parametrize("n_rows", [40, 3000])
def test_a_groups_rows_are_those_that_a_filter_finds(n_rows):
    person = np.random.default_rng(1).integers(30, size=n_rows)
    log = pl.DataFrame({"person": person, "item": "a", "correct": 1, "g": person % 11})
    responses = ls.Responses.from_long(log, group="g")
    assert responses.people.to_list() == list(dict.fromkeys(person))
    assert responses.groups == tuple(sorted({str(one % 11) for one in person}))
    for part in responses.parts:
        expected = np.flatnonzero(person % 11 == int(part.group))
        assert responses.log.rows_of(part.rows).tolist() == expected.tolist()
