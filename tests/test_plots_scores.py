"""What the pictures of scores and curricula show, read back from their axes."""

import io

import matplotlib
import numpy as np
import polars as pl
import pytest
from matplotlib import pyplot

import learnspace as ls
from learnspace import plots

matplotlib.use("agg")
HARDNESS = {"easy": -1.5, "middling": 0, "hard": 1.5, "p": -0.5, "q": 0.5, "r": 0}
CHAIN = ls.Structure.from_prerequisites(list(zip("abcdef", "bcdefg", strict=True)))


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def fit():
    random = np.random.default_rng(1)
    logits = 1.5 * (random.normal(size=(6000, 1)) - list(HARDNESS.values()))
    answers = (random.logistic(size=logits.shape) < logits).astype(float)
    answers[random.random(answers.shape) < 0.1] = np.nan
    return ls.Network.item_response(list(HARDNESS)).fit(ls.Responses(answers, HARDNESS), starts=1)


def test_shares_lie_on_the_curves_of_a_true_model(fit):
    panels = plots.item_curves(fit).child_axes
    assert [panel.get_title() for panel in panels] == list(HARDNESS)
    for panel, hardness in zip(panels, HARDNESS.values(), strict=True):
        x, share = np.array(panel.collections[1].get_offsets()).T
        assert len(x) == 10 and x[0] < -1.6 and x[-1] > 1.6
        assert share == pytest.approx(1 / (1 + np.exp(-1.5 * (x - hardness))), abs=0.05)
        assert share == pytest.approx(np.interp(x, *panel.lines[0].get_data()), abs=0.04)


def test_information_is_that_of_the_fit(fit):
    table = fit.information([-1, 0, 1])
    assert plots.information(fit, at=[1, 0, -1]).lines[0].get_ydata() == pytest.approx(
        table["test"]
    )
    (line,) = plots.information(fit, ["hard"], at=[-1, 0, 1]).lines
    assert line.get_ydata() == pytest.approx(table["hard"])


def test_the_map_puts_items_at_their_difficulty(fit):
    texts = plots.people_and_items(fit).texts
    places = {
        name: text.get_position()[1] for text in texts for name in text.get_text().split(", ")
    }
    assert places == pytest.approx(HARDNESS, abs=0.26)


def test_a_class_is_sorted_both_ways():
    report = pl.DataFrame(
        {"person": ["Al", "Bo"], "x": [0.1, 0.5], "y": [0.6, 0.9], "t": [0.2, 0.3], "t_se": 0.4}
    )
    ax = plots.class_skills(report)
    assert ax.images[0].get_array().tolist() == [[0.9, 0.5], [0.6, 0.1]]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["Bo", "Al"]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["y  75%", "x  30%"]


def test_a_curriculum_has_a_place_for_each_topic_and_names_what_is_next():
    domain, taught = (
        dict(zip("abcdefg", "xxyxyyy", strict=True)),
        dict(zip("abcdefg", [9] * 3 + [10] * 4, strict=True)),
    )
    ax = plots.curriculum(CHAIN, {"a", "b"}, domain=domain, taught=taught, names={"c": "$ea"})
    ax.figure.savefig(io.BytesIO())
    x, y = np.array(ax.collections[3].get_offsets()).T
    assert len({*zip(x, y, strict=True)}) == 7
    assert x[:3].max() < x[3:].min() and y[[0, 1, 3]].max() < y[[2, 4, 5, 6]].min()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["x  2/3", "y  0/4"]
    assert ax.texts[0].get_position() == (x[2], y[2]) and ax.texts[1].get_text().endswith(
        r"1  \$ea"
    )


def test_a_diagram_around_a_topic_reaches_two_links():
    ax = plots.hasse(CHAIN, around="d", names={"d": "Dee"})
    assert {text.get_text() for text in ax.texts} == {"b", "c", "Dee", "e", "f", ""}


def test_bad_arguments_are_named(fit):
    for draw, cause in [
        (lambda: plots.item_curves(fit, ["z"]), "items must be some of"),
        (lambda: plots.information(fit, trait="speed"), "trait must be"),
        (lambda: plots.people_and_items(fit.model), "must be a Fit"),
        (lambda: plots.class_skills(fit.report(fit.responses)), "people_and_items"),
        (lambda: plots.curriculum(CHAIN, domain={"a": 1}), "domain has nothing for 'b'"),
        (lambda: plots.hasse(CHAIN, around="z"), "around must be"),
        (lambda: plots.hasse(CHAIN, marked=3), "marked must"),
        (lambda: plots.hasse(CHAIN, ax="left"), "ax must be"),
    ]:
        with pytest.raises(ls.ModelError, match=cause):
            draw()
