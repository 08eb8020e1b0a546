"""A parameter is known by its name, and counts only if it can affect an answer."""

from itertools import permutations

import numpy as np
import polars as pl
import pytest

import learnspace as ls
from learnspace import nodes, rules

SMALL = ls.Structure.from_prerequisites([("a", "b"), ("b", "c"), ("a", "d")])
ANSWERS = ls.Blim(SMALL).simulate(300, 1)
CHAIN = ls.Structure.from_prerequisites([("x", "y")])
QMATRIX = pl.DataFrame({"item": list("abcdefghijkl"), "x": [1, 0, 1] * 4, "y": [0, 1, 1] * 4})


def sharing(name, **options):
    return nodes.task(name, rules.dina("x", share="s", **options))


def test_a_shared_parameter_takes_the_settings_of_all_its_nodes():
    tasks = [
        sharing("a", values={"slip": 0.05, "guess": 0.1}),
        sharing("b", values={"slip": 0.3}, fixed="slip"),
        sharing("c", values={"guess": 0.3}),
    ]
    for parts in permutations(tasks):
        model = ls.from_json(ls.Network(nodes.skill("x"), parts).to_json())
        assert model.table("a") == pytest.approx(np.array([[0.8, 0.2], [0.3, 0.7]]))
        assert model.fit(ANSWERS, starts=1).items["slip"].to_list() == [0.3] * 3


def test_a_shared_parameter_answers_to_each_of_its_names():
    model = ls.Network(nodes.skill("x"), sharing("a"), sharing("b"))
    assert (
        model.fit(ANSWERS, starts=1, fixed={("slip", "b"): 0.3}).items["slip"].to_list()
        == [0.3] * 2
    )
    with pytest.raises(ls.ModelError, match=r"both 0\.1 and 0\.2"):
        model.fit(ANSWERS, fixed={"slip": {"a": 0.1, "b": 0.2}})
    with pytest.raises(ls.ModelError, match=r"both 0\.1 and 0\.2"):
        ls.Network(
            nodes.skill("x"),
            (sharing(n, values={"slip": p}, fixed=True) for n, p in [("a", 0.1), ("b", 0.2)]),
        )


def test_networks_bring_their_values_in_any_order():
    one, other = (
        ls.Network(nodes.skill("x"), sharing(item)).fit(ANSWERS, starts=1).model for item in "ac"
    )
    for name in "acx":
        assert (ls.Network(one, other).table(name) == ls.Network(other, one).table(name)).all()
    assert (ls.Network(sharing("b"), one).table("b") == one.table("a")).all()


def test_a_narrower_name_overrides_a_wider_one_in_any_order():
    for given in permutations([("slip", 0.2), (("slip", "b"), 0.05)]):
        fit = ls.Blim(SMALL).fit(ANSWERS, starts=1, fixed=dict(given))
        assert fit.model.slip.tolist() == [0.05 if item == "b" else 0.2 for item in SMALL.items]


def test_values_for_a_fixed_prior_are_used():
    prior = [0.4, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1]
    fit = ls.Blim(SMALL).fit(ANSWERS, starts=1, fixed={"prior": prior})
    assert fit.model.state_probabilities() == pytest.approx(prior)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed": {"prior": 0.3}}, "has 0 parameters"),
        ({"fixed": {"slip": [0.1, 0.2]}}, "2 values"),
        ({"fixed": {"slip": "low"}}, "expected a number"),
        ({"fixed": {"guess": 0.6, "slip": 0.5}}, "add up to 1 or more"),
        ({"fixed": [{}]}, "fixed must list"),
        ({"fixed": 3}, "fixed must list"),
        ({"fixed": [("slip", "a", "north")]}, "in the group 'north'"),
        ({"tied": [3]}, "tied must list"),
        ({"bounds": ["slip"]}, "bounds must be a mapping"),
        ({"bounds": {"slip": ("a", 1)}}, "must be a pair"),
    ],
)
def test_mistaken_constraints_are_named(options, message):
    with pytest.raises(ls.ModelError, match=message):
        ls.Blim(SMALL).fit(ANSWERS, **options)


def test_rows_that_a_hierarchy_rules_out_are_no_parameters():
    answers = ls.Network.from_qmatrix(QMATRIX, "dina", CHAIN).simulate(1000, seed=1)
    ordered, free = (
        ls.Network.from_qmatrix(QMATRIX, "gdina", skills).fit(answers, starts=1)
        for skills in (CHAIN, None)
    )
    assert ordered.n_parameters == 8 * 2 + 4 * 3 + 2
    assert ls.likelihood_ratio(ordered, free).df == 5
    assert "success(0,1)" not in ordered.model.parameters()["parameter"]
    table = ls.from_json(ordered.model.to_json()).table("c")
    assert (table[0, 1] == table[0, 0]).all() and (table == ordered.model.table("c")).all()


def test_a_gate_rules_out_rows_of_skills_and_of_options():
    given = [[0.9, 0.1], [0.6, 0.4], [0.5, 0.5], [0.1, 0.9]]
    model = ls.Network(
        nodes.skill("x"),
        nodes.skill("copy", rules.gate("x")),
        nodes.skill("z", rules.table("x", "copy")),
        nodes.task("a", rules.table("x", "copy"), ordered=False),
        nodes.task("b", rules.table("x", "copy", probabilities=given)),
        nodes.task("c", rules.table("z")),
    )
    fit = model.fit(ANSWERS, starts=1)
    assert fit.n_parameters == 1 + 4 * 2
    assert fit.model.table("b")[0, 1] == pytest.approx(given[1])


def test_gdina_on_ecpe_with_the_linear_hierarchy_has_68_parameters(reference):
    answers, qmatrix = (reference("ecpe").csv(f"{name}.csv") for name in ("responses", "qmatrix"))
    linear = ls.Structure.from_prerequisites([("skill3", "skill2"), ("skill2", "skill1")])
    assert (
        ls.Network.from_qmatrix(qmatrix, "gdina", linear).fit(answers, starts=1).n_parameters == 68
    )


def test_means_on_a_tie_round_up():
    a, b = nodes.skill("a", levels=4), nodes.skill("b", levels=4)
    table = ls.Network(a, b, nodes.skill("c", rules.gate(rules.mean_of("a", "b")), 4)).table("c")
    assert [table[k, k + 1].argmax() for k in range(3)] == [1, 2, 3]


NETWORK = ls.Network(nodes.skill("x"), sharing("a"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rules.dina("x", values=3), "values must be"),
        (lambda: rules.dina("x", values={"slip": np.nan}), "the value of 'slip'"),
        (lambda: rules.dina("x", fixed=3), "fixed must be"),
        (lambda: rules.dina("x", weight="heavy"), "weight must be"),
        (lambda: rules.dina("x", share=3), "share must be"),
        (lambda: ls.Network.from_qmatrix(QMATRIX, levels=3), "levels must be"),
        (lambda: ls.Network.item_response(["a", "a"]), "more than once"),
        (lambda: NETWORK.posterior({"a": ["low", "high"]}), "soft evidence on 'a'"),
        (lambda: NETWORK.posterior({"a": {0: None}}), "soft evidence on 'a'"),
        (lambda: NETWORK.population(), "needs a model with a trait"),
    ],
)
def test_mistaken_parts_of_a_network_are_named(call, message):
    with pytest.raises(ls.LearnspaceError, match=message):
        call()
