import itertools

import numpy as np
import polars as pl
import pytest
from naive import full_joint

import learnspace as ls
from learnspace import nodes, rules

ROWS = [[1, 0, 0], [0, 1, 0], [0, 0, 1]] * 3 + [[1, 1, 0], [1, 0, 1], [0, 1, 1], [1, 1, 1]]
QMATRIX = pl.DataFrame(
    [[f"q{at}", *row] for at, row in enumerate(ROWS)], schema=["item", "a", "b", "c"], orient="row"
)


def redrawn(network, seed):
    """The network with its free parameters moved, so that a fit has something to find."""
    return network.fit(network.simulate(400, seed), starts=1, smoothing=0.5).model


@pytest.mark.parametrize("seed", range(8))
def test_posteriors_match_pyagrum(seed):
    gum = pytest.importorskip("pyagrum")
    random, peer, parts, sizes = np.random.default_rng(seed), gum.BayesNet(), [], {}
    for at in range(14):
        name, parents = (
            f"v{at}",
            [f"v{one}" for one in random.permutation(at)[: random.integers(1, 4)]],
        )
        sizes[name] = int(random.integers(2, 5))
        table = random.dirichlet(np.ones(sizes[name]), [sizes[one] for one in parents])
        make = nodes.task if at > 6 else nodes.skill
        parts.append(
            make(
                name, rules.table(*parents, probabilities=table), sizes[name], ordered=bool(at % 2)
            )
        )
        peer.add(name, sizes[name])
        for parent in reversed(parents):
            peer.addArc(parent, name)
        peer.cpt(name)[:] = table
    evidence = {
        "v13": 1,
        "v8": 0,
        "v2": 1,
        "v12": random.random(sizes["v12"]).tolist(),
        "v4": random.random(sizes["v4"]).tolist(),
    }
    inference = gum.LazyPropagation(peer)
    inference.setEvidence(evidence)
    found = ls.Network(parts).posterior(evidence)
    assert found.keys() == sizes.keys()
    for name, probabilities in found.items():
        assert probabilities == pytest.approx(inference.posterior(name).toarray(), abs=1e-10)


def test_dina_is_the_blim_of_its_structure():
    frame = ls.Network.from_qmatrix(QMATRIX).simulate(3000, seed=1)
    dina, blim = (
        ls.Network.from_qmatrix(QMATRIX).fit(frame),
        ls.Blim(ls.Structure.from_skills(QMATRIX)).fit(frame),
    )
    assert dina.log_likelihood == pytest.approx(blim.log_likelihood, abs=1e-5)
    assert dina.items["slip"].to_numpy() == pytest.approx(blim.model.slip, abs=1e-4)
    assert dina.standard_errors().head(26)["se"].sort().to_numpy() == pytest.approx(
        blim.standard_errors().head(26)["se"].sort().to_numpy(), rel=1e-3
    )


def logistic(logit):
    return 1 / (1 + np.exp(-logit))


@pytest.mark.parametrize(
    ("rule", "formula"),
    [
        (rules.dino("a", "b", values={"slip": 0.1, "guess": 0.3}), lambda a, b: [0.3, 0.9][a or b]),
        (
            rules.compensatory("a", "b", values={"intercept": -1, "slope(a)": 1, "slope(b)": 2}),
            lambda a, b: logistic(a + 2 * b - 1),
        ),
        (
            rules.conjunctive("a", "b", values={"intercept": -1, "slope": 3}),
            lambda a, b: logistic(3 * a * b - 1),
        ),
        (
            rules.disjunctive("a", rules.not_("b"), values={"intercept": 0, "slope": 1}),
            lambda a, b: logistic(max(a, 1 - b)),
        ),
        (
            rules.inhibitor("a", gate=rules.at_least("b", 1), values={"intercept": 0, "slope": 2}),
            lambda a, b: logistic(2 * a * b),
        ),
        (
            rules.additive("a", "b", values={"guess": 0.2, "share(a)": 0.5, "share(b)": 0.25}),
            lambda a, b: 0.2 + 0.4 * a + 0.1 * b,
        ),
        (
            rules.noisy_and(
                "a", "b", values={"ceiling": 0.9, "strength(a)": 0.5, "strength(b)": 0.8}
            ),
            lambda a, b: 0.9 * 0.5 ** (1 - a) * 0.2 ** (1 - b),
        ),
        (
            rules.noisy_or("a", "b", values={"guess": 0.1, "strength(a)": 0.5, "strength(b)": 0.8}),
            lambda a, b: 1 - 0.9 * 0.5**a * 0.2**b,
        ),
        (rules.gate(rules.all_of("a", rules.is_level("b", 0))), lambda a, b: a * (1 - b)),
    ],
)
def test_each_rule_is_its_formula(rule, formula):
    table = ls.Network(nodes.skill("a"), nodes.skill("b"), nodes.task("x", rule)).table("x")
    assert table[..., 1] == pytest.approx(
        np.array([[formula(a, b) for b in (0, 1)] for a in (0, 1)])
    )


@pytest.mark.parametrize("rule", ["dina", "dino", "gdina", "acdm", "llm", "rrum", "noisy_or"])
def test_each_rule_is_recovered_and_stays_monotone(rule):
    start = ls.Network.from_qmatrix(QMATRIX, rule, "independent")
    truth = redrawn(start, 1)
    frame = truth.simulate(20_000, seed=2)
    fit = start.fit(frame, starts=2)
    assert 0 < 2 * (fit.log_likelihood - truth.log_likelihood(frame)) < 2 * fit.n_parameters
    for item in start.items:
        success = fit.model.table(item)[..., 1]
        assert success == pytest.approx(truth.table(item)[..., 1], abs=0.06)
        assert all((np.diff(success, axis=axis) >= -1e-12).all() for axis in range(success.ndim))


def test_small_samples_break_monotonicity_only_on_request():
    network = ls.Network.from_qmatrix(QMATRIX, "gdina")
    frame = ls.Network.from_qmatrix(QMATRIX).simulate(300, seed=1)
    safe, free = network.fit(frame, starts=1), network.fit(frame, starts=1, informative=False)
    assert (
        np.diff(safe.model.table("q12")[..., 1], axis=0).min()
        >= -1e-12
        > np.diff(free.model.table("q12")[..., 1], axis=0).min()
    )
    assert free.log_likelihood > safe.log_likelihood


def test_standard_errors_of_a_diagnostic_model_cover():
    truth, covered = ls.Network.from_qmatrix(QMATRIX, "llm"), []
    for seed in range(40):
        table = truth.fit(truth.simulate(4000, seed), starts=1).standard_errors()
        covered.append(
            truth.parameters()["value"].is_between(table["lower"], table["upper"]).mean()
        )
    assert 0.93 < np.mean(covered) < 0.97


@pytest.mark.parametrize(
    ("model", "levels", "n_parameters"), [("rasch", 2, 9), ("2pl", 2, 16), ("graded", 4, 32)]
)
def test_item_response_models_are_one_hidden_variable(model, levels, n_parameters):
    start = ls.Network.item_response(dict.fromkeys("abcdefgh", levels), model)
    truth = redrawn(start, 3)
    fit = start.fit(truth.simulate(20_000, seed=1), starts=1)
    assert fit.n_parameters == n_parameters
    assert fit.model.parameters()["value"].to_numpy() == pytest.approx(
        truth.parameters()["value"].to_numpy(), abs=0.2
    )


def test_forty_sparsely_linked_skills_fit():
    skills = [
        nodes.skill(f"s{at}", rules.table(f"s{(at - 1) // 2}") if at else None) for at in range(40)
    ]
    tasks = [
        nodes.task(f"q{at}", rules.dina(f"s{at % 40}", *[f"s{at % 40 // 2}"] * (at >= 80)))
        for at in range(120)
    ]
    truth = ls.Network(skills, tasks)
    frame = truth.simulate(1500, seed=1)
    fit = truth.fit(frame, starts=1, tol=1e-3)
    assert truth.cost.engine == "tree"
    assert 0 < fit.log_likelihood - truth.log_likelihood(frame) < fit.n_parameters
    assert fit.model.classification_accuracy(frame)["accuracy"].min() > 0.8


def test_a_hierarchy_of_skills_rules_profiles_out_at_any_size():
    for n in (3, 30):
        chain = ls.Structure.from_prerequisites(itertools.pairwise(f"s{at}" for at in range(n)))
        network = ls.Network(
            nodes.joint(chain), [nodes.task(f"q{at}", rules.dina(f"s{at}")) for at in range(n)]
        )
        assert network.posterior({"s2": True})["s0"] == pytest.approx([0, 1])
        result = ls.Assessment(network, stop=ls.stop.Questions(0)).result()
        assert result.ready_to_learn == chain.outer_fringe(result.state)


def test_scores_sum_contexts_out():
    network = ls.Network(
        nodes.higher_order(["a", "b"]),
        nodes.task("x", rules.dina("a")),
        nodes.task("y", rules.compensatory("a", "b"), 3),
        nodes.task("z", rules.table("b", "y")),
    )
    frame = pl.DataFrame(
        itertools.product([0, 1], [0, 1, 2], [0, 1]), schema=["x", "y", "z"], orient="row"
    )
    joint = full_joint(network).sum(axis=0).reshape(4, 12)
    assert network.log_likelihood(frame) == pytest.approx(np.log(joint.sum(axis=0)).sum())
    assert network.posteriors(frame, "a")[:, 1] == pytest.approx(
        joint[2:].sum(axis=0) / joint.sum(axis=0)
    )
    assert network.score(frame)["probability"].to_numpy() == pytest.approx(
        joint.max(axis=0) / joint.sum(axis=0)
    )


def test_wrong_options_reveal_a_misconception():
    options = ["0.15", "other", "0.5"]
    table = [[0.1, 0.1, 0.8], [0.8, 0.1, 0.1]]
    tasks = [
        nodes.task(
            f"q{at}",
            rules.table("longer", probabilities=table, share="options"),
            options,
            ordered=False,
        )
        for at in range(3)
    ]
    network = ls.Network(nodes.misconception("longer"), tasks)
    fit = network.fit(network.simulate(5000, seed=1))
    assert fit.n_parameters == 5
    assert fit.model.table("q2") == pytest.approx(np.array(table), abs=0.03)
    assert fit.score({"q0": ["0.15", "0.5"], "q1": ["0.15", None], "q2": [None, None]})[
        "state"
    ].to_list() == [["longer"], []]


def test_experts_values_can_be_fixed_or_weighed():
    def guess(**options):
        network = ls.Network(
            nodes.skill("a", rules.table(probabilities=[1, 0], fixed=True)),
            nodes.task("x", rules.dina("a", values={"guess": 0.2}, **options)),
        )
        return network.fit({"x": [1] * 6 + [0] * 4}).items["guess"][0]

    assert [guess(), guess(fixed="guess"), guess(weight=10)] == pytest.approx([0.6, 0.2, 0.4])


def test_fragments_join_by_name_and_keep_their_fitted_values():
    fitted = redrawn(ls.Network.from_qmatrix(QMATRIX), 1)
    larger = ls.Network(
        nodes.task("new", rules.table(rules.any_of("a", rules.all_of("b", "c")))),
        fitted,
        nodes.joint(["d", "e"]),
    )
    assert larger.table("q3") == pytest.approx(fitted.table("q3"))
    assert larger.posterior()["a"] == pytest.approx(fitted.posterior()["a"])
    assert larger.table("new")[..., 1].ravel() == pytest.approx([0.2, 0.2, 0.2] + [0.8] * 5)


def test_groups_stand_on_one_scale():
    start = ls.Network.item_response(list("abcdefgh"))
    frame, levels = start.simulate(12_000, seed=1, states=True)
    older = frame.filter(levels["ability"] > 20).with_columns(grade=pl.lit("b"), a=None, b=None)
    both = pl.concat(
        [start.simulate(6000, seed=2).with_columns(grade=pl.lit("a"), h=None), older],
        how="vertical_relaxed",
    )
    fit = start.fit(ls.Responses(both, group="grade"), starts=1, tol=1e-3)
    mean, sd = (fit.model.population()[column].to_numpy() for column in ("mean", "sd"))
    assert mean / sd[0] == pytest.approx([0, 0.92], abs=0.06)


A, X = nodes.skill("a"), nodes.task("x", rules.gate("a"))


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (
            lambda: ls.Network(
                nodes.skill("a", rules.table("b")), nodes.skill("b", rules.table("a"))
            ),
            '"a" -> "b" -> "a"',
        ),
        (
            lambda: ls.Network(
                A, nodes.task("x", rules.table("a", probabilities=[[0.5, 0.5], [0.5, 0.6]]))
            ),
            'row 1 of the table of "x"',
        ),
        (
            lambda: ls.Network(A, nodes.task("x", rules.table("a", probabilities=[0.5, 0.5]))),
            "2 rows",
        ),
        (lambda: ls.Network(A, nodes.task("x", rules.table())), '"x" has no skill'),
        (lambda: ls.Network(X), '"a", which is not in the network'),
        (lambda: ls.Network(A, nodes.skill("a", levels=3)), "defined twice"),
        (
            lambda: ls.Network(A, nodes.task("x", rules.dina("a", values={"slop": 0.1}))),
            'no parameter "slop"',
        ),
        (
            lambda: ls.Network(A, X).posterior({"a": 0, "x": 1}),
            '"x" has probability zero, given that on "a"',
        ),
        (lambda: ls.Network(A, X).posterior({"x": "maybe"}), "not a level of 'x'"),
        (lambda: ls.Network(nodes.joint(map(str, range(30)))), "30 variables"),
        (lambda: ls.Network.from_qmatrix(QMATRIX, "dinah"), "'dinah'"),
    ],
)
def test_errors_name_their_cause(build, cause):
    with pytest.raises(ls.LearnspaceError, match=cause):
        build()


def test_grains_nest_and_a_mean_is_a_term():
    task = nodes.task("q", rules.compensatory(rules.mean_of("add", "divide")))
    network = ls.Network(nodes.hierarchy({"maths": {"number": ["add", "divide"]}}), task)
    assert [network.parents(name) for name in ("number", "add")] == [("maths",), ("number",)]
    success = network.table("q")[..., 1]
    assert success[0, 0] < success[0, 1] == success[1, 0] < success[1, 1]
    assert network.posterior({"q": 1})["maths"][1] > network.posterior()["maths"][1]
