"""Whatever an earlier release stored opens, and says what it said then."""

import json
from pathlib import Path

import pytest
import stored

import learnspace as ls

FOLDER = Path(__file__).parent / "data" / "stored-0.1.0"
SAID = json.loads((FOLDER / "said.json").read_text())


def leaves(tree, path=""):
    """Nested lists and dicts as one flat dict, so that a failure names its place."""
    if not isinstance(tree, list | dict):
        return {path: tree}
    branches = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return {at: leaf for key, own in branches for at, leaf in leaves(own, f"{path}/{key}").items()}


def assert_says_the_same(folder, name):
    found = leaves(stored.ask(folder, name, SAID[name]))
    assert found == pytest.approx(leaves(SAID[name]["said"]), abs=1e-9)


@pytest.mark.parametrize("name", SAID)
def test_it_opens_and_says_the_same(name):
    assert_says_the_same(FOLDER, name)


@pytest.mark.parametrize("name", [n for n in SAID if SAID[n]["kind"] in ("static", "over time")])
def test_a_model_saved_anew_says_the_same(name, tmp_path):
    ls.load(FOLDER / f"{name}.json").save(tmp_path / f"{name}.json")
    assert_says_the_same(tmp_path, name)
