"""Structures and Q-matrices in the field's formats."""

from itertools import compress

import polars as pl
import pytest
from fuzz_files import DATA, SAMPLES
from knowledgespaces.io import csv as their_csv
from knowledgespaces.io import json as their_json

import learnspace as ls

EXAMPLE = {frozenset(state) for state in ["", "a", "b", "ab", "abc"]}
ORDER = ls.Structure.from_prerequisites(
    [("q2", "q10"), ("q2", "q1"), ("q1", "z")], ["q2", "q10", "q1", "z", "alone"]
)
SPACE = ls.Structure.from_clauses({"c": [{"a"}, {"b"}], "d": [{"c"}]})
QMATRIX = pl.DataFrame({"item": ["a", "b", "c"], "add": [1, 0, 1], "carry": [0, 1, 1]})


def states(structure):
    return {frozenset(compress(structure.items, row)) for row in structure.states()}


def saved(folder, text, name="file.csv"):
    (folder / name).write_text(text)
    return folder / name


@pytest.mark.parametrize("name", SAMPLES[ls.read_structure])
def test_samples(name):
    assert states(ls.read_structure(DATA / name)) == EXAMPLE


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("000\n100\n010\n110\n111\n\n", None),
        ("3\n5\n000\n100\n010\n110\n111\n", None),
        ("#SRBT v2.0 relation\n3\n101\n011\n001\n", None),
        ("101\n011\n001\n", "relation"),
        ('"a","b","c"\n1,0,1\n0,1,1\n0,0,1\n', "relation"),
        ('"","a","b","c"\n"1",1,0,1\n"2",0,1,1\n"3",0,0,1\n', "relation"),
        ("c,b,a,Item\n0,0,1,a\n0,1,0,b\n1,1,1,c\n", None),
        ("a;b;c\n1;0;0\n0;1;0\n1;1;1\n", "basis"),
        ('"","a","b","c"\n"000",0,0,0\n"100",1,0,0\n"010",0,1,0\n"110",1,1,0\n', None),
    ],
)
def test_kstio_and_r_forms(tmp_path, text, kind):
    assert states(ls.read_structure(saved(tmp_path, text), kind=kind)) == EXAMPLE


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("101\n011\n001\n", "pass kind="),
        ("3\n5\n000\n100\n", "announces 5 rows"),
        ("000\n100\n01\n", "row 3.*3 digits"),
        ("000\n190\n", "row 2 holds 9 for 'b'"),
        ("#SRBT v2.0 data ASCII\n3\n1\n010\n", "use read_responses"),
        ("item,add\na,1\n", "read_qmatrix"),
        ("a,b\n0,0\n1,\n", "row 3, column 'b' holds nothing"),
        ("prerequisite,item\n#REF!,b\n", "row 2.*formula"),
        ("prerequisite,item\na,b\nb,a\n", "cycle"),
    ],
)
def test_faults_are_named(tmp_path, text, cause):
    with pytest.raises(ls.LearnspaceError, match=cause):
        ls.read_structure(saved(tmp_path, text))


@pytest.mark.parametrize("form", ["csv", "kstio_csv", "json", "srbt", "kst", "matrix"])
@pytest.mark.parametrize("kind", ["states", "basis", "relation", "clauses", "prerequisites"])
def test_what_is_written_reads_back_or_is_refused(tmp_path, form, kind):
    path = tmp_path / f"structure.{form}"
    for structure in (ORDER, SPACE):
        try:
            ls.write_structure(structure, path, kind, format=form, drop_names=True)
        except ls.ModelError as error:
            assert ("cannot hold" in str(error) and form != "csv") or structure is SPACE
        else:
            assert states(ls.read_structure(path, structure.items, kind=kind)) == states(structure)


def test_kstio_files_are_written_as_kstio_writes_them(tmp_path):
    example, path = ls.read_structure(DATA / "relation.json"), tmp_path / "out.txt"
    ls.write_structure(example, path, "relation")
    assert path.read_text() == "#SRBT v2.0 relation\n3\n101\n011\n001\n"
    ls.write_structure(example, path, "basis")
    assert sorted(path.read_text().split()) == sorted((DATA / "basis.srbt").read_text().split())
    with pytest.raises(ls.ModelError, match="drop_names"):
        ls.write_structure(ORDER, path)


@pytest.mark.parametrize(("module", "ending"), [(their_csv, ""), (their_json, "_json")])
def test_exchange_with_knowledgespaces(tmp_path, module, ending):
    path = tmp_path / ("file.json" if ending else "file.csv")

    def through(what):
        theirs = getattr(module, f"read_{what}{ending}")(path)
        path.unlink()
        getattr(module, f"write_{what}{ending}")(theirs, path)
        return theirs

    ls.write_structure(SPACE, path)
    assert set(through("structure").states) == states(SPACE) == states(ls.read_structure(path))
    ls.write_structure(ORDER, path, "relation")
    assert through("relation").prerequisites_of("z") == {"q1", "q2"}
    assert states(ls.read_structure(path)) == states(ORDER)
    ls.write_qmatrix(QMATRIX, path)
    assert through("skill_map").skills_for("b") == {"carry"}
    assert ls.read_qmatrix(path).equals(QMATRIX)
    if ending:
        ls.write_structure(SPACE, path, "clauses")
        assert set(through("surmise_function").clauses_for("c")) == set(SPACE.atoms("c"))
        assert states(ls.read_structure(path)) == states(SPACE)


@pytest.mark.parametrize("kind", ["states", "relation", "clauses", "prerequisites"])
def test_odd_names_survive_or_are_refused(tmp_path, kind):
    names = ['say "a"', "b, c; d", "<e>", "^.*$", "007", "two\nlines"]
    structure = ls.Structure.from_prerequisites([names[:2], names[2:4]], names)
    ls.write_structure(structure, tmp_path / "odd.csv", kind)
    assert states(ls.read_structure(tmp_path / "odd.csv")) == states(structure)
    for name, cause in [("=1+1", "formula"), (" padded", "spaces at an end")]:
        structure = ls.Structure.from_prerequisites([(name, "b")])
        with pytest.raises(ls.DataError, match=cause):
            ls.write_structure(structure, tmp_path / "refused.csv", kind)
        ls.write_structure(structure, tmp_path / "kept.json")
        assert ls.read_structure(tmp_path / "kept.json").items == (name, "b")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["kept.json", "odd.csv"]


@pytest.mark.parametrize(
    ("text", "items"),
    [
        (",add,carry\na,1,0\nb,0,1\nc,1,1\n", None),
        ("Skills\n\nTask;add;carry\na;TRUE;0\nb;0;1,0\nc;1;1\n", None),
        (",item,add,carry\n0,a,1,0\n1,b,0,1\n2,c,1,1\n", None),
        ("add,carry\n1,0\n0,1\n1,1\n", ["a", "b", "c"]),
        ("no,add,carry\n1,1,0\n2,0,1\n3,1,1\n", ["a", "b", "c"]),
    ],
)
def test_qmatrix_forms(tmp_path, text, items):
    assert ls.read_qmatrix(saved(tmp_path, text), items).equals(QMATRIX)


def test_qmatrix_traps(tmp_path):
    for text, items, cause in [
        ("add,carry\n1,0\n0,1\n", None, "pass items="),
        (",a,b\nadd,1,0\ncarry,1,1\n", ["a", "b"], "in the columns"),
        ("item,add\na,2\nb,1\n", None, "row 2.*Levels of skills"),
        ("item,add\na,0\nb,1\n", None, "'a' has no skill"),
    ]:
        with pytest.raises(ls.LearnspaceError, match=cause):
            ls.read_qmatrix(saved(tmp_path, text), items)
    warehouse = "id,item,resp,qmatrix1,qmatrix2\np,a,1,1,0\np,b,0,1,1\nq,a,0,1,0\n"
    assert ls.read_qmatrix(saved(tmp_path, warehouse)).rows() == [("a", 1, 0), ("b", 1, 1)]


def test_deep_json_is_refused(tmp_path):
    with pytest.raises(ls.TooLargeError, match="nested"):
        ls.read_structure(saved(tmp_path, "[" * 100_000, "deep.json"))
