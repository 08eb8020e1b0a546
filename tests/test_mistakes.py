"""A wrong value for any argument of a public call ends in one of our errors."""

import annotationlib
import inspect
from functools import cache, partial

import polars as pl
import pytest

import learnspace as ls
from learnspace import nodes, rules, select, stop

pytestmark = pytest.mark.filterwarnings("ignore")

WRONG = [None, "nonsense", -1, 1.5, float("nan"), [7, None], {"nonsense": 1}, object()]
ITEMS, LINKS = list("abcdef"), [("a", "b"), ("b", "c"), ("a", "d")]
STRUCTURE = ls.Structure.from_prerequisites(LINKS, ITEMS)
QMATRIX = pl.DataFrame({"item": ITEMS, "x": [1, 1, 0, 0, 1, 1], "y": [0, 0, 1, 1, 1, 1]})
BLIM, NETWORK = ls.Blim(STRUCTURE), ls.Network.from_qmatrix(QMATRIX)
TRAIT, TRACER = ls.Network.item_response(ITEMS), ls.KnowledgeTracing(skills=["a"])
COURSE, MOVING = ls.Course(STRUCTURE, [(item, item) for item in ITEMS]), ls.StructureTracing(BLIM)
GDINA = ls.Network.from_qmatrix(QMATRIX, "gdina")
DYNAMIC = ls.DynamicNetwork(ls.Network.from_qmatrix(QMATRIX, skills="independent"))
WIDE = TRAIT.simulate(150, seed=1)
LOG = WIDE.with_row_index("person").unpivot(
    index="person", variable_name="item", value_name="correct"
)


@cache
def answers(model):
    return WIDE if model in (BLIM, NETWORK, GDINA, TRAIT) else model.simulate(20, seed=1)


@cache
def fit(model):
    return model.fit(answers(model), starts=1) if model is not COURSE else model.fit(answers(model))


@cache
def draws():
    return ls.sample_posterior(fit(NETWORK), 10, tune=10, chains=1)


#: A right value for each argument that has no default, or whose default would take long.
RIGHT = {
    **dict.fromkeys(["item", "skill", "first", "name", "variable"], "a"),
    **dict.fromkeys(["structure", "other"], STRUCTURE),
    **dict.fromkeys(["responses", "frame"], WIDE),
    **dict.fromkeys(["correct", "fails"], True),
    **dict.fromkeys(["model", "start"], BLIM),
    **dict.fromkeys(["base", "states"], ({"a"}, {"a", "b"})),
    "second": "b",
    "question": "a",
    "skills": None,
    "state": {"a"},
    "pairs": LINKS,
    "clauses": {"b": [["a"]]},
    "qmatrix": QMATRIX,
    "network": NETWORK,
    "n": 3,
    "starts": 1,
    "folds": 2,
    "at": None,
    "node": "x",
    "tree": {"x": ["y", "z"]},
    "correlations": pl.DataFrame({"x": [1.0, 0.5], "y": [0.5, 1]}),
    "quantity": lambda model: model.values[0],
}
EFFORTS = {"n", "starts", "folds", "draws", "tune", "chains", "replicates", "max_steps"}
MODEL = "fit log_likelihood mastery predict simulate unseen cross_validate save"
FIT = "standard_errors covariance bootstrap standard_error_of"


def cases():
    """A function that makes an object, the names of its calls, and their own right values."""
    yield (
        (lambda: ls),
        "Blim SimpleLearning Assessment Course StructureTracing KnowledgeTracing",
        {},
    )
    yield (lambda: ls), "DynamicNetwork learning check_identifiability mutual_information", {}
    yield (lambda: ls), "Responses design_study item_tree_analysis skill_graph", {}
    yield (lambda: BLIM), "save", {}
    yield (lambda: ls), "load from_json", {"text": BLIM.to_json()}
    yield (lambda: ls), "Query Quota", {"items": ITEMS}
    yield (lambda: ls), "write_structure read_structure write_scores", {}
    yield (lambda: ls), "write_qmatrix read_qmatrix", {}
    WIDE.write_csv("answers.csv")
    yield (lambda: ls), "read_responses", {"path": "answers.csv"}
    yield (lambda: ls), "write_network read_network", {"path": "file.bif"}
    checks = "check_items check_pairs check_people predictive_fit"
    yield (lambda: ls), checks, {"model": fit(BLIM)}
    links = "check_prerequisites suggest_prerequisites search_prerequisites cross_validate"
    yield (lambda: ls), links, {"fit": fit(BLIM), "max_steps": 1}
    yield (lambda: ls), "check_qmatrix pvaf chi_squared", {"fit": fit(NETWORK)}
    grouped = ls.Responses(WIDE.with_columns(group=pl.int_range(pl.len()) % 2), group="group")
    yield (lambda: ls), "check_dif", {"fit": TRAIT.fit(grouped)}
    shown = ls.Responses.from_long(LOG.with_columns(instance=pl.col("person") % 2))
    yield (lambda: ls), "check_instances", {"model": BLIM.fit(shown, starts=1)}
    yield (lambda: ls), "likelihood_ratio", {"simpler": fit(NETWORK), "richer": fit(BLIM)}
    fits = {"a": fit(BLIM), "b": fit(NETWORK)}
    yield (lambda: ls), "compare choose_model", {"fits": fits, "models": {"a": BLIM, "b": NETWORK}}
    yield (lambda: ls), "compare_designs", {"designs": {"a": {}}}
    yield (lambda: ls), "recovery_study", {"model": NETWORK, "sizes": [30], "replicates": 2}
    yield (lambda: ls), "check_posterior sample_prior", {"draws": draws()}
    yield (
        (lambda: ls),
        "sample_posterior",
        {"fit": fit(NETWORK), "draws": 10, "tune": 10, "chains": 1},
    )
    yield (lambda: ls.Responses), "from_long", {"frame": LOG, "item": "item", "correct": "correct"}
    builders = "from_prerequisites from_states from_base from_clauses from_skills"
    yield (lambda: ls.Structure), builders, {}
    yield (lambda: STRUCTURE), "atoms distance inner_fringe project sample", {"items": ["a"]}
    yield (lambda: ls.Network), "from_qmatrix item_response", {"items": ITEMS}
    queries = "posterior posteriors table parents classification_accuracy score given"
    yield (lambda: NETWORK), queries, {"variable": "x", "covariates": {}}
    for model in (BLIM, NETWORK, TRACER, DYNAMIC, MOVING, COURSE):
        own = {"responses": answers(model)} | ({"starts": None} if model is COURSE else {})
        yield (lambda model=model: model), MODEL, own
    yield (lambda: DYNAMIC), "trajectories transition unroll", {"responses": answers(DYNAMIC)}
    yield (lambda: COURSE), "revise learner", {}
    yield partial(fit, NETWORK), f"{FIT} goodness_of_fit m2 item_fit reliability report score", {}
    yield partial(fit, GDINA), "wald", {}
    yield partial(fit, TRAIT), "abilities plausible_values information", {"at": [0]}
    yield partial(ls.Assessment, BLIM), "record to_json", {}
    yield (lambda: ls.Assessment), "from_json", {"text": ls.Assessment(BLIM).to_json()}
    interview = {"question": (["a"], "b"), "text": ls.Query(ITEMS).to_json()}
    yield partial(ls.Query, ITEMS), "record save load from_json", interview
    taken = {"test": ls.Assessment(COURSE.learner())}
    yield COURSE.learner, "record chance mastery to_learn to_review next_item explain absorb", taken
    yield TRACER.learner, "record chance", {"skills": "a"}
    yield DYNAMIC.learner, "record chance advance absorb", {"test": ls.Assessment(NETWORK)}
    yield (lambda: ls.Learner), "from_json", {"model": COURSE, "text": COURSE.learner().to_json()}
    parts = "skill task context misconception trait traits joint higher_order hierarchy"
    yield (lambda: nodes), parts, {"rule": rules.dina("x"), "names": ITEMS, "skills": ITEMS}
    yield (lambda: rules), "table dina compensatory noisy_and at_least provided not_", {}
    for module in (select, stop):
        kinds = (
            name for name, own in vars(module).items() if inspect.isclass(own) and name[0] != "_"
        )
        names = [name for name in kinds if issubclass(getattr(module, name), module.Rule)]
        yield (lambda module=module: module), " ".join(set(names) - {"Rule"}), {}


def bare_errors(make, name, right):
    """What each mistake raises, where that is none of ours."""
    signature = inspect.signature(
        getattr(make(), name), annotation_format=annotationlib.Format.STRING
    )
    named = [own for own in signature.parameters.values() if "*" not in str(own).split(":")[0]]
    given = {
        own.name: right.get(own.name, "a")
        for own in named
        if own.default is own.empty or (own.name in EFFORTS and own.name in right)
    }
    getattr(make(), name)(**given)
    for own in named:
        for wrong in WRONG:
            try:
                made = getattr(make(), name)(**given | {own.name: wrong})
                if isinstance(made, select.Rule | stop.Rule):
                    ls.Assessment(
                        BLIM, **{"stop" if isinstance(made, stop.Rule) else "select": made}
                    )
            except ls.LearnspaceError, FileNotFoundError:
                pass
            except Exception as error:
                yield f"{name}({own.name}={wrong!r}): {error!r:.90}"


def test_a_mistaken_argument_gets_one_of_our_errors(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = [
        error
        for make, names, right in cases()
        for name in names.split()
        for error in bare_errors(make, name, RIGHT | {"path": "file.csv"} | right)
    ]
    assert not found, "\n".join(found)
