"""Item tree analysis against `iita-python`, and the link checks at curriculum size."""

import numpy as np
from harness import Row, timed
from workloads import REFERENCE, marble, true_model

import learnspace as ls


def peer_item_tree(answers):
    """The peer's least diff. It also lists every candidate's states, which is switched off."""
    from iita_python import Dataset, fit_metrics, ind_gen, quasiorder

    quasiorder.QuasiOrder.get_knowledge_space = lambda self: None
    data = Dataset(answers)
    return min(fit_metrics.mini_iita_fit(data, order)[0] for order in ind_gen(data.ce))


def item_tree(n_items=30, n_people=10_000):
    frame = true_model("state").simulate(n_people, 1)[:, :n_items]
    answers = frame.to_numpy().astype(int)
    ours, found = timed(lambda: ls.item_tree_analysis(frame), 5)
    theirs, diff = timed(lambda: peer_item_tree(answers))
    assert np.isclose(found.diff, diff), (found.diff, diff)
    work = f"item tree analysis, {n_items} items, {n_people:,} people"
    return Row(work, ours, "iita-python 1.4.4", theirs, 100, note="same least diff")


def link_checks(n_people=10_000):
    model = ls.Blim(marble(), prior=ls.SimpleLearning(0.9, levels=7))
    log = ls.design_study(model, n_people, stop=ls.stop.Questions(30), among_best=10).log
    responses = ls.Responses.from_long(log)
    for check in (ls.check_prerequisites, ls.suggest_prerequisites):
        seconds, _ = timed(lambda check=check: check(model, responses))
        yield Row(f"{check.__name__}, 503 topics, {n_people:,} adaptive tests", seconds)


def run():
    yield item_tree()
    if REFERENCE.is_dir():
        yield from link_checks()
