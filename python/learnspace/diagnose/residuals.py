"""Tests of items, pairs and instances, which hold however the questions were chosen."""

import numpy as np
import polars as pl

from ..data.numbering import number
from ..errors import DataError
from ..measure.subject import check_rate, discoveries
from ..runtime import Floats, Progress, running
from .case import Answers, Subject, case_of, pair_names


def _associations(names: dict[str, pl.Series], found: Floats, fdr: float) -> pl.DataFrame:
    columns = ["n", "covariance", "z", "p_value"]
    table = pl.DataFrame(found.reshape(-1, len(columns)), columns, orient="row").fill_nan(None)
    return discoveries(pl.DataFrame(names).hstack(table), fdr)


def check_items(
    model: Subject,
    responses: Answers = None,
    *,
    fdr: float = 0.05,
    threads: int | None = None,
    progress: Progress = None,
) -> pl.DataFrame:
    """Item fit: does success depend on more than what the model says the item needs?

    A row an item, the most doubtful first: the people who answered it (`n`), the `covariance` of
    its residual with the score that their state promises on the other items, `z`, `p_value`,
    `q_value`, and whether it is `flagged` at the false discovery rate `fdr`. A positive `z` means
    that stronger learners do better than the model allows. An item needs 30 people to be tested.

    Under a model of learning, the residual is the error of the forecast, and the covariance is with
    how far the learner has beaten the forecasts on other items so far. In knowledge tracing, the
    items are the skills.
    """
    check_rate(fdr)
    case = case_of(model, responses, threads)
    with running(threads, progress, "steps") as job:
        return _associations({"item": pl.Series(case.items)}, case.core.item_tests(job), fdr)


def check_pairs(
    model: Subject,
    responses: Answers = None,
    *,
    fdr: float = 0.05,
    threads: int | None = None,
    progress: Progress = None,
) -> pl.DataFrame:
    """Residual association: do two items go together more than the learners' states explain?

    The table of `check_items`, with a row for each `item` and `other` that someone answered both
    of. A shared stimulus gives a positive `z`. Under a model of learning, the residuals are the
    errors of the forecasts.
    """
    check_rate(fdr)
    case = case_of(model, responses, threads)
    with running(threads, progress, "steps") as job:
        found = case.core.pair_tests(job)
    return _associations(pair_names(case.items), found, fdr).filter(pl.col("n") > 0)


def check_instances(
    model: Subject,
    responses: Answers = None,
    *,
    fdr: float = 0.05,
    threads: int | None = None,
    progress: Progress = None,
) -> pl.DataFrame:
    """Tests whether each instance in a log behaves as the other instances of its item do.

    A row an `item` and `instance`, the most doubtful first: its answers (`n`), their mean score
    (`observed`), what the learners' states lead one to expect (`expected`), a χ² `statistic` for a
    difference in difficulty or discrimination, `p_value`, `q_value`, and whether it is `flagged` at
    the false discovery rate `fdr`. A test needs 30 answers to the instance and 30 to its siblings.

    In knowledge tracing of a log without instances, its items are the instances of their skills.
    """
    check_rate(fdr)
    case = case_of(model, responses, threads)
    log = case.responses.log
    if log is not None and log.roles.instance is not None:
        (items, item), (keys, key) = (log.items, log.item), number(log.frame[log.roles.instance])
    elif log is not None and (families := case.families(log)):
        (items, item), (keys, key) = families, (pl.Series(log.items), log.item)
    else:
        raise DataError(
            "this check needs a log that names the instances: Responses.from_long(..., instance=)"
        )
    distinct, instance = number(pl.Series(item.astype(np.int64) * len(keys) + key))
    logs = case.shown(log, item, instance)
    with running(threads, progress, "steps") as job:
        found = case.core.instance_tests(logs, len(distinct), job)
    columns = ["n", "observed", "expected", "statistic", "p_value"]
    table = pl.DataFrame(found.reshape(-1, len(columns)), columns, orient="row").with_columns(
        pl.col("observed", "expected") / pl.col("n")
    )
    names = {
        "item": pl.Series(items).gather(distinct // len(keys)),
        "instance": keys.gather(distinct % len(keys)),
    }
    return discoveries(pl.DataFrame(names).hstack(table.fill_nan(None)), fdr)
