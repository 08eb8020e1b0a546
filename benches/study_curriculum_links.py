"""How often the checks of links are right on the 503 mathematics topics of Marble.

A replicate checks the true map, and then one with several false and several missing links that lie
apart, on the same answers. The flawed map chooses the adaptive questions. Power is
given by the number of people whose answers bear on a fault.

Usage: python benches/study_curriculum_links.py [replicates] [design ...]

A design is `complete`, `random` or `adaptive`, with a number of people, as in `random:20000`.
"""

import sys

import numpy as np
import polars as pl
from workloads import marble

import learnspace as ls

ALPHA, FAULTS, QUESTIONS = 0.05, 8, 30
DESIGNS = ("complete:1000", "random:10000", "adaptive:10000")
#: A false link may make the map this many times as costly.
MAX_GROWTH = 1.5
BINS = (30, 100)


def blim(links, items):
    structure = ls.Structure.from_prerequisites(links, items)
    return ls.Blim(structure, prior=ls.SimpleLearning(0.9, levels=3))


def plant(structure, random):
    """False and missing links, of which none is within two links of another."""
    items, links = structure.items, structure.prerequisites().rows()
    limit = MAX_GROWTH * blim(links, items).cost.size
    false, missing, taken = [], [], set()

    def take(link, faults):
        faults.append(link)
        near = set(link)
        for _ in range(2):
            near |= {name for other in links if near & set(other) for name in other}
        taken.update(near)

    while len(missing) < FAULTS:
        if taken.isdisjoint(link := links[random.integers(len(links))]):
            take(link, missing)
    while len(false) < FAULTS:
        link = tuple(random.choice(items, 2, replace=False).tolist())
        order = blim(links + false, items).structure.surmise_relation()
        is_new = taken.isdisjoint(link) and {link, link[::-1]}.isdisjoint(order.rows())
        if is_new and blim([*links, *false, link], items).cost.size < limit:
            take(link, false)
    return false, missing


def answers(truth, design, n, seed, examiner):
    """The responses, each person's true state, and what each was asked."""
    if design == "adaptive":
        length = ls.stop.Questions(QUESTIONS)
        study = ls.design_study(examiner, n, truth=truth, seed=seed, stop=length, among_best=3)
        asked, log = np.zeros(study.truth.shape, bool), study.log
        asked[log["person"], log["item"].cast(pl.Enum(truth.items)).to_physical()] = True
        return ls.Responses.from_long(log), study.truth > 0, asked
    frame, states = truth.simulate(n, seed, states=True)
    ranks = np.random.default_rng(seed).random(frame.shape).argsort(axis=1)
    asked = ranks < (QUESTIONS if design == "random" else frame.width)
    frame = pl.DataFrame(np.where(asked, frame.to_numpy(), np.nan), frame.columns, orient="row")
    return ls.Responses(frame), states.to_numpy() > 0, asked


def replicate(structure, design, n, seed):
    """A row for each check of the true map, and one for each fault."""
    random, items = np.random.default_rng(seed), structure.items
    links, index = structure.prerequisites().rows(), {item: at for at, item in enumerate(items)}
    prior = ls.SimpleLearning(random.uniform(0.85, 0.95, len(items)), levels=3, spread=0.5)
    truth = ls.Blim(structure, *random.uniform(0.05, 0.15, (2, len(items))), prior)
    false, missing = plant(structure, random)

    believed = blim([link for link in links if link not in missing] + false, items)
    data, states, asked = answers(truth, design, n, seed, believed)

    def checked(model):
        fit = model.fit(data, starts=1, tol=1)
        return ls.check_prerequisites(fit, data), ls.suggest_prerequisites(fit, data)

    clean, flawed = checked(blim(links, items)), checked(believed)

    def informative(link):
        """Those without the prerequisite who were asked the item, and whom the map misjudges."""
        needed, item = (index[name] for name in link)
        others = [index[one] for one, at in links if at == link[1] and one != link[0]]
        misjudged = states[:, item] if link in false else states[:, others].all(axis=1)
        return int((misjudged & ~states[:, needed] & asked[:, item]).sum())

    alarms, faults = [], []
    kinds = {"false link": false, "missing link": missing}
    for (kind, planted), quiet, table in zip(kinds.items(), clean, flawed, strict=True):
        rate = (quiet["p_value"] < ALPHA).mean() if planted is false else None
        alarms.append((kind, rate, (quiet["p_adjusted"] < ALPHA).any()))
        flagged = table.filter(pl.col("p_adjusted") < ALPHA)[:, :2].rows()
        right = false if planted is false else structure.surmise_relation().rows()
        first = flagged[0] in right if flagged else None
        faults += [(kind, informative(link), link in flagged, first) for link in planted]
    return alarms, faults


def report(design, alarms, faults):
    for kind in ("false link", "missing link"):
        own = faults.filter(kind=kind)
        bins = np.searchsorted(BINS, own["people"], side="right")
        found = [own["found"].filter(bins == at) for at in range(len(BINS) + 1)]
        quiet = alarms.filter(kind=kind)
        counted = [*found, own["first"].gather_every(FAULTS).drop_nulls(), quiet["any"]]
        cells = [f"{one.sum()} of {len(one)}" for one in counted]
        rate = quiet["rate"].mean()
        cells.append("" if rate is None else f"{rate:.1%}")
        print(f"| {' | '.join([kind, design, *cells])} |", flush=True)


def main(replicates="10", *designs):
    print(
        "| Fault | Answers | Found, under 30 people | 30 to 99 | 100 or more "
        "| First alarm is right | Any false alarm | False alarms a test |"
    )
    print("| --- " * 8 + "|")
    structure = marble()
    for design in designs or DESIGNS:
        name, n = design.split(":")
        alarms, faults = [], []
        for seed in range(int(replicates)):
            found = replicate(structure, name, int(n), seed)
            alarms += found[0]
            faults += found[1]
        report(
            design,
            pl.DataFrame(alarms, {"kind": str, "rate": float, "any": bool}, orient="row"),
            pl.DataFrame(
                faults, {"kind": str, "people": int, "found": bool, "first": bool}, orient="row"
            ),
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
