"""Results do not depend on how the answers, or the model, are written down."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import learnspace as ls
from learnspace import nodes, rules

ITEMS = list("abcd")
LINKS = [("a", "b"), ("a", "c"), ("c", "d")]
SLIP = {"a": 0.05, "b": 0.1, "c": 0.15, "d": 0.2}
NEEDS = {"a": ["x"], "b": ["y"], "c": ["x", "y"], "d": ["y"]}
#: Names that differ in their order, and that a careless reader would take for numbers or patterns.
RENAMED = {"a": "zé 1", "b": "^b.*$", "c": "007", "d": "1.50", "x": "y", "y": "x"}
SAME = {name: name for name in RENAMED}
quick = settings(max_examples=4, derandomize=True, deadline=None, database=None)


def blim(items, name, **options):
    links = [(name[one], name[other]) for one, other in LINKS]
    structure = ls.Structure.from_prerequisites(links, [name[item] for item in items])
    return ls.Blim(structure, {name[item]: slip for item, slip in SLIP.items()}, 0.2, **options)


def levelled(items, name):
    return blim(items, name, prior=ls.SimpleLearning(0.7, 3))


def unsure(items, name):
    return blim(items, name, dont_know=0.25)


def network(items, name):
    def task(item):
        rule = rules.dina(*(name[skill] for skill in NEEDS[item]), values={"slip": SLIP[item]})
        return nodes.task(name[item], rule)

    parts = [nodes.skill(name["x"]), nodes.skill(name["y"], rules.table(name["x"]))]
    parts += map(task, items)
    return ls.Network(parts if items[0] == "a" else parts[::-1])


def diagnostic(items, name):
    skills = "xy" if items[0] == "a" else "yx"
    marks = {name[skill]: [int(skill in NEEDS[item]) for item in items] for skill in skills}
    return ls.Network.from_qmatrix({"item": [name[item] for item in items]} | marks, "gdina")


def graded(items, name):
    levels = {"a": [0, 1], "b": [1, 2, 3], "c": ["none", "part", "full"], "d": 4}
    return ls.Network.item_response({name[item]: levels[item] for item in items}, "graded")


def tracing(items, name):
    return ls.KnowledgeTracing(True, slip={name[item]: SLIP[item] for item in items})


def structure_tracing(items, name):
    return ls.StructureTracing(blim(items, name))


def dynamic(items, name):
    changes = {name[skill]: ls.learning(name[skill], 0.3) for skill in "xy"}
    return ls.DynamicNetwork(network(items, name), changes)


STATIC = [blim, levelled, unsure, network, diagnostic, graded]
OVER_TIME = [tracing, structure_tracing, dynamic]
every_kind = pytest.mark.parametrize("kind", STATIC + OVER_TIME)
seeds = st.integers(0, 10**6)


def log_of(kind, seed):
    """A log with gaps, in which each person has an answer."""
    model = kind(ITEMS, SAME)
    if kind in STATIC:
        wide = model.simulate(25, seed).with_row_index("person")
        log = wide.unpivot(index="person", variable_name="item", value_name="correct")
    else:
        log = model.simulate(25, seed, length=3).select("person", "order", "item", "correct")
    is_kept = np.random.default_rng(seed).random(log.height) < 0.8
    return log.filter(pl.Series(is_kept) | (pl.col("item") == "a")).sort(
        "person", maintain_order=True
    )


def results(model, answers, people=None, name=SAME):
    """The log-likelihood before and after three steps of EM, then mastery by person and name."""
    with pytest.warns(ls.ConvergenceWarning):
        fit = model.fit(answers, accelerate=False, starts=1, max_iter=3, tol=0)
    skills = model.items if isinstance(model, ls.Blim) else model.skills
    back = {new: old for old, new in name.items()}
    mastery = fit.model.mastery(answers)[:, np.argsort([back.get(one, one) for one in skills])]
    mastery = mastery if people is None else mastery[np.argsort(people)[:25]]
    return [model.log_likelihood(answers), fit.log_likelihood, *mastery.ravel()]


def same(expected):
    return pytest.approx(expected, rel=1e-6, abs=1e-8)


@every_kind
@quick
@given(seeds, st.permutations(ITEMS))
def test_the_order_of_items_parts_and_rows_changes_nothing(kind, seed, items):
    log = log_of(kind, seed)
    shuffled = log.sample(fraction=1, shuffle=True, seed=seed)
    people = shuffled["person"].unique(maintain_order=True)
    assert results(kind(items, SAME), shuffled, people) == same(results(kind(ITEMS, SAME), log))


@every_kind
@quick
@given(seeds)
def test_renaming_changes_nothing(kind, seed):
    log = log_of(kind, seed)
    renamed = log.with_columns(pl.col("item").replace(RENAMED), person=pl.format("p{}", "person"))
    found = results(kind(ITEMS, RENAMED), renamed, name=RENAMED)
    assert found == same(results(kind(ITEMS, SAME), log))


@every_kind
@quick
@given(seeds, st.sampled_from(["csv", "parquet", "pandas", "lazy", "responses"]), st.booleans())
def test_the_form_of_the_answers_changes_nothing(kind, seed, form, is_wide):
    model, log = kind(ITEMS, SAME), log_of(kind, seed)
    is_wide = is_wide and kind in STATIC
    frame = log.pivot("item", index="person", values="correct") if is_wide else log
    categories = {item: own.numbers for item, own in getattr(model, "codebooks", {}).items()}
    with tempfile.TemporaryDirectory() as folder:
        if form in ("csv", "parquet"):
            getattr(frame, f"write_{form}")(path := Path(folder, f"answers.{form}"))
            answers = ls.read_responses(path, categories=categories)
        elif form == "responses":
            read = ls.Responses if is_wide else ls.Responses.from_long
            answers = read(frame, person="person", categories=categories)
        elif form == "pandas":
            answers = pytest.importorskip("pandas").DataFrame(frame.to_dict(as_series=False))
        else:
            answers = frame.lazy()
    assert results(model, answers) == same(results(model, log))


@every_kind
@quick
@given(seeds, st.sets(st.integers(0, 24), min_size=1))
def test_a_weight_of_two_is_a_repeated_person(kind, seed, twice):
    model, log = kind(ITEMS, SAME), log_of(kind, seed)
    is_twice = pl.col("person").is_in(list(twice))
    repeated = pl.concat([log, log.filter(is_twice).with_columns(pl.col("person") + 25)])
    weighted = ls.Responses.from_long(
        log.with_columns(n=1 + is_twice), weight="n", categories=getattr(model, "codebooks", None)
    )
    people = repeated["person"].unique(maintain_order=True)
    assert results(model, weighted) == same(results(model, repeated, people))
    assert model.fingerprint_of(weighted).matches(model.fingerprint_of(model.read(repeated, None)))


@every_kind
@quick
@given(seeds)
def test_saving_and_loading_changes_nothing(kind, seed):
    log = log_of(kind, seed)
    with pytest.warns(ls.ConvergenceWarning):
        model = kind(ITEMS, RENAMED).fit(
            log := log.with_columns(pl.col("item").replace(RENAMED)), starts=1, max_iter=1, tol=0
        )
    opened = ls.from_json(model.model.to_json())
    assert results(opened, log) == same(results(model.model, log))
