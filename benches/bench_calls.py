"""Every public call that does work, on a tiny, a typical and a ten times larger input.

Beside each stands a peer or a baseline. `Passes(n)` is n numpy E-steps, as the least that a numpy
version of the call would need. `CALLS=text` picks the calls whose names hold that text.
"""

import itertools
import os
import tempfile
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import baselines
import numpy as np
import polars as pl
from bench_listed import peer_structure
from harness import alone, duration, measured, timed
from knowledgespaces import api, estimation, io, metrics, query
from workloads import curriculum, random_order

import learnspace as ls

warnings.simplefilter("ignore")

COLUMNS = ["Call", "Tiny", "Typical", "Ten times", "MB", "Against", "Ratios"]
#: Items and most states; the same for calls on structures alone; topics; people.
SIZES = [
    ((6, 20), (6, 20), 12, 200),
    ((18, 300), (16, 500), 200, 10_000),
    ((18, 300), (20, 5000), 200, 100_000),
]


@dataclass
class Passes:
    n: int

    def __str__(self):
        return "1 pass" if self.n == 1 else f"{self.n:,} passes"


class World:
    """The inputs of one size, made at their first use."""

    def __init__(self, size, folder):
        listed, bare, self.topics, self.n = SIZES[size]
        self.folder, random = Path(folder), np.random.default_rng(41)
        self.items, self.pairs = random_order(*bare, seed=41)
        self.states = self.order().states()
        self.sets = [frozenset(itertools.compress(self.items, row)) for row in self.states]
        self.state = self.sets[len(self.sets) // 2]
        self.other = ls.Structure.from_prerequisites(self.pairs[:-1], self.items)
        items, pairs = random_order(*listed, seed=42)
        structure = ls.Structure.from_prerequisites(pairs, items)
        slip, guess = random.uniform(0.03, 0.2, (2, len(items)))
        self.model = ls.Blim(structure, slip, guess, random.dirichlet([2] * structure.n_states))
        self.frame = self.model.simulate(self.n, seed=41)
        self.array = self.frame.to_numpy()
        self.long = self.frame.with_row_index("person").unpivot(
            index="person", variable_name="item", value_name="correct"
        )
        skills = len(items) // 3
        needs = np.eye(skills)[np.arange(len(items)) % skills] + (
            random.random((len(items), skills)) < 0.2
        )
        self.qmatrix = pl.DataFrame((needs > 0).astype(int)).insert_column(0, pl.Series(items))
        self.network = ls.Network.from_qmatrix(self.qmatrix)
        self.scripts = self.network.simulate(self.n, seed=41)
        self.tracer = ls.KnowledgeTracing(skills=["a", "b", "c"])
        self.practice = self.tracer.simulate(self.n, seed=41)

    def order(self):
        return ls.Structure.from_prerequisites(self.pairs, self.items)

    def listed(self):
        return ls.Structure.from_states(self.states, self.items)

    def path(self, name):
        return self.folder / name

    def written(self, name, write):
        if not self.path(name).exists():
            write(self.path(name))
        return self.path(name)

    @cached_property
    def peer(self):
        return peer_structure(self.order())

    @cached_property
    def other_peer(self):
        return peer_structure(self.other)

    @cached_property
    def fit(self):
        return self.model.fit(self.frame, starts=1)

    @cached_property
    def network_fit(self):
        return self.network.fit(self.scripts, starts=1)

    @cached_property
    def additive(self):
        model = ls.Network.from_qmatrix(self.qmatrix, "llm", "higher_order")
        return model, model.simulate(self.n, seed=41)

    @cached_property
    def sheet(self):
        """Answers from one trait, by two groups."""
        frame = ls.Network.item_response(self.model.items).simulate(self.n, seed=41)
        return frame.with_columns(group=pl.int_range(pl.len()) % 2)

    @cached_property
    def grouped(self):
        return ls.Responses(self.sheet, group="group")

    @cached_property
    def trait_fit(self):
        return fit_trait(self)

    @cached_property
    def platform(self):
        """A fitted `Course`, and its log of 60 answers a person."""
        structure = curriculum(self.topics, 41)
        bank = [(f"{topic}/{n}", topic) for topic in structure.items for n in range(5)]
        log = (blank := ls.Course(structure, bank)).simulate(self.n // 10, seed=41)
        return blank.fit(log), log

    @cached_property
    def draws(self):
        return ls.sample_posterior(self.network_fit, 100, tune=100, chains=2)

    @cached_property
    def instances(self):
        log = self.long.with_columns(instance=pl.col("person") % 4)
        return ls.Responses.from_long(log, instance="instance")

    @cached_property
    def course(self):
        return ls.Blim(curriculum(self.topics, 41), prior=ls.SimpleLearning(0.9, levels=5))

    @cached_property
    def tests(self):
        study = ls.design_study(self.course, self.n // 10, stop=ls.stop.Questions(20))
        return ls.Responses.from_long(study.log)

    @cached_property
    def course_fit(self):
        return ls.Blim(self.course.structure).fit(self.tests)

    @cached_property
    def dynamic(self):
        network = ls.Network.from_qmatrix(self.qmatrix, skills="independent")
        model = ls.DynamicNetwork(network, {name: ls.learning(name) for name in network.skills})
        return model, model.simulate(self.n // 10, seed=41, per_slice=2)

    @cached_property
    def moving(self):
        model = ls.StructureTracing(self.model)
        return model, model.simulate(self.n // 10, seed=41, per_slice=2)


def sit(model):
    test = ls.Assessment(model, seed=1, stop=ls.stop.Questions(10))
    while question := test.next_question():
        test.record(question, len(test.history) % 3 > 0)
    return test.result(), ls.Assessment.from_json(model, test.to_json())


def interview(w):
    asking = ls.Query(w.items, max_failed=1)
    pairs = set(w.order().surmise_relation().rows())
    while question := asking.next_question():
        asking.record(question, (*question.failed, question.item) in pairs)
    return asking.structure()


def peer_interview(w):
    pairs = set(w.order().surmise_relation().rows())
    expert = query.CallbackExpert(lambda failed, item: (*failed, item) in pairs)
    return query.run_block1(w.items, expert)


def peer_updates(w):
    counted = w.frame.group_by(w.frame.columns).len()
    data = estimation.ResponseMatrix(
        w.frame.columns, counted.drop("len").to_numpy(), counted["len"].to_numpy().astype(float)
    )
    return estimation.estimate_blim(peer_structure(w.model.structure), data, max_iter=3)


def fresh(w):
    return ls.Blim(w.model.structure)


def peer_copy(w):
    return type(w.peer)(w.items, w.sets)


KS = "knowledgespaces"
FILTER = ("polars and numpy", lambda w: baselines.trace(w.practice))
STRUCTURES = {
    "`from_states`": (World.listed, KS, peer_copy),
    "`from_states`, sets": (lambda w: ls.Structure.from_states(w.sets, w.items), KS, peer_copy),
    "`from_prerequisites`, `states`": (
        lambda w: w.order().states(),
        KS,
        lambda w: api.space_from_prerequisites(w.items, w.pairs),
    ),
    "`from_base`, `states`": (lambda w: ls.Structure.from_base(w.order().base()).states(),),
    "`from_skills`": (lambda w: ls.Structure.from_skills(w.qmatrix),),
    "`is_learning_space`": (
        lambda w: w.listed().is_learning_space,
        KS,
        lambda w: peer_copy(w).is_learning_space,
    ),
    "`base`": (lambda w: w.listed().base(), KS, lambda w: peer_copy(w).base()),
    "`surmise_function`": (
        lambda w: w.listed().surmise_function(),
        KS,
        lambda w: peer_copy(w).surmise_function(),
    ),
    "`surmise_relation`": (
        lambda w: w.listed().surmise_relation(),
        KS,
        lambda w: peer_copy(w).surmise_relation(),
    ),
    "`outer_fringe`": (
        lambda w: w.other.outer_fringe(w.state),
        KS,
        lambda w: w.other_peer.outer_fringe(w.state),
    ),
    "`project`": (
        lambda w: w.listed().project(w.items[::2]).states(),
        KS,
        lambda w: peer_copy(w).projection(w.items[::2]),
    ),
    "`distance`": (
        lambda w: w.order().distance(w.other),
        KS,
        lambda w: metrics.directional_distances(w.peer, w.other_peer),
    ),
    "`learning_paths`, 1,000": (
        lambda w: list(itertools.islice(w.order().learning_paths(), 1000)),
    ),
    "`sample`": (
        lambda w: w.other.sample(w.n, seed=1),
        "numpy",
        lambda w: w.other.states()[np.random.default_rng(1).integers(w.other.n_states, size=w.n)],
    ),
    "`Query`, whole interview": (interview, KS, peer_interview),
    "`write_structure`": (
        lambda w: ls.write_structure(w.other, w.path("states.csv")),
        KS,
        lambda w: io.write_structure(w.other_peer, w.path("peer.csv")),
    ),
    "`read_structure`": (
        lambda w: ls.read_structure(
            w.written("states.csv", lambda path: ls.write_structure(w.other, path))
        ),
        KS,
        lambda w: io.read_structure(
            w.written("peer.csv", lambda path: io.write_structure(w.other_peer, path))
        ),
    ),
}
DATA = {
    "`Responses`": (
        lambda w: ls.Responses(w.frame),
        "polars",
        lambda w: w.frame.group_by(w.frame.columns).len(),
    ),
    "`Responses`, array": (
        lambda w: ls.Responses(w.array, w.frame.columns),
        "numpy",
        lambda w: np.unique(w.array, axis=0, return_counts=True),
    ),
    "`from_long`": (
        lambda w: ls.Responses.from_long(w.long).n_patterns,
        "polars",
        lambda w: w.long.pivot("item", index="person").group_by(w.frame.columns).len(),
    ),
    "`read_responses`": (
        lambda w: ls.read_responses(w.written("wide.csv", w.frame.write_csv)),
        "polars",
        lambda w: pl.read_csv(w.path("wide.csv")).group_by(w.frame.columns).len(),
    ),
    "`read_responses`, log": (
        lambda w: ls.read_responses(w.written("long.csv", w.long.write_csv)).n_patterns,
        "polars",
        lambda w: (
            pl.read_csv(w.path("long.csv"))
            .pivot("item", index="person")
            .group_by(w.frame.columns)
            .len()
        ),
    ),
    "`write_qmatrix`, `read_qmatrix`": (
        lambda w: (ls.write_qmatrix(w.qmatrix, w.path("q.csv")), ls.read_qmatrix(w.path("q.csv"))),
    ),
    "`write_network`, `read_network`": (
        lambda w: (ls.write_network(w.network, w.path("n.bif")), ls.read_network(w.path("n.bif"))),
    ),
    "`write_scores`": (lambda w: ls.write_scores(w.model, w.frame, w.path("s.csv")), Passes(1)),
    "`save`, `load`": (lambda w: (w.model.save(w.path("m.json")), ls.load(w.path("m.json"))),),
}
LISTED = {
    "`simulate`": (
        lambda w: w.model.simulate(w.n, 1),
        "numpy",
        lambda w: baselines.simulate(w.model, w.n),
    ),
    "`log_likelihood`": (
        lambda w: w.model.log_likelihood(w.frame),
        "numpy",
        lambda w: baselines.log_likelihood(w.model, w.array),
    ),
    "`mastery`": (lambda w: w.model.mastery(w.frame), Passes(1)),
    "`predict`": (lambda w: w.model.predict(w.frame), Passes(1)),
    "`score`": (
        lambda w: w.model.score(w.frame),
        "numpy",
        lambda w: baselines.score(w.model, w.array),
    ),
    "`fit`, three EM updates": (
        lambda w: fresh(w).fit(w.frame, accelerate=False, max_iter=3, tol=0),
        KS,
        peer_updates,
    ),
    "`fit`, default": (lambda w: fresh(w).fit(w.frame), Passes(500)),
    "`fit`, `mdml`": (lambda w: fresh(w).fit(w.frame, "mdml"), Passes(50)),
    "`summary`": (lambda w: str(w.fit.summary()),),
    "`predictive`": (lambda w: type(w.fit).predictive.func(w.fit), Passes(100)),
    "`standard_errors`": (lambda w: w.fit.standard_errors(), Passes(300)),
    "`covariance`": (lambda w: (w.fit._errors.clear(), w.fit.covariance()), Passes(300)),
    "`bootstrap`, 20": (lambda w: w.fit.bootstrap(20), Passes(2000)),
    "`goodness_of_fit`, 20": (lambda w: w.fit.goodness_of_fit(20), Passes(2000)),
    "`check_identifiability`": (lambda w: ls.check_identifiability(w.model),),
    "A test of 10, saved and resumed": (lambda w: sit(w.model),),
    "`design_study`, 10 questions": (
        lambda w: ls.design_study(w.model, w.n, stop=ls.stop.Questions(10)).summary(),
        Passes(10),
    ),
}
NETWORKS = {
    "`from_qmatrix`": (lambda w: ls.Network.from_qmatrix(w.qmatrix, "gdina"),),
    "`posterior`": (lambda w: w.network.posterior({w.network.items[0]: 1}),),
    "`fit`, DINA": (lambda w: w.network.fit(w.scripts), Passes(100)),
    "`fit`, LLM, higher order": (
        lambda w: w.additive[0].fit(w.additive[1]),
        Passes(100),
    ),
    "`fit`, 2PL": (lambda w: ls.Network.item_response(w.frame.columns).fit(w.frame), Passes(100)),
    "Network `score`": (lambda w: w.network.score(w.scripts), Passes(1)),
    "`classification_accuracy`": (
        lambda w: w.network.classification_accuracy(w.scripts),
        Passes(1),
    ),
}
CURRICULA = {
    "Curriculum `n_states`": (lambda w: curriculum(w.topics, 41).n_states,),
    "Curriculum `simulate`": (lambda w: w.course.simulate(w.n // 10, 1),),
    "Curriculum `mastery`": (lambda w: w.course.mastery(w.tests),),
    "Curriculum `score`": (lambda w: w.course.score(w.tests),),
    "Curriculum test of 10": (lambda w: sit(w.course),),
    "Curriculum `design_study`": (
        lambda w: ls.design_study(w.course, w.n // 10, stop=ls.stop.Questions(20)),
    ),
    "Curriculum `fit`": (lambda w: ls.Blim(w.course.structure).fit(w.tests),),
    "Curriculum `predictive`": (lambda w: type(w.course_fit).predictive.func(w.course_fit),),
    "Curriculum `standard_errors`": (lambda w: w.course_fit.standard_errors(),),
    "Curriculum `check_prerequisites`": (lambda w: ls.check_prerequisites(w.course_fit, w.tests),),
    "Curriculum `check_items`": (lambda w: ls.check_items(w.course_fit),),
}
CHECKS = {
    "`predictive_fit`": (lambda w: ls.predictive_fit(w.fit).summary(), Passes(1)),
    "`check_items`": (lambda w: ls.check_items(w.fit), Passes(18)),
    "`check_pairs`": (lambda w: ls.check_pairs(w.fit), Passes(18)),
    "`check_instances`": (lambda w: ls.check_instances(w.model, w.instances), Passes(1)),
    "`check_people`": (lambda w: ls.check_people(w.fit), Passes(1)),
    "`chi_squared`": (lambda w: ls.chi_squared(w.fit), Passes(1)),
    "`cross_validate`": (lambda w: ls.cross_validate(w.fit), Passes(500)),
    "`mutual_information`": (lambda w: ls.mutual_information(w.model, *w.model.items[:2]),),
    "`sample_posterior`, 400 steps": (
        lambda w: ls.sample_posterior(w.network_fit, 100, tune=100, chains=2),
        Passes(4000),
    ),
    "`check_posterior`, 20": (lambda w: ls.check_posterior(w.draws, n=20), Passes(40)),
    "`recovery_study`, 5": (lambda w: ls.recovery_study(w.network, [w.n], 5), Passes(500)),
    "`check_prerequisites`": (lambda w: ls.check_prerequisites(w.fit, w.frame), Passes(1000)),
    "`suggest_prerequisites`": (lambda w: ls.suggest_prerequisites(w.fit, w.frame), Passes(18)),
    "`search_prerequisites`": (
        lambda w: ls.search_prerequisites(w.model.structure, w.frame, max_steps=2),
        Passes(1000),
    ),
    "`check_qmatrix`": (lambda w: ls.check_qmatrix(w.network_fit, w.scripts), Passes(6)),
    "`choose_model`, 3": (
        lambda w: ls.choose_model({"a": w.network, "b": w.model}, w.frame, 3, starts=1),
        Passes(1400),
    ),
    "`item_tree_analysis`": (lambda w: ls.item_tree_analysis(w.frame).structure, Passes(1)),
    "`to_dot`": (lambda w: ls.plots.to_dot(w.course.structure),),
}
TRACING = {
    "Tracing `simulate`": (lambda w: w.tracer.simulate(w.n, 1),),
    "Tracing `predict`": (lambda w: w.tracer.predict(w.practice), *FILTER),
    "Tracing `mastery`": (lambda w: w.tracer.mastery(w.practice), *FILTER),
    "Tracing `fit`": (lambda w: w.tracer.fit(w.practice),),
    "Tracing `cross_validate`": (lambda w: w.tracer.cross_validate(w.practice),),
    "Dynamic `fit`": (lambda w: w.dynamic[0].fit(w.dynamic[1]),),
    "Dynamic `trajectories`": (lambda w: w.dynamic[0].trajectories(w.dynamic[1], smooth=True),),
    "`StructureTracing.fit`": (lambda w: w.moving[0].fit(w.moving[1]),),
    "`StructureTracing.predict`": (lambda w: w.moving[0].predict(w.moving[1]),),
    "`Course.fit`": (lambda w: w.platform[0].start.fit(w.platform[1]),),
    "`Course.predict`": (lambda w: w.platform[0].predict(w.platform[1]),),
    "`Course.mastery`": (lambda w: w.platform[0].mastery(w.platform[1]),),
    "`Course.simulate`": (lambda w: w.platform[0].model.simulate(w.n // 10, 1),),
}


def fit_trait(w):
    return ls.Network.item_response(w.model.items).fit(w.grouped)


def fit_gdina(w):
    return ls.Network.from_qmatrix(w.qmatrix, "gdina").fit(w.scripts, starts=1)


def fit_regression(w):
    responses = ls.Responses(w.sheet, w.model.items, covariates=["group"])
    return ls.Network.item_response(w.model.items).fit(responses)


def fit_two_traits(w):
    first = np.arange(len(w.model.items)) % 2
    traits = pl.DataFrame({"item": w.model.items, "one": first, "other": 1 - first})
    return ls.Network.item_response(w.model.items, traits=traits).fit(w.sheet)


TRAIT_FIT, SKILL_FIT = ("its fit", fit_trait), ("its fit", lambda w: w.network.fit(w.scripts))
EVIDENCE = {
    "`abilities`": (lambda w: w.trait_fit.abilities(w.grouped), *TRAIT_FIT),
    "`plausible_values`, trait": (lambda w: w.trait_fit.plausible_values(w.grouped), *TRAIT_FIT),
    "`plausible_values`, skills": (lambda w: w.network_fit.plausible_values(w.scripts), *SKILL_FIT),
    "`report` by class": (lambda w: w.trait_fit.report(w.grouped, by="group"), *TRAIT_FIT),
    "`information`": (lambda w: w.trait_fit.information(np.linspace(-4, 4, 81)), *TRAIT_FIT),
    "`reliability`, trait": (lambda w: w.trait_fit.reliability(), *TRAIT_FIT),
    "`reliability`, skills": (lambda w: w.network_fit.reliability(), *SKILL_FIT),
    "`m2`, trait": (lambda w: w.trait_fit.m2(), *TRAIT_FIT),
    "`m2`, skills": (lambda w: w.network_fit.m2(), *SKILL_FIT),
    "`item_fit`": (lambda w: w.trait_fit.item_fit(), *TRAIT_FIT),
    "`check_dif`": (lambda w: ls.check_dif(w.trait_fit), *TRAIT_FIT),
    "`fit` and `wald`": (lambda w: fit_gdina(w).wald(), "its fit", fit_gdina),
    "`fit` and `coefficients`": (
        lambda w: fit_regression(w).coefficients(),
        "its fit",
        fit_regression,
    ),
    "`population`": (lambda w: w.trait_fit.model.population(), *TRAIT_FIT),
    "`unseen`": (lambda w: w.trait_fit.unseen(w.grouped), *TRAIT_FIT),
    "3PL `fit`": (lambda w: ls.Network.item_response(w.model.items, "3pl").fit(w.sheet),),
    "GPCM `fit`": (lambda w: ls.Network.item_response(w.model.items, "gpcm").fit(w.sheet),),
    "LCDM `fit`": (lambda w: ls.Network.from_qmatrix(w.qmatrix, "lcdm").fit(w.scripts),),
    "Two traits `fit`": (fit_two_traits,),
    "`pvaf`": (lambda w: ls.pvaf(w.network_fit), *SKILL_FIT),
}
CALLS = STRUCTURES | DATA | LISTED | NETWORKS | CURRICULA | CHECKS | EVIDENCE | TRACING


def settled(call, world):
    """The time and memory of a call, once its inputs are made. Quick calls are repeated."""
    made = len(vars(world))
    seconds, _, memory = measured(lambda: call(world))
    if seconds < 1 or len(vars(world)) > made:
        seconds, _, again = measured(lambda: call(world), int(np.clip(0.2 / seconds, 1, 30)))
        memory = again if len(vars(world)) > made else memory
    return seconds, memory


def at_size(size, names):
    """For each call our time and memory, and the other side's time."""
    with tempfile.TemporaryDirectory() as folder:
        world, found = World(size, folder), {}
        one_pass = timed(lambda: baselines.mastery(world.model, world.array), 3)[0]
        for name in names:
            ours, *other = CALLS[name]
            found[name] = [*settled(ours, world), None]
            if len(other) == 1:
                found[name][2] = other[0].n * one_pass
            # The peer's quadratic algorithms would take many minutes on the largest structure.
            elif other and (size < 2 or name not in ("`is_learning_space`", "`distance`")):
                found[name][2] = settled(other[1], world)[0]
        return found


def run():
    names = [name for name in CALLS if os.environ.get("CALLS", "") in name]
    sizes = [alone(at_size, size, names) for size in range(len(SIZES))]
    for name in names:
        found, (_, *other) = [size[name] for size in sizes], CALLS[name]
        against = "" if not other else other[0] if len(other) > 1 else str(other[0])
        ratios = [theirs / ours for ours, _, theirs in found if theirs]
        yield [
            name,
            *(duration(seconds) for seconds, _, _ in found),
            f"{max(found[-1][1], 0):,.0f}",
            against,
            " / ".join(f"{ratio:,.0f}" if ratio >= 10 else f"{ratio:.2g}" for ratio in ratios),
        ]
