"""Bayesian networks of hidden skills and observed tasks."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from numbers import Real
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from .. import _core
from ..data.categories import read_skill_map
from ..data.codebook import codebook_of
from ..data.frames import Frame
from ..data.names import by_name, name_of, names_of, quoted
from ..data.responses import Responses
from ..data.structure import Structure
from ..errors import DataError, ModelError
from ..estimate.coefficients import Coefficient, log_linear
from ..estimate.protocols import Data
from ..network import grids, nodes, rules
from ..network.item_response import ItemModel, item_response_parts
from ..network.nodes import Fragment, Levels
from ..runtime import Floats, Run, to_json
from .base import Model
from .static import StaticModel
from .storage import OPENERS

type Parts = "Fragment | Network | Iterable[Parts]"

#: The rules that a Q-matrix can name.
RULES: dict[str, Callable[..., rules.Rule]] = {
    "dina": rules.dina,
    "dino": rules.dino,
    "gdina": rules.table,
    "lcdm": rules.log_linear,
    "acdm": rules.additive,
    "llm": rules.compensatory,
    "rrum": rules.noisy_and,
    "noisy_or": rules.noisy_or,
    "conjunctive": rules.conjunctive,
    "disjunctive": rules.disjunctive,
}


def _flatten(parts: Parts) -> Iterator[Fragment | Network]:
    if isinstance(parts, Fragment | Network):
        yield parts
    elif isinstance(parts, Iterable) and not isinstance(parts, str):
        for part in parts:
            yield from _flatten(part)
    else:
        raise ModelError(f"expected nodes such as nodes.skill(...), or a Network; got {parts!r}")


def _covariates(networks: Iterable[Network]) -> list[dict[str, Any]]:
    known: dict[str, dict[str, Any]] = {}
    for own in (own for network in networks for own in json.loads(network.core.covariates())):
        if known.setdefault(own["name"], own) != own:
            raise ModelError(f"the parts were fitted to different values of {own['name']!r}")
    return list(known.values())


def _held_names(skill: str, levels: tuple[str, ...]) -> pl.Series:
    """How a profile spells each level of a skill. It leaves the lowest out."""
    higher = [skill if len(levels) == 2 else f"{skill}={level}" for level in levels[1:]]
    return pl.Series([None, *higher], dtype=pl.String)


def _item_rule(item: str, rule: object, rows: list[list[str]]) -> rules.Rule:
    name = str(rule).lower()
    if name not in RULES:
        raise ModelError(
            f"item {item!r} has the rule {rule!r}; expected one of {quoted(RULES, 20)}"
        )
    if len(rows) == 1:
        return RULES[name](*rows[0])
    if name != "dina":
        raise ModelError(
            f'item {item!r} has several rows in the Q-matrix, which only the rule "dina" can read '
            "as alternatives"
        )
    return rules.table(rules.any_of(*(rules.all_of(*row) for row in rows)))


class Network(StaticModel):
    """A Bayesian network, joined by name from the `parts` in `learnspace.nodes`.

    A part may also be a list of parts, or another network, which brings its values along. A node
    may be in several parts if it is written alike in all.

    Args:
        groups: Groups of learners with their own parameters for the hidden nodes. A fit to
            responses with a `group` column adds them by itself.
    """

    def __init__(self, *parts: Parts, groups: Iterable[object] = ()) -> None:
        flat = list(_flatten(parts))
        named: dict[str, dict[str, Any]] = {}
        joints: list[dict[str, Any]] = []
        for part in flat:
            fragment = part if isinstance(part, Fragment) else part.fragment
            for node in fragment.nodes:
                if named.setdefault(node["name"], node) != node:
                    raise ModelError(f"{node['name']!r} is defined twice, in different ways")
            joints += [joint for joint in fragment.joints if joint not in joints]
        spec = {
            "nodes": list(named.values()),
            "joints": joints,
            "groups": names_of(groups, "groups"),
            "covariates": _covariates(part for part in flat if isinstance(part, Network)),
            "prune": True,
            "pool": True,
        }
        self._compiled = _core.Model.network(to_json(spec))
        self._all_levels = {name: tuple(node["levels"]) for name, node in named.items()}
        self.unordered = frozenset(name for name, node in named.items() if not node["ordered"])
        if networks := [part for part in flat if isinstance(part, Network)]:
            for other in networks:
                if other.groups and set(other.groups) != set(self.groups):
                    raise ModelError(
                        f"a network with the groups {quoted(other.groups)} can only be part of one "
                        "with the same"
                    )
            self._compiled = self.taking(*networks).core

    def taking(self, *models: Model) -> Network:
        """This network with the values that `models` have for parameters of the same names.

        What is fixed stays. Where the models differ, it takes their mean.
        """
        if odd := [model for model in models if not isinstance(model, Model)]:
            raise ModelError(f"taking needs models, got {odd[0]!r}")
        return self.from_core(self.core.with_parameters([model.named for model in models]))

    @classmethod
    def from_qmatrix(
        cls,
        qmatrix: Frame,
        rule: str | Mapping[str, str] = "dina",
        skills: Structure | Literal["independent", "higher_order"] | Parts | None = None,
        *,
        levels: Mapping[str, Levels] | None = None,
    ) -> Network:
        """A diagnostic model.

        Args:
            qmatrix: A column of item names, then a 0/1 column for each skill.
            rule: `"dina"`, `"dino"`, `"gdina"`, `"lcdm"`, `"acdm"`, `"llm"`, `"rrum"`,
                `"noisy_or"`, `"conjunctive"` or `"disjunctive"`, or a mapping by item.
            skills: A free joint distribution if `None`. Else a `Structure` over the skills,
                `"independent"`, `"higher_order"`, or parts of a network that define the skills.
            levels: The levels of items with partial credit.
        """
        names, rows = read_skill_map(qmatrix)
        rule, levels = by_name(rule), by_name({} if levels is None else levels)
        if not isinstance(levels, Mapping):
            raise ModelError(f"levels must be a mapping by item, got {levels!r}")
        if odd := levels.keys() - rows.keys():
            raise ModelError(f"levels names {quoted(sorted(odd))}, which the Q-matrix lacks")
        if isinstance(rule, Mapping) and (odd := rule.keys() ^ rows.keys()):
            raise ModelError(
                f"rule must name exactly the items, and differs in {quoted(sorted(odd))}"
            )
        if (
            isinstance(skills, Structure)
            and set(skills.items) == set(names)
            and len(names) <= nodes.MAX_JOINT_SKILLS
        ):
            skills = skills.project(names)
        prior: Parts
        if skills is None or isinstance(skills, Structure):
            prior = nodes.joint(names if skills is None else skills)
        elif isinstance(skills, str) and skills not in ("independent", "higher_order"):
            raise ModelError(
                'skills must be None, a Structure, "independent", "higher_order" or nodes; got '
                f"{skills!r}"
            )
        elif isinstance(skills, str):
            prior = (
                nodes.higher_order(names)
                if skills == "higher_order"
                else [nodes.skill(name) for name in names]
            )
        else:
            prior = skills
        by_item = rule if isinstance(rule, Mapping) else dict.fromkeys(rows, rule)
        tasks, made = [], dict[object, rules.Rule]()
        for item, own in rows.items():
            if (kind := (str(by_item[item]), *map(tuple, own))) not in made:
                made[kind] = _item_rule(item, by_item[item], own)
            tasks.append(nodes.task(item, made[kind], levels.get(item, 2)))
        return cls(prior, *tasks)

    @classmethod
    def item_response(
        cls,
        items: Iterable[str] | Mapping[str, Levels],
        model: ItemModel = "2pl",
        points: int | None = None,
        *,
        traits: Frame | None = None,
        guess_prior: tuple[float, float] | None = rules.GUESS_PRIOR,
    ) -> Network:
        """An item response model: one normal `ability`, and a logistic curve an item.

        Args:
            items: Their names, or a mapping to their levels for `"graded"` and `"gpcm"`.
            model: `"rasch"`, `"2pl"`, `"3pl"`, `"graded"` or `"gpcm"`. In the Rasch model all items
                have one slope, which is the standard deviation of ability.
            points: The points of the grid. By default 41, and more where the test needs them.
            traits: A Q-matrix of correlated traits, in the place of `ability`. The Rasch model then
                has slopes of 1, and estimates each trait's `sd`.
            guess_prior: For `"3pl"`, the mean and spread of a normal prior on the guess's logit.
        """
        return cls(item_response_parts(items, model, points, traits, guess_prior))

    @property
    def core(self) -> _core.Model:
        return self._compiled

    @classmethod
    def from_core(cls, core: _core.Model) -> Network:
        self = cls.__new__(cls)
        self._compiled = core
        return self

    @cached_property
    def fragment(self) -> Fragment:
        spec = json.loads(self.core.spec())
        return Fragment(tuple(spec["nodes"]), tuple(spec["joints"]))

    @cached_property
    def _all_levels(self) -> dict[str, tuple[str, ...]]:
        return {node["name"]: tuple(node["levels"]) for node in self.fragment.nodes}

    @cached_property
    def levels(self) -> dict[str, tuple[str, ...]]:
        return {item: self._all_levels[item] for item, _ in self.core.items()}

    @cached_property
    def unordered(self) -> frozenset[str]:
        return frozenset(node["name"] for node in self.fragment.nodes if not node["ordered"])

    @property
    def skills(self) -> tuple[str, ...]:
        """The hidden variables that reports cover."""
        return tuple(self.reported)

    @property
    def variables(self) -> dict[str, tuple[str, ...]]:
        """Every node's name and levels."""
        return dict(self._all_levels)

    def on_grid(self, points: Mapping[str, ArrayLike]) -> Network:
        """The same model with some traits on other points."""
        if not isinstance(points := by_name(points), Mapping):
            raise ModelError(f"points must be a mapping by trait, got {points!r}")
        if odd := [name for name in points if name not in self.traits]:
            raise ModelError(f"{quoted(odd)} is not one of the traits {quoted(self.traits)}")
        moved, joints = [], list(self.fragment.joints)
        for node in self.fragment.nodes:
            name = node["name"]
            if name in points and node["form"] != "joint":
                # Release 0.1.0 saved a trait as a table.
                made = nodes.normal({name: points[name]}, reported=name in self.skills, refine=True)
                node, joints = made.nodes[0], [*joints, *made.joints]
            moved.append(nodes.on_grid(node, points[name]) if name in points else node)
        network = self._with_parts(Fragment(tuple(moved), tuple(joints)))
        values = network.values.copy()
        for group, name, mean, sd in self.population().iter_rows():
            values[network.named.positions("mean", name, group)] = mean
            values[network.named.positions("sd", name, group)] = max(sd, 0.1)
        return network.with_values(values)

    def _with_parts(self, fragment: Fragment) -> Network:
        return Network(fragment, groups=self.groups).taking(self).with_covariates_of(self)

    def population(self) -> pl.DataFrame:
        """The `mean` and the `sd` of each `trait` in each `group`.

        With covariates, those are of people whose covariates are at their average.
        """
        if not self.traits:
            raise ModelError(
                "population() needs a model with a trait; for skills, use prevalence()"
            )
        rows = []
        for group in self.groups or [None]:
            for name, grid in self.traits.items():
                moments = [*self.named.get("mean", name, group), *self.named.get("sd", name, group)]
                if not moments:
                    chances = self.posterior(group=group)[name]
                    moments = [chances @ grid, np.sqrt(chances @ (grid - chances @ grid) ** 2)]
                rows.append((group, name, *moments))
        schema = {"group": pl.String, "trait": pl.String, "mean": pl.Float64, "sd": pl.Float64}
        return pl.DataFrame(rows, schema=schema, orient="row")

    def correlations(self) -> Floats:
        """The correlations of the `traits` within a group, as a matrix in their order."""
        if not self.traits:
            raise ModelError("correlations() needs a model with a trait")
        places, factor = {name: at for at, name in enumerate(self.traits)}, np.eye(len(self.traits))
        for names in (joint["nodes"] for joint in self.fragment.joints if joint.get("normal")):
            for at, name in enumerate(names):
                row = factor[places[name]]
                for earlier, other in enumerate(names[:at]):
                    given = f" | {', '.join(names[:earlier])}" if earlier else ""
                    partial = self.named.get(f"correlation({other}{given})", name)[0]
                    row[places[other]] = partial * row[places[name]]
                    row[places[name]] *= np.sqrt(1 - partial**2)
        return factor @ factor.T

    def coefficients(self) -> list[Coefficient]:
        rows = super().coefficients()
        for node in (own for own in self.fragment.nodes if own.get("log_linear")):
            skills = [term["variable"] for term in node["terms"]]
            if wide := [
                name for name in (node["name"], *skills) if len(self._all_levels[name]) > 2
            ]:
                raise ModelError(f"the LCDM's coefficients need two levels, unlike {quoted(wide)}")
            rows += log_linear(node["name"], skills, self.named, self.values)
        return rows

    def group_sizes(self, data: Data, run: Run) -> list[float]:
        if not self.traits or len(self.groups) < 2:
            return []
        return self.core.group_sizes(data.expect(self.core, run)[1])

    def rescaled(self, constraints: str, counts: Floats) -> tuple[Network, str] | None:
        if not self.traits:
            return None
        standard, better = self.from_core(self.core.standardised(constraints)), dict[str, Floats]()
        refined = {
            name for own in self.fragment.joints if own.get("refine") for name in own["nodes"]
        }
        most = grids.most_points(len(self.traits), len(self.items))
        for name, groups, information in standard.core.demands(constraints, counts):
            grid = grids.improved(self.traits[name], groups, information, most * (name in refined))
            better |= {} if grid is None else {name: grid}
        if not better and np.allclose(standard.values, self.values, rtol=1e-4, atol=1e-4):
            return None
        moved = standard.on_grid(better) if better else standard
        return moved, moved.core.with_held_scales(constraints)

    def _known(self, variable: object) -> str:
        if name_of(variable) not in self._all_levels:
            raise ModelError(f"{variable!r} is not one of the variables {quoted(self._all_levels)}")
        return name_of(variable)

    def parents(self, variable: str) -> tuple[str, ...]:
        """A node's parents. In a free joint distribution, those are the skills before it."""
        return tuple(self.core.conditional(self._known(variable), 0)[0])

    def table(self, variable: str, group: object = None) -> Floats:
        """A node's probabilities, with an axis for each of its `parents` and a last for itself."""
        variable = self._known(variable)
        at = 0 if group is None and variable in self.levels else self._group(group)
        parents, table = self.core.conditional(variable, at)
        return np.reshape(table, [len(self._all_levels[name]) for name in (*parents, variable)])

    def _outputs(self, variable: str) -> list[list[tuple[int, float]]]:
        return (
            self.core.chance_outputs(variable)
            if variable in self.levels
            else self.core.level_outputs(variable)
        )

    def posterior(
        self, evidence: Mapping[str, Any] | None = None, *, group: object = None
    ) -> dict[str, Floats]:
        """Every variable's probabilities, given `evidence` on any of them.

        Hard evidence is a level. Soft evidence is a likelihood for each level, as a list or a
        mapping by level. `None` is no evidence.
        """
        if not isinstance(given := by_name({} if evidence is None else evidence), Mapping):
            raise DataError(f'evidence must be a mapping such as {{"x": 1}}, got {evidence!r}')
        findings = [
            (name, self._likelihood(name, finding))
            for name, finding in ((self._known(name), own) for name, own in given.items())
            if not (finding is None or (isinstance(finding, float) and np.isnan(finding)))
        ]
        found = self.core.posterior(findings, self._group(group))
        return {name: np.array(chances) for name, chances in found}

    def _likelihood(self, name: str, finding: Any) -> list[float]:
        """The likelihood of each level of a variable, from hard or soft evidence."""
        levels = self._all_levels[name]
        finding = finding.to_dict() if hasattr(finding, "iloc") else finding
        if isinstance(finding, list | tuple) or np.ndim(finding):
            likelihood = list(finding)
        else:
            codebook = codebook_of(levels, ordered=name not in self.unordered)
            likelihood = [0] * len(levels)
            for level, value in (finding if isinstance(finding, Mapping) else {finding: 1}).items():
                likelihood[codebook.category(level, name)] = value
        if len(likelihood) != len(levels) or not all(
            isinstance(value, Real | np.bool_) for value in likelihood
        ):
            raise DataError(
                f"soft evidence on {name!r} needs a likelihood for each of {quoted(levels)}, got "
                f"{finding!r}"
            )
        return [float(value) for value in likelihood]

    def posteriors(
        self, responses: Responses | Frame, variable: str, *, threads: int | None = None
    ) -> Floats:
        """The probabilities of one hidden variable's levels, with a row a person.

        For a task, those of the person's next answer to it.
        """
        return self.expectations(responses, self._outputs(self._known(variable)), threads)

    def prevalence(self, group: object = None) -> pl.DataFrame:
        """The prior `probability` of each `level` of each `skill`, the lowest levels left out."""
        prior = self.posterior(group=group)
        rows = [
            (name, level, p)
            for name, levels in self.reported.items()
            for level, p in zip(levels[1:], prior[name][1:], strict=True)
        ]
        return pl.DataFrame(rows, schema=["skill", "level", "probability"], orient="row")

    def classification_accuracy(
        self, responses: Responses | Frame | None = None, *, seed: int = 0, group: object = None
    ) -> pl.DataFrame:
        """For each `skill`, the expected share of people whose most likely level is their true one.

        The people are those of `responses`, or 20,000 simulated ones who answer every item.
        """
        if responses is None:
            responses = self.simulate(20_000, seed, group=group)
            responses = (
                responses if group is None else responses.with_columns(group=pl.lit(name_of(group)))
            )
        responses = self.read(responses, None)
        if not responses.weights.sum():
            raise DataError("there is nobody to classify: no rows, or all weights are zero")
        outputs = [self.core.level_outputs(name) for name in self.reported]
        levels = self.expectations(responses, [one for own in outputs for one in own], None)
        best = np.maximum.reduceat(
            levels, np.cumsum([0] + [len(own) for own in outputs[:-1]]), axis=1
        )
        return pl.DataFrame(
            {"skill": self.skills, "accuracy": np.average(best, axis=0, weights=responses.weights)}
        )

    def for_fitting(
        self, responses: Responses, fixed: Mapping[Any, Any]
    ) -> tuple[Network, list[str]]:
        every = self.fragment.nodes if self.traits else ()
        stale = {node["name"]: node["scores"] for node in every if node.get("anchor")}
        start = self.on_grid(stale) if stale else self
        if responses.groups and not self.groups:
            start = Network(start, groups=responses.groups)
        return start, []

    def fringes(self, levels: list[int]) -> tuple[frozenset[str], frozenset[str]]:
        """What a learner at these levels learned last, and is ready to learn."""
        inner, outer = self.core.fringes(levels)
        return frozenset(inner), frozenset(outer)

    def _is_prior(self) -> pl.Expr:
        return ~pl.col("item").is_in(self.items).fill_null(False)

    def named_labels(self) -> pl.DataFrame:
        labels, names = super().named_labels(), []
        for joint in (own for own in self.fragment.joints if not own.get("normal")):
            skills = joint["nodes"]
            profiles: NDArray[np.uint8 | np.bool_]
            if joint["structure"] is None:
                sizes = [len(self._all_levels[name]) for name in skills]
                profiles = np.indices(sizes, np.uint8).reshape(len(sizes), -1).T
            else:
                profiles = Structure(_core.Structure(to_json(joint["structure"]))).states()
            held = (
                pl.lit(_held_names(name, self._all_levels[name]).gather(column))
                for name, column in zip(skills, profiles.T.astype(np.uint32), strict=True)
            )
            names.append(
                "{"
                + pl.select(pl.concat_str(held, separator=", ", ignore_nulls=True)).to_series()
                + "}"
            )
        if not names:
            return labels
        places = (labels["parameter"] == "profile").arg_true()
        return labels.with_columns(
            labels["item"].scatter(places, pl.concat(names * max(len(self.groups), 1)))
        )

    def item_table(self) -> pl.DataFrame:
        lowest, highest = self.core.success_ranges()
        columns: dict[str, Sequence[float | None]] = {
            "slip": [1 - chance for chance in highest],
            "guess": lowest,
        }
        slopes = [f"slope({name})" for name in self.traits]
        for kind in ("slip", "guess", "intercept", "slope", *slopes):
            own, others = self.named.by_owner(kind), columns.get(kind, [None] * len(lowest))
            if not own.keys().isdisjoint(self.items):
                columns[kind] = [
                    own.get(item, other) for item, other in zip(self.items, others, strict=True)
                ]
        table = pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.Float64))
        return table.insert_column(0, pl.Series("item", self.items, pl.String))

    def __repr__(self) -> str:
        return f"<Network of {len(self.reported)} skills and {len(self.levels)} items>"


OPENERS["network"] = lambda saved: Network.from_core(saved.model())
