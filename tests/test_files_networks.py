"""Networks as BIF and Hugin NET, with two parents of different sizes."""

from pathlib import Path

import numpy as np
import pytest

import learnspace as ls
from learnspace import nodes, rules

DATA = Path(__file__).parent / "data"
YES = np.array([[0.1, 0.2, 0.3], [0.4, 0.5, 0.6]])
BIF = (DATA / "network.bif").read_text()
HEAD = BIF[: BIF.index("  (a1, b2)")]


def assert_is_example(network):
    table = network.table("X")[..., network.variables["X"].index("yes")]
    np.testing.assert_allclose(table if network.parents("X") == ("A", "B") else table.T, YES, 1e-6)
    np.testing.assert_allclose(network.table("B"), [0.2, 0.3, 0.5], 1e-6)
    assert network.items == ("X",)


def read(folder, text):
    (folder / "network.bif").write_text(text)
    return ls.read_network(folder / "network.bif")


def test_every_order_of_tables(tmp_path):
    assert_is_example(ls.read_network(DATA / "network.bif"))
    assert_is_example(ls.read_network(DATA / "network.net"))
    assert_is_example(read(tmp_path, HEAD + "table .9 .8 .7 .6 .5 .4 .1 .2 .3 .4 .5 .6; }"))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("0.9, 0.1", "0.9, 0.3", r"\(a0, b0\) in the table of 'X' sums to 1.2"),
        ("0.9, 0.1", "0.9, nan", "line 12: expected 2 probabilities"),
        ("0.9, 0.1", "1", "line 12: expected 2 probabilities"),
        ("default 0.5, 0.5;", "", r"\(a1, b1\).*is not given"),
        ("(a1, b0)", "(a0, b0)", "given twice"),
        ("(a1, b0)", "(b0, a1)", "'b0' is not a state of 'A'"),
        ("[3]", "[99999999999]", "announces 99999999999 states"),
        ("X | A, B", "X | A, C", "'C' must be declared"),
        ("probability ( A ) { table 0.3, 0.7; }", "", "no table for 'A'"),
        ("( A ) { table", "( A | X ) { default", "cycle"),
    ],
)
def test_faults_are_named(tmp_path, old, new, cause):
    with pytest.raises(ls.LearnspaceError, match=cause):
        read(tmp_path, BIF.replace(old, new))


def test_a_huge_table_is_refused_before_it_is_made(tmp_path):
    names = [f"v{at}" for at in range(60)]
    text = "".join(f"variable {name} {{ type discrete [2] {{ a, b }}; }}" for name in names)
    with pytest.raises(ls.TooLargeError, match="rows in the table"):
        read(tmp_path, text + f"probability ( {' '.join(names)} ) {{ default 0.5 0.5; }}")


def richer():
    return ls.Network(
        nodes.skill("ability", levels=["low", "fair", "high"]),
        nodes.joint(["add", "carry"]),
        nodes.task("sum", rules.compensatory("ability", "add"), 3),
        nodes.task("long_sum", rules.dina("add", "carry", values={"slip": 1e-7})),
    )


@pytest.mark.parametrize("ending", ["bif", "net"])
def test_rules_are_written_as_exact_tables(tmp_path, ending):
    network, path = richer(), tmp_path / f"out.{ending}"
    ls.write_network(network, path)
    again = ls.read_network(path)
    assert again.variables == network.variables
    for name in network.variables:
        np.testing.assert_allclose(again.table(name), network.table(name), 1e-14)


def test_odd_names_survive_or_are_refused(tmp_path):
    levels = ("<a, b>", "=1; 100% {sure}")
    network = ls.Network(nodes.skill("s", levels=levels))
    ls.write_network(network, tmp_path / "out.net")
    assert ls.read_network(tmp_path / "out.net").variables == {"s": levels}
    with pytest.raises(ls.ModelError, match="cannot hold the level"):
        ls.write_network(network, tmp_path / "out.bif")
    with pytest.raises(ls.ModelError, match="cannot hold the name"):
        ls.write_network(ls.Network(nodes.skill('a "b"')), tmp_path / "out.net")


@pytest.mark.parametrize("ending", ["bif", "net"])
def test_exchange_with_pyagrum(tmp_path, ending):
    gum = pytest.importorskip("pyagrum")
    path = tmp_path / f"out.{ending}"
    for network, evidence in [
        (richer(), {"sum": "2"}),
        (ls.read_network(DATA / "network.bif"), {"X": "yes"}),
    ]:
        ls.write_network(network, path)
        theirs = gum.loadBN(str(path))
        gum.saveBN(theirs, str(path))
        again = ls.read_network(path).posterior(evidence)
        for name, ours in network.posterior(evidence).items():
            found = gum.getPosterior(theirs, evs=evidence, target=name).toarray()
            np.testing.assert_allclose([found, again[name]], [ours, ours], atol=1e-5)


@pytest.mark.parametrize("ending", ["bif", "net"])
def test_exchange_with_pgmpy(tmp_path, ending):
    files = pytest.importorskip("pgmpy.readwrite")
    path = tmp_path / f"out.{ending}"
    ls.write_network(ls.read_network(DATA / "network.bif"), path)
    theirs = getattr(files, f"{ending.upper()}Reader")(str(path)).get_model()
    table = theirs.get_cpds("X")
    found = [[table.get_value(X="yes", A=f"a{a}", B=f"b{b}") for b in range(3)] for a in range(2)]
    np.testing.assert_allclose(found, YES)
    path.write_text(str(getattr(files, f"{ending.upper()}Writer")(theirs)))
    assert_is_example(ls.read_network(path))
