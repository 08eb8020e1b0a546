"""What is asked of stored objects, and the script that stored them.

`python tests/stored.py FOLDER` under a release writes one of each kind of model, test, learner and
interview, and in `said.json` what that release said of them. The files are never written again.
"""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl

import learnspace as ls
from learnspace import nodes, rules


def _answer(turn):
    """A fixed run of answers, as positions among an item's levels."""
    return int(turn % 3 != 1)


def of_test(test):
    """The next four questions, with the marginals before each."""
    said = []
    while len(said) < 4 and (question := test.next_question()):
        said.append([question.item, question.instance, test.mastery().tolist()])
        test.record(question, _answer(len(said)))
    return [*said, test.mastery().tolist()]


def of_static_model(model):
    """For each group: forecasts from a few answers, and the course of a test."""
    said = {}
    for group in model.groups or [None]:
        frame = pl.DataFrame(
            {item: [0, None, n % 2] for n, item in enumerate(model.items)},
            schema=dict.fromkeys(model.items, pl.Int8),
        )
        if group is not None:
            frame = ls.Responses(frame.with_columns(group=pl.lit(group)), group="group")
        test = ls.Assessment(model, group=group, stop=ls.stop.Questions(9), seed=1)
        said[str(group)] = {
            "mastery": model.mastery(frame).tolist(),
            "predict": model.predict(frame).tolist(),
            "test": of_test(test),
        }
    return said


def of_model_over_time(model, log):
    frame = pl.DataFrame(log)
    return {
        "chance": model.predict(frame)["chance"].to_list(),
        "mastery": model.mastery(frame).tolist(),
    }


def of_learner(learner, asked, options):
    """The belief and the chance of an answer, before and after it."""
    said = [learner.mastery().tolist(), learner.chance(asked, **options.get("chance", {}))]
    learner.record(asked, True, **options.get("record", {}))
    if not isinstance(learner, ls.SkillLearner):
        learner.advance()
    return [*said, learner.mastery().tolist(), learner.chance(asked, **options.get("chance", {}))]


def of_interview(query):
    failed, item = query.next_question()
    return [list(failed), item, len(query.history), query.structure().n_states]


def ask(folder, name, how):
    """Opens the stored object `name` as `how` describes, and returns what it says."""
    path = folder / f"{name}.json"
    if how["kind"] == "static":
        return of_static_model(ls.load(path))
    if how["kind"] == "over time":
        return of_model_over_time(ls.load(path), how["log"])
    if how["kind"] == "interview":
        return of_interview(ls.Query.load(path))
    model, text = ls.load(folder / f"{how['model']}.json"), path.read_text()
    if how["kind"] == "test":
        return of_test(ls.Assessment.from_json(model, text, **how.get("options", {})))
    learner = getattr(ls, how["kind"]).from_json(model, text)
    return of_learner(learner, how["asked"], how.get("options", {}))


def _fitted(model, **options):
    return model.fit(model.simulate(300, seed=1), starts=1, **options).predictive


def _by_group(model):
    """A fit to two groups, of which one is stronger."""
    answers = model.simulate(400, seed=2)
    stronger = pl.sum_horizontal(pl.all()) + pl.int_range(pl.len()) % 5 > len(model.items) / 2 + 2
    grouped = answers.with_columns(group=pl.when(stronger).then(pl.lit("5")).otherwise(pl.lit("4")))
    return model.fit(ls.Responses(grouped, group="group"), starts=1).predictive


STRUCTURE = ls.Structure.from_prerequisites([("a", "b"), ("b", "c"), ("b", "d"), ("d", "e")])


def _blims():
    rates = {"slip": [0.05, 0.08, 0.11, 0.14, 0.17], "guess": [0.2, 0.16, 0.13, 0.1, 0.07]}
    levelled = ls.Blim(STRUCTURE, **rates, prior=ls.SimpleLearning(0.7, levels=3, spread=1.2))
    pairs = ls.Structure.from_prerequisites([(f"p{n:02}", f"q{n:02}") for n in range(11)])
    assert pairs.n_states > 100_000
    return {
        "blim-uniform": ls.Blim(STRUCTURE, **rates),
        "blim-uniform-large": ls.Blim(pairs, slip=np.linspace(0.05, 0.2, 22)),
        "blim-free": _fitted(ls.Blim(STRUCTURE)),
        "blim-simple-learning": ls.Blim(STRUCTURE, **rates, prior=ls.SimpleLearning(0.6)),
        "blim-levelled": _fitted(levelled),
        "blim-groups": _by_group(ls.Blim(STRUCTURE)),
        "blim-levelled-groups": _by_group(levelled),
        "blim-dont-know": ls.Blim(STRUCTURE, **rates, dont_know=[0.1, 0.2, 0.3, 0.4, 0.5]),
    }


def _networks():
    choice = rules.table(
        "error", probabilities=[[0.1, 0.2, 0.7], [0.8, 0.1, 0.1]], share="choice", weight=20
    )
    written = ls.Network(
        nodes.hierarchy({"fractions": ["compare", "add"]}),
        nodes.misconception("error", rules.table(rules.not_("add"))),
        nodes.context("diagram"),
        [nodes.task(f"order {n}", rules.dina("compare", share="order")) for n in range(3)],
        nodes.task("sum", rules.dina("add", values={"slip": 0.07, "guess": 0.21}, fixed=True)),
        [nodes.task(f"pizza {n}", rules.compensatory("add", "diagram")) for n in range(2)],
        nodes.task("explain", rules.conjunctive("compare", "add"), ["none", "partial", "full"]),
        [
            nodes.task(f"choose {n}", choice, ["added", "other", "right"], ordered=False)
            for n in range(2)
        ],
    )
    needs = np.vstack([np.eye(3, dtype=int)] * 2 + [[1, 1, 0], [0, 1, 1], [1, 1, 1]])
    items = list("pqrstuvwx")
    qmatrix = pl.DataFrame(needs, schema=list("abc")).insert_column(0, pl.Series("item", items))
    linear = ls.Structure.from_prerequisites([("a", "b"), ("b", "c")])
    names = ["dina", "dino", "disjunctive", "conjunctive", "gdina", "acdm", "llm", "rrum"]
    mixed = dict(zip(items, [*names, "noisy_or"], strict=True))
    irt = ls.Network.item_response
    return {
        "network-shared-fixed": _fitted(written),
        "network-gdina-hierarchy": _fitted(ls.Network.from_qmatrix(qmatrix, "gdina", linear)),
        "network-higher-order": _fitted(ls.Network.from_qmatrix(qmatrix, mixed, "higher_order")),
        "network-dina-groups": _by_group(ls.Network.from_qmatrix(qmatrix, "dina")),
        "network-rasch": _fitted(irt(items[:5], "rasch", points=11)),
        "network-2pl": _fitted(irt(items[:5], "2pl", points=11)),
        "network-2pl-groups": _by_group(irt(items, "2pl", points=11)),
        "network-graded": _fitted(irt({"p": 3, "q": 4, "r": 2, "s": 3}, "graded", points=11)),
    }


def _models_over_time():
    """Each model, with a log to forecast."""
    practice = ls.KnowledgeTracing(learn={"add": 0.25, "divide": 0.1}).simulate(150, 1, length=8)
    row = pl.int_range(pl.len())
    rich = practice.with_columns(
        item=pl.col("skill").cast(pl.String) + (row % 3).cast(pl.String),
        kind=pl.when(row % 5 < 2).then(pl.lit("video")).otherwise(pl.lit("drill")),
        group=pl.when(pl.col("person") % 2 == 0).then(pl.lit("x")).otherwise(pl.lit("y")),
    )
    detailed = ls.KnowledgeTracing(True, by_problem=True, resource="kind", groups=["x", "y"])
    network = ls.Network(
        nodes.skill("add"),
        nodes.skill("multiply"),
        nodes.task("sum", rules.dina("add")),
        nodes.task("table", rules.dina("multiply")),
        nodes.task("product", rules.dina("add", "multiply")),
    )
    moves = {"add": ls.learning("add", 0.3), "multiply": ls.learning("multiply", needs=["add"])}
    joint = {
        "dynamic-network": ls.DynamicNetwork(network, moves),
        "structure-tracing": ls.StructureTracing(STRUCTURE, learn=0.3),
        "structure-tracing-any": ls.StructureTracing(STRUCTURE, learn=0.4, moves="any"),
    }
    found = {
        "tracing-plain": (ls.KnowledgeTracing().fit(practice), practice),
        "tracing-detailed": (detailed.fit(rich, starts=2), rich),
    }
    for name, model in joint.items():
        log = model.simulate(200, seed=1, length=4, per_slice=2)
        found[name] = (model.fit(log, starts=1), log)
    return {
        name: (fit.predictive, log.filter(pl.col("person") < 2).to_dict(as_series=False))
        for name, (fit, log) in found.items()
    }


def _tests(models):
    """Each test, with the name of its model and the options of `to_json` and `from_json`."""
    instances = {item: [f"{item} {n}" for n in range(3)] for item in STRUCTURE.items}
    long = {"stop": ls.stop.Questions(9), "seed": 3}
    limits = {
        "quotas": [ls.Quota(["d", "e"], 2, 3)],
        "exclude": ["a"],
        "costs": {item: 1 + n / 4 for n, item in enumerate(STRUCTURE.items)},
        "budget": 20,
        "among_best": 2,
    }
    designs = {
        "test-quotas": ("blim-free", {"instances": instances, **limits}),
        "test-bank-left-out": ("blim-levelled", {"instances": instances}),
        "test-group": ("blim-groups", {"instances": instances, "group": "5"}),
        "test-dont-know": ("blim-dont-know", {"instances": instances}),
        "test-uniform-large": ("blim-uniform-large", {}),
        "test-network": ("network-shared-fixed", {"select": ls.select.InformationGain(["add"])}),
        "test-gdina-hierarchy": ("network-gdina-hierarchy", {}),
        "test-2pl-group": ("network-2pl-groups", {"group": "5"}),
    }
    for name, (model, design) in designs.items():
        test = ls.Assessment(models[model], **long, **design)
        for turn, special in enumerate([None, ls.SKIPPED, None]):
            question = test.next_question()
            if name == "test-dont-know" and turn == 2:
                special = ls.DONT_KNOW
            test.record(question, _answer(turn) if special is None else special)
        test.next_question()
        how = {"kind": "test", "model": model}
        if name == "test-bank-left-out":
            yield name, test.to_json(instances=False), how | {"options": {"instances": instances}}
        else:
            yield name, test.to_json(), how


def _learners(models):
    plain = models["tracing-plain"].learner()
    plain.record("add", True)
    plain.record(["add", "divide"], False)
    yield "learner-skill", plain, {"model": "tracing-plain", "asked": "add"}

    detailed = models["tracing-detailed"].learner(group="y")
    detailed.record("add", True, item="add1", resource="video")
    options = {"chance": {"item": "divide0"}, "record": {"item": "divide0", "resource": "drill"}}
    how = {"model": "tracing-detailed", "asked": "divide", "options": options}
    yield "learner-skill-detailed", detailed, how

    for name, model, style, items in [
        ("learner-joint", "dynamic-network", {}, ["sum", "product", "table"]),
        ("learner-factored", "dynamic-network", {"factored": True}, ["sum", "product", "table"]),
        ("learner-joint-structure", "structure-tracing", {}, ["a", "c", "b"]),
    ]:
        learner = models[model].learner(**style)
        learner.record(items[0], True)
        learner.advance()
        learner.record(items[1], False)
        yield name, learner, {"model": model, "asked": items[2]}


def store(folder):
    models = _blims() | _networks()
    index = {name: {"kind": "static"} for name in models}
    for name, (model, log) in _models_over_time().items():
        models[name], index[name] = model, {"kind": "over time", "log": log}
    texts = {name: model.to_json() for name, model in models.items()}
    for name, text, how in _tests(models):
        texts[name], index[name] = text, how
    for name, learner, how in _learners(models):
        texts[name], index[name] = learner.to_json(), how | {"kind": type(learner).__name__}
    query = ls.Query(list("abcd"))
    for turn in range(5):
        query.record(query.next_question(), turn % 3 == 0)
    texts["interview"], index["interview"] = query.to_json(), {"kind": "interview"}

    for name, text in texts.items():
        (folder / f"{name}.json").write_text(text)
    lines = [
        f"{json.dumps(name)}: {json.dumps(how | {'said': ask(folder, name, how)})}"
        for name, how in index.items()
    ]
    (folder / "said.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    store(Path(sys.argv[1]))
