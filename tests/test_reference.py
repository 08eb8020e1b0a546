"""Against the answers of pks, kstMatrix, CDM and pyAgrum on real data."""

import numpy as np
import polars as pl
import pytest

import learnspace as ls

BLIMS = [
    ("doignon_falmagne7", 0),
    ("endm", 0),
    ("endm", 1),
    ("chess", 0),
    ("chess", 1),
    ("chess", 2),
    ("probability", 0),
    ("probability", 1),
]


@pytest.fixture(params=BLIMS, ids=lambda case: f"{case[0]}-{case[1]}")
def blim_set(request, reference):
    data = reference(request.param[0])
    expected = list(data.expected["structures"].values())[request.param[1]]
    return (
        ls.Structure.from_states(data.csv(expected["states_file"])),
        data.csv("responses.csv"),
        expected,
    )


def assert_parameters(model, expected, tolerance):
    states = ["".join(map(str, row)) for row in model.structure.states().astype(int)]
    assert model.slip == pytest.approx([expected["beta"][q] for q in model.items], abs=tolerance)
    assert model.guess == pytest.approx([expected["eta"][q] for q in model.items], abs=tolerance)
    assert model.state_probabilities() == pytest.approx(
        [expected["P.K"][state] for state in states], abs=tolerance
    )


@pytest.mark.parametrize("steps", [1, 10])
def test_em_steps_match_pks(blim_set, steps):
    structure, responses, expected = blim_set
    with pytest.warns(ls.ConvergenceWarning):
        fit = ls.Blim(structure).fit(responses, accelerate=False, starts=1, max_iter=steps, tol=0)
    assert fit.n_iter == steps
    assert fit.trace[0] == pytest.approx(expected["em_steps"]["loglik_at_start"])
    assert_parameters(fit.model, expected["em_steps"][f"after_{steps}"], 1e-5)


def test_default_fit_reaches_the_best_of_pks(blim_set):
    structure, responses, expected = blim_set
    best = expected["random_starts"]["best_loglik_with_beta_plus_eta_below_1"]
    fits = [ls.Blim(structure).fit(responses, seed=seed) for seed in range(20)]
    assert sum(fit.log_likelihood >= best - 1e-3 for fit in fits) >= 19
    assert fits[0].n_parameters == expected["blim"]["ML"]["npar"]


@pytest.mark.parametrize(("method", "tolerance"), [("MD", 2e-6), ("MDML", 1e-3)])
def test_minimum_discrepancy_matches_pks(blim_set, method, tolerance):
    structure, responses, expected = blim_set
    fit = ls.Blim(structure).fit(responses, method=method.lower())
    assert_parameters(fit.model, expected["blim"][method], tolerance)
    assert fit.log_likelihood == pytest.approx(expected["blim"][method]["loglik"], abs=0.01)
    assert fit.g2 == pytest.approx(expected["blim"][method]["G2"], abs=0.02)


def test_rank_and_gradedness_match_pks(blim_set):
    structure, _, expected = blim_set
    found = ls.check_identifiability(structure)
    assert (found.rank, found.n_parameters) == (
        expected["jacobian"]["rank"],
        expected["jacobian"]["npar"],
    )
    assert len(found.trade_offs) == found.n_parameters - found.rank
    assert list(found.forward_graded) == expected["forward_graded"]
    assert list(found.backward_graded) == expected["backward_graded"]
    assert structure.is_knowledge_space == expected["closed_under_union"]


def test_simple_learning_reaches_pks(blim_set):
    structure, responses, expected = blim_set
    if "ML" not in expected.get("slm", {}):
        assert not structure.is_learning_space
        return
    fit = ls.Blim(structure, prior=ls.SimpleLearning()).fit(responses)
    assert fit.log_likelihood >= expected["slm"]["ML"]["loglik"] - 1e-3


@pytest.mark.parametrize("name", ["cad", "readwrite"])
def test_bases_give_the_stored_states(reference, name):
    data = reference(name)
    for expected in data.expected["bases"].values():
        structure = ls.Structure.from_base(data.csv(expected["base_file"]))
        assert structure.n_states == expected["n_states"]
        assert len(structure.states()) == expected["n_states"]
        assert structure.is_well_graded == expected["well_graded"]


@pytest.mark.parametrize(("skills", "states"), [("qmatrix", "k1"), ("skillmap_k2", "k2")])
def test_skill_maps_give_the_stored_states(reference, skills, states):
    data = reference("probability")
    stored = ls.Structure.from_states(data.csv(f"states_{states}.csv"))
    assert (
        ls.Structure.from_skills(data.csv(f"{skills}.csv")).distance(stored).symmetric_difference
        == 0
    )


def curriculum(data, case):
    links = data.csv("prerequisites.csv", infer_schema_length=0)
    items = list(data.expected[case]["prior_mastery"])
    links = links.filter(pl.col("prerequisite").is_in(items) & pl.col("item").is_in(items))
    return ls.Structure.from_prerequisites(
        links.filter(strength="hard") if case.endswith("hard") else links, items
    )


@pytest.mark.parametrize(
    ("name", "case"),
    [
        ("marble", "mathematics_hard"),
        ("marble", "everything_hard"),
        ("marble", "english_all"),
        ("metacademy", "all"),
    ],
)
def test_curricula_are_exact(reference, name, case):
    data = reference(f"curricula/{name}")
    expected, structure = data.expected[case], curriculum(data, case)
    assert structure.n_states == int(expected["n_states"])
    test = ls.Assessment(ls.Blim(structure, expected["slip"], expected["guess"], "uniform"))
    assert test.mastery() == pytest.approx(
        [expected["prior_mastery"][q] for q in structure.items], abs=1e-9
    )
    for item, correct in expected["answers"].items():
        test.record(item, correct)
    assert test.mastery() == pytest.approx(
        [expected["posterior_mastery"][q] for q in structure.items], abs=1e-9
    )
    assert test.result().state in structure


@pytest.mark.parametrize("rule", ["DINA", "DINO", "GDINA", "ACDM"])
@pytest.mark.parametrize("name", ["fraction_subtraction", "ecpe", "timss11"])
def test_diagnostic_models_reach_cdm(reference, name, rule):
    data = reference(name)
    models = data.expected["models"]
    expected = models[f"{rule}_looser_tolerance"] if "skipped" in models[rule] else models[rule]
    network = ls.Network.from_qmatrix(data.csv(data.expected["qmatrix_file"]), rule)
    fit = network.fit(data.csv("responses.csv"), informative=expected["monotone"])
    assert fit.n_parameters == expected["npar"]
    assert fit.log_likelihood >= expected["loglik"] - 1e-3 or not expected.get("additive", True)


def test_a_linear_hierarchy_reaches_cdm(reference):
    data = reference("ecpe")
    expected = data.expected["models"]["linear_hierarchy"]
    skills = ls.Structure.from_prerequisites([("skill3", "skill2"), ("skill2", "skill1")])
    network = ls.Network.from_qmatrix(data.csv("qmatrix.csv"), "gdina", skills)
    fit = network.fit(data.csv("responses.csv"), informative=expected["monotone"])
    assert fit.log_likelihood >= expected["loglik"] - 1e-3
    assert np.all(np.diff(fit.model.prevalence()["probability"]) > 0)
