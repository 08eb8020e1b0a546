"""Every model with every task: it works, or it says why it cannot."""

import pickle

import numpy as np
import polars as pl
import pytest

import learnspace as ls

CHAIN = ls.Structure.from_prerequisites([("a", "b"), ("b", "c"), ("b", "d")])
QMATRIX = pl.DataFrame({"item": list("abcd"), "s": [1, 1, 0, 0], "t": [0, 0, 1, 1]})
MODELS = {
    "blim": ls.Blim(CHAIN),
    "levels": ls.Blim(CHAIN, prior=ls.SimpleLearning(levels=2)),
    "network": ls.Network.from_qmatrix(QMATRIX),
    "tracing": ls.KnowledgeTracing(),
    "structure_tracing": ls.StructureTracing(ls.Blim(CHAIN)),
}
OVER_TIME = ("tracing", "structure_tracing")


@pytest.fixture(scope="module", params=MODELS)
def case(request):
    """A fit to a weighted log with missing and repeated answers, under a constraint."""
    instances = {item: range(2) for item in CHAIN.items}
    study = ls.design_study(
        MODELS["blim"], 400, instances=instances, select="random", stop=ls.stop.Questions(6)
    )
    log = study.log.with_columns(weight=pl.col("person") % 2 + 1)
    responses = ls.Responses.from_long(log, order="order", weight="weight")
    return (
        request.param,
        MODELS[request.param].fit(responses, starts=1, bounds={"guess": (0, 0.3)}),
        responses,
    )


def test_every_model_fits_saves_and_has_errors(case, tmp_path):
    _, fit, responses = case
    assert fit.n_people == 600 and fit.items["guess"].max() <= 0.3
    fit.save(tmp_path / "model.json")
    assert ls.load(tmp_path / "model.json").log_likelihood(
        responses
    ) == fit.predictive.log_likelihood(responses)
    assert pickle.loads(pickle.dumps(fit)).summary() == fit.summary()
    assert np.isfinite(fit.mastery(responses)).all()
    for table in (fit.standard_errors(), fit.bootstrap(4)):
        assert table["se"].drop_nulls().is_finite().all() and table["se"].count() > 0
    with pytest.raises(ls.DataError, match="not defined"):
        fit.goodness_of_fit()


def test_every_model_can_be_cross_validated(case):
    table = ls.compare({"fit": case[1]}, folds=2)
    assert 0.3 < table["log_loss"].item() < np.log(2)


@pytest.mark.parametrize(
    "task",
    [
        lambda fit, responses: fit.score(responses),
        lambda fit, _: ls.Assessment(fit),
        lambda fit, _: ls.check_identifiability(fit),
        lambda fit, _: ls.check_items(fit),
    ],
)
def test_tasks_for_knowledge_at_one_time_refuse_models_of_learning(case, task):
    name, fit, responses = case
    if name in OVER_TIME:
        with pytest.raises(ls.ModelError, match=type(fit.model).__name__):
            task(fit, responses)
    else:
        assert task(fit, responses) is not None


@pytest.mark.parametrize("ending", ["c,1", "Total"])
def test_a_file_that_is_cut_short_or_has_a_footer_is_refused(tmp_path, ending):
    (tmp_path / "answers.csv").write_text(f"person,x,y\na,1,0\nb,0,\n{ending}\n")
    with pytest.raises(ls.DataError, match="last row"):
        ls.read_responses(tmp_path / "answers.csv")
