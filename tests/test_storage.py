"""Saved models. The files `*-v1.json` were written by the first version and must always open."""

import json
import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import learnspace as ls
from learnspace.models import loading

DATA = Path(__file__).parent / "data"
BLIM = (DATA / "blim-v1.json").read_text()


def test_version_1_opens():
    blim = ls.load(DATA / "blim-v1.json")
    assert blim.slip.tolist() == [0.1, 0.2, 1 / 3]
    assert blim.state_probabilities().tolist() == [0.1, 0.2, 0.3, 0.15, 0.25]
    network = ls.load(DATA / "network-v1.json")
    assert network.posterior({"c": 1})["add"] == pytest.approx([0.35, 0.65])
    test = ls.Assessment.from_json(blim, (DATA / "assessment-v1.json").read_text())
    assert test.next_question().instance == "3-1"
    assert test.mastery()[0] == pytest.approx(0.6 * 0.9 / (0.6 * 0.9 + 0.4 * 0.15))


PRACTICE = {"person": 0, "correct": [1, 0, 1]}
#: For each model of learning: a log, and the chances that the first version gave its rows.
FORECASTS = {
    "knowledge-tracing": (
        {
            "skill": ["add", "add", "divide"],
            "item": list("pqr"),
            "kind": ["drill", "video", "drill"],
            "group": "x",
        },
        [0.440005015109, 0.709438697142, 0.325061529898],
    ),
    "structure-tracing": (
        {"item": ["add", "divide", "divide"]},
        [0.525, 0.372857142857, 0.343778473804],
    ),
    "dynamic-network": ({"item": list("prr")}, [0.5, 0.4916, 0.395516915814]),
}


@pytest.mark.parametrize("kind", FORECASTS)
def test_version_1_of_a_model_of_learning_opens(kind):
    path, (columns, chances) = DATA / f"{kind}-v1.json", FORECASTS[kind]
    model = ls.load(path)
    found = model.predict(pl.DataFrame(PRACTICE | columns))["chance"]
    assert found.to_list() == pytest.approx(chances, abs=1e-11)
    assert model.to_json() == path.read_text()


@pytest.mark.parametrize("name", ["blim-v1.json", "network-v1.json"])
def test_a_fit_is_saved_to_the_bit(tmp_path, name):
    start = ls.load(DATA / name)
    answers = start.simulate(300, seed=1)
    model = start.fit(answers, starts=1).model
    model.save(tmp_path / "model.json")
    again = ls.load(tmp_path / "model.json")
    assert type(again) is type(model) and again.parameters().equals(model.parameters())
    np.testing.assert_array_equal(again.mastery(answers), model.mastery(answers))


def test_a_new_layout_is_no_edit(tmp_path):
    text = json.dumps(json.loads(BLIM), indent=2, sort_keys=True)
    (tmp_path / "model.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert ls.load(tmp_path / "model.json").to_json() == BLIM


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (BLIM[:-20], "cut short"),
        (BLIM.replace("0.15", "0.16", 1), "edited or damaged"),
        (BLIM.replace('"version":1', '"version":2'), "newer format version 2"),
        ((DATA / "assessment-v1.json").read_text(), "learnspace assessment"),
        (BLIM.replace('"groups":[]', '"groups":' + "[" * 9999 + "]" * 9999), "recursion limit"),
    ],
    ids=range(5),
)
def test_a_bad_file_gets_a_clear_error(tmp_path, text, cause):
    (tmp_path / "model.json").write_text(text)
    with pytest.raises(ls.ModelError, match=f"model.json.*{cause}"):
        ls.load(tmp_path / "model.json")


def test_a_file_past_the_limit_is_not_read(monkeypatch):
    monkeypatch.setattr(loading, "MAX_MODEL_BYTES", 100)
    with pytest.raises(ls.TooLargeError, match="limit of 100"):
        ls.load(DATA / "blim-v1.json")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(_):
        raise OSError("the disk is full")

    path = tmp_path / "model.json"
    path.write_text(BLIM)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="disk is full"):
        ls.load(DATA / "network-v1.json").save(path)
    assert path.read_text() == BLIM and list(tmp_path.iterdir()) == [path]
