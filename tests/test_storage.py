"""Saved models. The files `*-v1.json` were written by the first version and must always open."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import learnspace as ls
from learnspace import storage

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
    monkeypatch.setattr(storage, "MAX_MODEL_BYTES", 100)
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
