"""What the pictures show, read back from their axes."""

import io
import sys

import matplotlib
import numpy as np
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex

import learnspace as ls
from learnspace import plots

matplotlib.use("agg")
STRUCTURE = ls.Structure.from_prerequisites([("a", "b"), ("a", "c"), ("b", "d"), ("c", "d")])
QMATRIX = pl.DataFrame({"item": ["x", "y", "z"], "A": [1, 0, 1], "B": [0, 1, 1]})


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def fit():
    return ls.Blim(STRUCTURE).fit(ls.Blim(STRUCTURE).simulate(500, 1), starts=2)


def nodes(ax):
    return {text.get_text(): text for text in ax.texts if text.get_text()}


def arrows(ax):
    names = {tuple(text.get_position()): name for name, text in nodes(ax).items()}
    drawn = (text for text in ax.texts if not text.get_text())
    return {(names[tuple(arrow.xyann)], names[tuple(arrow.xy)]) for arrow in drawn}


def test_a_hasse_diagram_shows_links_mastery_and_fringes():
    given = pyplot.subplots()[1]
    assert plots.hasse(STRUCTURE, {"a", "b"}, ax=given) is given
    assert arrows(given) == set(STRUCTURE.prerequisites().rows())
    shown = nodes(given)
    assert [shown[item].get_position()[1] for item in "abcd"] == [0, 1, 1, 2]
    boxes = [shown[item].get_bbox_patch() for item in "abcd"]
    assert [to_hex(box.get_facecolor()) == "#ffffff" for box in boxes] == [0, 0, 1, 1]
    assert [to_hex(box.get_edgecolor()) for box in boxes[1:3]] == ["#1a7f37", "#e07b00"]


def test_a_diagram_of_states_links_each_to_those_just_above():
    structure = ls.Structure.from_states([{"a"}, {"b"}, {"a", "b", "c"}])
    full = "{a, b, c}"
    expected = {("{}", "{a}"), ("{}", "{b}"), ("{a}", full), ("{b}", full)}
    assert arrows(plots.hasse(structure, states=True)) == expected


def test_alternatives_and_cycles_can_be_drawn():
    either = ls.Structure.from_clauses({"c": [{"a"}, {"b"}]})
    assert plots.to_dot(either).count("dashed") == 2
    ring = ls.Structure.from_clauses({"a": [{"b"}, {"d"}], "b": [{"c"}], "c": [{"a"}, {"d"}]})
    together = ls.Structure.from_prerequisites([("a", "b"), ("b", "a")], learned_together=True)
    assert len(nodes(plots.hasse(ring))) == 4
    assert arrows(plots.hasse(together)) == {("a", "b"), ("b", "a")}


def test_a_large_graph_is_drawn_as_separate_dots():
    large = ls.Structure.from_prerequisites([((at - 1) // 3, at) for at in range(1, 400)])
    ax = plots.hasse(large)
    assert not ax.texts and len(np.unique(ax.collections[-1].get_offsets(), axis=0)) == 400
    with pytest.raises(ls.TooLargeError, match="draw the items"):
        plots.hasse(large, states=True)


def test_a_network_shows_tasks_and_the_structure_of_its_skills():
    model = ls.Network.from_qmatrix(QMATRIX, skills=ls.Structure.from_prerequisites([("A", "B")]))
    assert arrows(plots.network(model, {"A"}, tasks=False)) == {("A", "B")}
    test = ls.Assessment(model, seed=1)
    test.record("z", True)
    assert len(arrows(plots.network(model, test))) == 5
    assert plots.course(test).lines[0].get_xydata().tolist() == [[1, 0], [1, 1]]


def test_long_names_are_wrapped_or_shortened():
    name = "adding fractions with unlike denominators by way of a common multiple"
    assert r"adding fractions with\nunlike" in plots.to_dot(
        ls.Structure.from_prerequisites([], [name])
    )
    table = {
        "parameter": ["slip"],
        "item": [name],
        "estimate": [0.1],
        "lower": [0.0],
        "upper": [0.2],
    }
    (label,) = plots.item_parameters(pl.DataFrame(table)).get_yticklabels()
    assert label.get_text() == "adding fractions…common multiple"


def test_names_stay_text(tmp_path):
    odd = ['x"]; n0 -> n1 [label="\\N &amp;\nnext', r"$\nonsense{$"]
    structure = ls.Structure.from_prerequisites([odd])
    text = plots.to_dot(structure, marked=[odd[::-1]], path=tmp_path / "map.dot")
    assert r'label="x\"]; n0 -> n1 [label=\"\\N\n&amp;amp;\nnext"' in text
    assert "n1 -> n0" in text and len(text.splitlines()) == 8
    assert (tmp_path / "map.dot").read_text() == text
    for ax in (plots.hasse(structure), plots.course(ls.Assessment(ls.Blim(structure)))):
        ax.figure.savefig(io.BytesIO())


def test_item_parameters_show_the_intervals(fit):
    table = fit.standard_errors().filter(parameter="slip").drop_nulls("se")
    ax = plots.item_parameters(fit, ["slip"])
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert np.allclose(ends, table.select("lower", "upper").to_numpy())
    assert len(ax.lines[1].get_xdata()) == 4 - table.height
    assert len(plots.item_parameters(fit.bootstrap(3)).get_legend().texts) == 2


def test_convergence_shows_the_trace(fit):
    assert np.allclose(plots.convergence(fit).lines[0].get_ydata(), fit.trace.max() - fit.trace)


def test_the_course_of_a_test_leaves_the_test_alone(fit):
    test = ls.Assessment(fit, seed=1)
    steps = [test.mastery()]
    for item, answer in (("b", True), ("d", False), ("c", ls.SKIPPED)):
        test.record(item, answer)
        steps.append(test.mastery())
    before, ax = test.to_json(), plots.course(test)
    rows = [STRUCTURE.items.index(label.get_text()) for label in ax.get_yticklabels()]
    assert np.allclose(ax.images[0].get_array(), np.transpose(steps)[rows])
    assert [line.get_label() for line in ax.lines] == ["right", "wrong", "other"]
    assert test.to_json() == before


def test_learning_curves_count_attempts_within_person_and_skill():
    log = pl.DataFrame(
        {
            "person": [1, 1, 2, 2, 2, 2],
            "skill": ["s", "s", "s", "t", "s", "s"],
            "order": [9, 4, 1, 2, 3, 5],
            "correct": [1, 0, 1, 1, 1, None],
            "predicted": [0.8, 0.2, 0.4, 0.5, 0.6, None],
        }
    )
    observed, predicted, _ = plots.learning_curves(log, ["s"], min_answers=1).lines
    assert observed.get_xydata().tolist() == [[1, 0.5], [2, 1]]
    assert predicted.get_ydata() == pytest.approx([0.3, 0.7])
    with pytest.raises(ls.DataError, match="min_answers"):
        plots.learning_curves(log)
    with pytest.raises(ls.DataError, match="a probability"):
        plots.learning_curves(log, predicted="order")


def test_bad_arguments_are_named(fit):
    for draw, cause in [
        (lambda: plots.hasse(STRUCTURE, {"e": 0.5}), "no node for 'e'"),
        (lambda: plots.hasse(STRUCTURE, {"a": 2}), "expected a probability"),
        (lambda: plots.hasse(STRUCTURE, {"d"}), "not a state"),
        (lambda: plots.network(fit), "use hasse"),
        (lambda: plots.item_parameters(fit, ["slope"]), "slope"),
        (lambda: plots.convergence(fit.model), "expected a Fit"),
    ]:
        with pytest.raises(ls.ModelError, match=cause):
            draw()


def test_without_matplotlib_the_error_names_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        plots.hasse(STRUCTURE)
    assert plots.to_dot(STRUCTURE).count("->") == 4


def test_the_items_of_a_long_test_stand_under_each_other():
    shown = nodes(plots.network(ls.Network.item_response([f"Item {n}" for n in range(32)])))
    assert shown.pop("ability").get_position()[0] == 0
    assert {(text.get_position()[0], text.get_fontsize()) for text in shown.values()} == {(1, 9)}
