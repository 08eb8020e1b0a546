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
    "dynamic": ls.DynamicNetwork(ls.Network.from_qmatrix(QMATRIX)),
}
OVER_TIME = ("tracing", "structure_tracing", "dynamic")
#: Each check, as a call that gives a column of finite numbers.
CHECKS = {
    "predictive_fit": lambda fit: ls.predictive_fit(fit, selection="fixed").items["log_loss"],
    "check_items": lambda fit: ls.check_items(fit)["z"],
    "check_pairs": lambda fit: ls.check_pairs(fit)["z"],
    "check_instances": lambda fit: ls.check_instances(fit)["statistic"],
    "check_people": lambda fit: ls.check_people(fit, selection="fixed", n=9)["p_value"],
}


def few_draws(fit):
    with pytest.warns(ls.ConvergenceWarning):
        return ls.sample_posterior(fit, 10, tune=10, chains=1, target_accept=0.5)


@pytest.fixture(scope="module", params=MODELS)
def case(request):
    """A fit to a weighted log with missing and repeated answers, under a constraint."""
    instances = {item: range(2) for item in CHAIN.items}
    study = ls.design_study(
        MODELS["blim"], 400, instances=instances, select="random", stop=ls.stop.Questions(6)
    )
    person = pl.col("person")
    log = study.log.with_columns(weight=person % 2 + 1, instance=person // 2 % 2)
    responses = ls.Responses.from_long(log, order="order", instance="instance", weight="weight")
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


@pytest.mark.parametrize("check", CHECKS)
def test_every_model_can_be_checked(case, check):
    values = CHECKS[check](case[1])
    assert values.count() == len(values) > 0 and values.is_finite().all()


def test_every_model_has_draws_and_replicates(case):
    draws = few_draws(case[1])
    assert draws.summary().filter(parameter="guess")["upper"].max() <= 0.3
    assert np.isfinite(draws.dic) and ls.sample_prior(draws).values.shape == draws.values.shape
    people = draws.to_dict(log_likelihood=True)["log_likelihood"]["answers"]
    assert np.allclose(people.sum(axis=2), draws.log_likelihood)
    table = ls.check_posterior(draws, selection="fixed", n=3).table
    assert table["p_value"].null_count() == 0
    with pytest.raises(ls.DataError, match="not defined"):
        ls.chi_squared(case[1])


@pytest.mark.filterwarnings("ignore::learnspace.ConvergenceWarning")
def test_every_model_has_a_recovery_study(case):
    study = ls.recovery_study(case[1], [100], 2, starts=1, max_iter=30)
    assert study.summary().filter(parameter="slip")["rmse"].item() < 0.3


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(
        n_workers=1,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs=scheduler,
    ) as client:
        yield client


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.filterwarnings("ignore::learnspace.ConvergenceWarning")
def test_on_a_cluster_a_model_is_fitted_or_asks_for_one_machine(client, name):
    wide = MODELS["blim"].simulate(60, 1).with_row_index("person")
    log, model = (
        wide.unpivot(index="person", variable_name="item", value_name="correct"),
        MODELS[name],
    )
    remote = ls.Partitioned([log[:100], log[100:]], person="person", client=client, item="item")
    if name in OVER_TIME:
        assert model.predict(remote).equals(model.predict(log))
        with pytest.raises(ls.DataError, match="one machine"):
            ls.check_items(model, remote)
        return
    fit = model.fit(remote, starts=1, max_iter=2)
    assert fit.log_likelihood == pytest.approx(fit.model.log_likelihood(wide))
    for call in (ls.sample_posterior, ls.cross_validate, ls.chi_squared, *CHECKS.values()):
        with pytest.raises(ls.DataError, match="one machine"):
            call(fit)


@pytest.mark.parametrize(
    "task",
    [
        lambda fit, responses: fit.score(responses),
        lambda fit, _: ls.Assessment(fit),
        lambda fit, _: ls.check_identifiability(fit),
        lambda fit, _: ls.mutual_information(fit, "a", "c"),
        lambda fit, _: ls.design_study(fit, 5),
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
