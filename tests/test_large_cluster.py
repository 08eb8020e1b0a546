"""A local cluster of two worker processes gives what one machine gives."""

import os
import signal
import sys

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import learnspace as ls
from learnspace.cluster import jobs as cluster

distributed = pytest.importorskip("distributed")

STATES = [set(), {"a", "b"}, {"c", "d"}, {"a", "b", "c", "d"}, set("abcde"), set("abcdefg")]
MODEL = ls.Blim(ls.Structure.from_states(STATES), 0.1, 0.2)
WIDE = MODEL.simulate(3000, seed=1)
LOG = (
    WIDE.with_columns(person=pl.format("p{}", pl.int_range(3000)), group=pl.int_range(3000) % 2)
    .unpivot(index=["person", "group"], variable_name="item", value_name="correct")
    .sample(fraction=0.5, with_replacement=True, seed=1)
)


def connect(**options):
    return distributed.Client(
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        threads_per_worker=1,
        **options,
    )


@pytest.fixture(scope="module")
def client():
    with connect(n_workers=2) as client:
        yield client


def thirds(frame):
    return [frame[:700], frame[700:700], frame[700:2000], frame[2000:]]


def assert_same_pass(model, remote, local):
    job = (None, None)
    ours, theirs = (model.bind(one, job).expect(model.core, job) for one in (remote, local))
    assert ours[0] == pytest.approx(theirs[0], rel=1e-9)
    np.testing.assert_allclose(ours[1], theirs[1], rtol=1e-9)


def test_files_fit_to_the_same_maximum(client, tmp_path):
    for at, part in enumerate(thirds(WIDE)):
        part.write_parquet(tmp_path / f"{at}.parquet")
    remote = ls.Partitioned(tmp_path / "*.parquet")
    assert_same_pass(MODEL, remote, ls.Responses(WIDE))
    ours, theirs = (MODEL.fit(one, starts=1) for one in (remote, WIDE))
    assert ours._counts.nbytes == 8 * (len(STATES) + 4 * len(MODEL.items) + 1)
    assert ours.log_likelihood == pytest.approx(theirs.log_likelihood, abs=1e-5)
    assert (ours.g2, ours.df, ours.n_people) == (
        pytest.approx(theirs.g2, abs=1e-4),
        theirs.df,
        3000,
    )
    assert "converged" in ours.summary()
    ls.write_scores(ours.model, remote, tmp_path / "scores.arrow")
    assert_frame_equal(pl.read_ipc(tmp_path / "scores.arrow"), ours.model.score(WIDE))
    with pytest.raises(ls.ModelError, match="cannot be resampled"):
        ours.bootstrap(2)


def test_a_persons_rows_may_span_partitions(client):
    remote = ls.Partitioned(thirds(LOG), item="item", group="group", shares=3)
    local = ls.Responses.from_long(LOG, group="group")
    qmatrix = pl.DataFrame({"item": MODEL.items, "x": [1] * 7, "y": [0, 1, 0, 1, 1, 0, 1]})
    network = ls.Network(ls.Network.from_qmatrix(qmatrix), groups=local.groups)
    assert remote.groups == local.groups and remote.people.equals(local.people)
    assert_same_pass(network, remote, local)
    assert_frame_equal(MODEL.score(remote), MODEL.score(local))
    np.testing.assert_allclose(network.mastery(remote), network.mastery(local))


def test_a_dask_frame_is_taken_as_it_is(client):
    pytest.importorskip("pyarrow")
    frame = pytest.importorskip("dask.dataframe").from_pandas(WIDE.to_pandas(), npartitions=2)
    assert MODEL.log_likelihood(frame) == pytest.approx(MODEL.log_likelihood(WIDE), rel=1e-9)


def test_a_workers_error_names_its_partition(client):
    with pytest.raises(ls.DataError, match="partition 1: column 'a', row 0"):
        ls.Partitioned([WIDE, WIDE.with_columns(a=9)])
    with pytest.raises(ls.DataError, match="partition 1 has no column for 'a'"):
        ls.Partitioned([WIDE, WIDE.drop("a")])
    with pytest.raises(ls.DataError, match="probability zero"):
        ls.Blim(MODEL.structure, 0, 0).log_likelihood(ls.Partitioned([WIDE]))


def test_a_fit_survives_a_killed_worker(client):
    remote, killed = ls.Partitioned(thirds(LOG), item="item", shares=2), []
    holder = client.who_has([remote._shares[0].future])[remote._shares[0].future.key][0]
    victim = client.run(os.getpid)[holder]

    def kill(passes):
        if passes >= 2 and not killed:
            killed.append(passes)
            os.kill(victim, signal.SIGTERM if sys.platform == "win32" else signal.SIGKILL)

    ours = MODEL.fit(remote, starts=1, progress=kill)
    assert killed[0] < ours.n_iter and victim not in client.run(os.getpid).values()
    theirs = MODEL.fit(ls.Responses.from_long(LOG), starts=1)
    assert ours.log_likelihood == pytest.approx(theirs.log_likelihood, abs=1e-5)


def test_a_fit_survives_a_restart_of_the_whole_cluster(client):
    remote, restarts = ls.Partitioned(thirds(LOG), item="item", shares=2), []

    def restart(passes):
        if passes >= 2 and not restarts:
            restarts.append(passes)
            client.restart()

    ours = MODEL.fit(remote, starts=1, progress=restart)
    theirs = MODEL.fit(ls.Responses.from_long(LOG), starts=1)
    assert restarts[0] < ours.n_iter
    assert ours.log_likelihood == pytest.approx(theirs.log_likelihood, abs=1e-5)
    assert_frame_equal(theirs.model.score(remote), theirs.model.score(LOG))
    assert MODEL.fingerprint_of(remote).matches(MODEL.fingerprint_of(theirs.responses))


def test_shares_are_read_under_the_models_codebooks(client):
    graded = ls.Network.item_response(dict.fromkeys(MODEL.items, 3), "graded")
    remote = ls.Partitioned([WIDE[:50].cast(pl.Boolean)])
    assert graded.log_likelihood(remote) == pytest.approx(graded.log_likelihood(WIDE[:50] * 2))


def test_a_cluster_without_workers_is_given_up(monkeypatch):
    monkeypatch.setattr(cluster, "PATIENCE", 0.2)
    with (
        connect(n_workers=0, set_as_default=False) as empty,
        pytest.raises(ls.LearnspaceError, match="no worker"),
    ):
        ls.Partitioned([WIDE], client=empty)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ImportError, match="pip install distributed"):
        ls.Partitioned([WIDE])


def test_one_share_is_enough(client):
    ours, theirs = (MODEL.fit(one, starts=1) for one in (ls.Partitioned([WIDE]), WIDE))
    assert ours.log_likelihood == pytest.approx(theirs.log_likelihood)


@pytest.mark.parametrize(
    "model",
    [ls.KnowledgeTracing(by_problem=True, resource="kind"), ls.StructureTracing(MODEL.structure)],
    ids=["skills", "structure"],
)
def test_a_model_over_time_gives_the_same_on_a_cluster(client, model):
    log = LOG[:2400].with_columns(
        person=pl.int_range(2400) % 150,
        order=pl.int_range(2400).shuffle(1),
        skill=pl.col("item") < "c",
        kind=pl.int_range(2400) // 1000,
    )
    log = log.with_columns(group=pl.col("person") % 2)
    options = {"item": "item", "group": "group", "keep": ["kind"]}
    remote = ls.Partitioned(thirds(log), **options, shares=2, client=client)
    local = ls.Responses.from_long(log, **options)
    with pytest.warns(ls.ConvergenceWarning):
        ours, theirs = (model.fit(one, starts=1, max_iter=2) for one in (remote, local))
    assert_frame_equal(ours.model.parameters(), theirs.model.parameters())
    assert ours.n_people == 150
    assert ours.model.log_likelihood(remote) == pytest.approx(theirs.log_likelihood)
    assert_frame_equal(ours.model.predict(remote), ours.model.predict(local))
    np.testing.assert_allclose(ours.model.mastery(remote), ours.model.mastery(local))
