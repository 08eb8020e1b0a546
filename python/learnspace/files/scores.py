"""Writes scores batch by batch."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from ..data.frames import Frame
from ..data.names import quoted
from ..data.responses import Responses
from ..errors import DataError, ModelError
from ..estimate.fit import Fit
from ..models.static import StaticModel
from ..models.storage import replacing
from ._table import ARROW, PARQUET
from .opening import FilePath, path_of, refuse_formulas

_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def _as_text(scores: pl.DataFrame) -> pl.DataFrame:
    """Each state as a JSON list, which can hold any names."""
    people = scores.to_series(0)
    refuse_formulas(pl.Series([people.name]), "Parquet")
    if not people.dtype.is_numeric():
        refuse_formulas(people.cast(pl.String), "Parquet")
    as_json = pl.struct("state").struct.json_encode()
    return scores.with_columns(as_json.str.strip_prefix('{"state":').str.strip_suffix("}"))


def write_scores(
    model: StaticModel | Fit[Any],
    responses: Responses | Frame,
    path: FilePath,
    *,
    threads: int | None = None,
) -> None:
    """Writes `model.score(responses)` atomically, in input order and batch by batch.

    Args:
        model: A `Blim`, a `Network` or a fit of one.
        responses: Whatever `score` takes, such as a lazy frame or `Partitioned` answers.
        path: A Parquet, Arrow, CSV or TSV file. In the last two, a state is a JSON list.
        threads: The number of threads.
    """
    ending, endings = path_of(path).suffix.lower(), (*PARQUET, *ARROW, *_SEPARATORS)
    if ending not in endings:
        raise DataError(f"{path}: the name must end in one of {quoted(endings)}")
    scorer = model.predictive if isinstance(model, Fit) else model
    if not isinstance(scorer, StaticModel):
        raise ModelError(f"expected a Blim, a Network or a fit of one, got {scorer!r}")
    with replacing(path) as draft, TemporaryDirectory(dir=draft.parent, prefix=".") as folder:
        # Polars writes one file from a query, and cannot append to it.
        parts = []
        for at, scores in enumerate(scorer.score_batches(responses, threads)):
            part = Path(folder) / f"{at}.parquet"
            (_as_text(scores) if ending in _SEPARATORS else scores).write_parquet(
                part, compression="lz4"
            )
            parts.append(pl.scan_parquet(part, glob=False, hive_partitioning=False))
        whole = pl.concat(parts, how="vertical_relaxed", parallel=False)
        if ending in _SEPARATORS:
            whole.sink_csv(draft, separator=_SEPARATORS[ending])
        else:
            (whole.sink_parquet if ending in PARQUET else whole.sink_ipc)(draft)
