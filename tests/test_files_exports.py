"""Files as other programs write them. The headers are real and the rows are made up."""

import numpy as np
import polars as pl
import pytest

import learnspace as ls
from learnspace.data import frames

STEPS = "Row\tAnon Student Id\tProblem Name\tStep Name\tCorrect First Attempt"
ASSISTMENTS = "order_id,user_id,problem_id,skill_id,correct,answer_text\n"
PAIR = ls.Blim(ls.Structure.from_prerequisites([("a", "b")]), 0.1, 0.3)


@pytest.fixture
def saved(tmp_path):
    def save(text, name="file.txt"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


def skills_of(path, **options):
    return ls.read_responses(path, **options).log.frame["skill"].to_list()


@pytest.mark.parametrize(
    ("cells", "format", "skills"),
    [
        (["add", "add_fractions"], None, ["add", "add_fractions"]),
        (["4_1", "4_2"], None, ["4_1", "4_2"]),
        (["10", "10_12"], None, ["10", "10", "12"]),
        (["4_1", "4_2"], "assistments2009", ["4", "1", "4", "2"]),
    ],
)
def test_a_header_alone_splits_no_skill(saved, cells, format, skills):
    rows = "".join(f"{at},u,p{at},{cell},1,x\n" for at, cell in enumerate(cells))
    assert skills_of(saved(ASSISTMENTS + rows), format=format) == skills


def test_a_header_alone_changes_no_encoding(saved):
    text = ASSISTMENTS + "1,Zoë,p,1,1,½\n"
    assert ls.read_responses(saved(text)).people.to_list() == ["Zoë"]
    with pytest.raises(ls.DataError, match=r"row 2, column 'user_id'.*encoding="):
        ls.read_responses(latin := saved(text.encode("latin-1")))
    assert ls.read_responses(latin, format="assistments2009").people.to_list() == ["Zoë"]
    assert ls.read_responses(saved(text.replace("ë", "e").encode("latin-1"))).n_people == 1


def test_a_tutors_skill_model_may_have_any_name(saved):
    path = saved(f"{STEPS}\tKC (Area)\tKC (Single-KC)\n1\ts\tP\tx\t1\tcircle\tall\n")
    assert skills_of(path) == ["circle"]
    path = saved(f"{STEPS}\tKC (Area)\tKC (Fine)\n1\ts\tP\tx\t1\tcircle\tradius\n")
    assert skills_of(path, skill="KC (Fine)") == ["radius"]
    with pytest.raises(ls.DataError, match="choose one with skill="):
        skills_of(path)


def test_two_views_of_a_problem_in_one_minute(saved):
    header = f"{STEPS}\tProblem View\tFirst Transaction Time\n"
    rows = "1\ts\tP\tx\t0\t1\t9/29/2005 3:59\n2\ts\tP\tx\t1\t2\t9/29/2005 3:59\n"
    log = ls.read_responses(saved(header + rows)).log
    assert log.answers.tolist() == [0, 1] and log.times.seconds.tolist() == [1127966340] * 2


def test_errors_count_the_rows_of_the_files(saved):
    rows = "1\ts\tO\tx\t1\ta~~b~~c\n\n2\ts\tP\tx\t0\ta\n2\ts\tP\tx\t0\ta\n"
    with pytest.raises(ls.DataError, match="rows 4 and 5 are alike"):
        ls.read_responses(saved(f"{STEPS}\tKC (Default)\n{rows}"))
    log = "person,item,correct,order\np,a,1,1\n"
    with pytest.raises(ls.DataError, match=r"rows 2 of \S+one.csv and 2 of \S+two.csv"):
        ls.read_responses([saved(log, "one.csv"), saved(log, "two.csv")])
    with pytest.raises(ls.DataError, match="rows 2 and 4 "), pytest.warns(UserWarning):
        ls.read_responses(saved(log + "p,a,1,1\np,a,0,1\n"), drop_duplicates=True)
    with pytest.raises(ls.DataError, match=r"row 4 holds 0.5.*sampling_weight"):
        ls.read_responses(saved("a,w\n\n1,1\n0,0.5\n"), weight="w")


@pytest.mark.parametrize("steps", [["a", '"x is', "b", 'y"', "c"], ["a", '5" nail', '"b"']])
def test_quotes_in_a_tutors_log_are_text(saved, steps):
    rows = "".join(f"{n}\ts\tP\t{step}\t1\n" for n, step in enumerate(steps))
    assert ls.read_responses(saved(f"{STEPS}\n{rows}")).items == tuple(f"P / {s}" for s in steps)


@pytest.mark.parametrize("separator", ",\t")
def test_inches_are_no_quotes(saved, separator):
    text = 'person,item,correct\np,5" nail,1\nq,b,0\nr,6" nail,1\n'.replace(",", separator)
    assert ls.read_responses(saved(text)).items == ('5" nail', "b", '6" nail')


def test_waves_are_not_one_sitting(saved):
    path = saved("id,item,resp,wave\n1,a,0,1\n2,a,0,2\n1,b,1,2\n")
    with pytest.raises(ls.DataError, match="person '1' answered in several waves"):
        ls.read_responses(path)
    assert ls.read_responses(path, where=pl.col("wave") == "2").n_people == 2
    assert ls.read_responses(path, order="wave").log.order.tolist() == [1, 2, 2]


def test_the_warehouses_qmatrix_columns(saved):
    path = saved("id,item,resp,Qmatrix__AP,Qmatrix__2\n1,a,1,1,0\n1,b,0,0,1\n2,a,0,1,0\n")
    assert ls.read_qmatrix(path).rows() == [("a", 1, 0), ("b", 0, 1)]


def test_an_adjacency_matrix_is_taken_for_nothing_else(saved):
    links = [("a", "b"), ("b", "c")]
    labelled = ",a,b,c\na,0,1,0\nb,0,0,1\nc,0,0,0\n"
    assert ls.read_structure(saved("from" + labelled)).prerequisites().rows() == links
    for text in ('"a","b","c"\n0,1,0\n0,0,1\n0,0,0\n', "010\n001\n000\n", "item" + labelled):
        with pytest.raises(ls.DataError, match="kind="):
            ls.read_structure(saved(text))
        assert ls.read_structure(saved(text), kind="relation").prerequisites().rows() == links


@pytest.mark.parametrize(
    "text",
    [
        "id,a,b,1.0,1.0\n1,1,0,x,y\n2,0,0,x,y\n",
        '"a" "b"\n"1" 1 0\n"2" 0 0\n',
        '"id" "a" "b"\n"7" "Li, Bo" 1 0\n"9" "Al" 0 0\n',
        "id,a,b\n1,1.00,.00\n2,.00,.00\n",
    ],
    ids=["unused headers repeat", "write.table", "write.table with people", "SPSS"],
)
def test_wide_exports(saved, text):
    found = PAIR.mastery(ls.read_responses(saved(text), items=["a", "b"]))
    np.testing.assert_array_equal(found, PAIR.mastery({"a": [1, 0], "b": [0, 0]}))


def test_a_lost_name_in_the_header_shifts_no_column(saved):
    with pytest.raises(ls.DataError, match="add a header"):
        ls.read_responses(saved("id,a\n1,1,0\n2,0,0\n3,1,1\n"))


@pytest.mark.parametrize(
    "text",
    [
        '"person"\t"item"\t"correct"\n"1"\t"p"\t"a"\t1\n"2"\t"q"\t"b"\t0\n',
        "person,item,correct,order\np,a,1,2024-03-01 10:00:00 UTC\nq,b,0,2024-03-02 09:00:00 UTC\n",
    ],
)
def test_long_exports(saved, text):
    found = ls.read_responses(saved(text))
    assert (found.people.to_list(), found.log.answers.tolist()) == (["p", "q"], [1, 0])


@pytest.mark.parametrize("late", ["1,NA", "NA,NA", "", "1.0,yes", " 1 ,0", "1,0,"])
def test_a_late_cell_that_is_no_digit_loses_no_row(saved, monkeypatch, late):
    monkeypatch.setattr(frames, "BATCH_CELLS", 1600)
    text = "a,b\n" + "1,0\n0,0\n" * 150 + f"{late}\n1,1\n"
    # Categories make every cell go by way of text.
    quick, slow = (ls.read_responses(saved(text), categories=own) for own in (None, {"a": 2}))
    assert quick.n_people == 301 + bool(late)
    np.testing.assert_array_equal(PAIR.mastery(quick), PAIR.mastery(slow))


def test_what_describes_people_and_answers_is_passed_on(saved):
    path = saved("a;Age;w;r1;r2\n1;9,5;1;2;0\n0;-1;3;0;6\n")
    about = {"sampling_weight": "w", "replicate_weights": ["r1", "r2"]}
    found = ls.read_responses(path, covariates=["age"], **about)
    assert found.items == ("a",) and found.covariates["age"].to_list() == [9.5, -1]
    assert found.weights.tolist() == pytest.approx([0.5, 1.5])
    path = saved("person,item,correct,when,Grade,kind\np,a,1,1970-01-02,4,video\n")
    log = ls.read_responses(path, time="when", keep=["kind"]).log
    assert (log.times.seconds[0], log.column("grade")[0], log.column("kind")[0]) == (
        86400,
        "4",
        "video",
    )


def test_a_date_format_leaves_an_order_of_numbers_alone(saved):
    path = saved("person,item,correct,order,when\np,a,1,7,02/01/1970\n")
    log = ls.read_responses(path, time="when", date_format="%d/%m/%Y").log
    assert (log.order[0], log.times.seconds[0]) == (7, 86400)


def test_a_typed_file_may_lack_a_skill(tmp_path):
    for skills in (pl.Series([1.0, float("nan")]), pl.Series(["x", "NA"], dtype=pl.Categorical)):
        log = {"person": "p", "item": ["a", "b"], "correct": 1, "skill": skills}
        pl.DataFrame(log).write_parquet(tmp_path / "log.parquet")
        assert skills_of(tmp_path / "log.parquet")[1] is None


@pytest.mark.parametrize(
    "name",
    [
        "person",
        "weight",
        "items",
        "format",
        "codes",
        "categories",
        "encoding",
        "separator",
        "sheet",
    ],
)
@pytest.mark.parametrize("value", [3.5, object()])
def test_a_mistaken_argument_is_named(saved, name, value):
    with pytest.raises(ls.LearnspaceError, match=name):
        ls.read_responses(saved("a,b\n1,0\n"), **{name: value})


@pytest.mark.parametrize("unused", [{"sheet": "x"}, {"date_format": "%Y"}, {"keep": ["a"]}])
def test_an_argument_that_does_not_apply_is_refused(saved, unused):
    with pytest.raises(ls.DataError, match=f"{next(iter(unused))}= does not apply"):
        ls.read_responses(saved("a,b\n1,0\n"), **unused)


@pytest.mark.parametrize("path", [None, 3, b"file", ""])
def test_a_mistaken_path_is_named(path):
    network = ls.Network(ls.nodes.skill("a"))
    for call in (
        ls.read_responses,
        ls.read_structure,
        ls.read_qmatrix,
        ls.read_network,
        lambda path: ls.write_structure(PAIR.structure, path),
        lambda path: ls.write_qmatrix({"item": ["a"], "s": [1]}, path),
        lambda path: ls.write_network(network, path),
        lambda path: ls.write_scores(PAIR, {"a": [1], "b": [1]}, path),
    ):
        with pytest.raises(ls.DataError, match="path"):
            call(path)


A, TABLE = 'node A { states = ("a" "b"); }', "potential (A) { data = (.25 .75); }"


@pytest.mark.parametrize(
    ("text", "states"),
    [
        (f'class X {{ inputs = (); label = "}}"; {A} {TABLE} }} % class X', "a b"),
        (f"net {{}} {A} potential (A) {{ data = (1 3); experience = 4 }}", "a b"),
        (f'{TABLE} node A {{ label = "5\\" nail;\n100%"; states = ("a" "b"); }}', "a b"),
        (f'node A {{ states = ("" ""); subtype = number; state_values = (0 5); }} {TABLE}', "0 5"),
        (f'discrete node A {{ states = ("" ""); subtype = boolean; }} {TABLE}', "false true"),
        (f'node A {{ label = "Größe"; states = ("a" "b"); }} {TABLE}'.encode("cp1252"), "a b"),
        (
            f'node B {{ states = ("only"); }} {A} potential (B) {{ data = (1); }}'
            "potential (A | B) { data = ((.25 .75)); }",
            "a b",
        ),
    ],
)
def test_hugin_files(saved, text, states):
    network = ls.read_network(saved(text, "a.net"))
    assert network.variables == {"A": tuple(states.split())}
    assert network.table("A") == pytest.approx([0.25, 0.75])


def test_a_hugin_table_that_is_left_out_is_even(saved):
    for text in (f"{A} potential (A) {{}}", f"class X {{ {A} }}"):
        assert ls.read_network(saved(text, "a.net")).table("A") == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (A, "no table for 'A'"),
        (A + TABLE[:-8], "cut short"),
        (A + "potential (A) { model_data = (Binomial (1, 0.2)); }", "expressions are not read"),
        (A + "potential (A) { data = (0 0); }", "sums to 0"),
        (A + TABLE + "\ndecision D {}", "line 2: only discrete chance nodes"),
        ((A + TABLE).replace('"a"', '"ä"').encode("cp1252"), "encoding="),
    ],
)
def test_faults_in_hugin_files(saved, text, cause):
    with pytest.raises(ls.DataError, match=cause):
        ls.read_network(saved(text, "a.net"))


@pytest.mark.parametrize(
    "states",
    [
        ("very low", "high"),
        ("[0,5)", "(5,10]"),
        ("<5", "a/b"),
        ("property", "table"),
        ("x(1)", "y"),
    ],
)
def test_bif_files(saved, states):
    first, second = states
    text = f"""Any text may stand between blocks, such as this on a network's probability.
        network n {{ property url http://example.org/a(b ;
        probability ( X | my skill ) {{ ({second}) 0.2, 0.8; ({first}) 0.9, 0.1 }}
        variable my skill {{ property note = {{5" ; type discrete [ 2 ] {{ {first}, {second} }}; }}
        variable "X" {{ type discrete[2] {{ "no" "yes" }}; }}
        probability ( my skill ) {{ table [0.25], [0.75]; }} }}"""
    network = ls.read_network(saved(text, "a.bif"))
    assert network.variables == {"my skill": states, "X": ("no", "yes")}
    np.testing.assert_allclose(network.table("X"), [[0.9, 0.1], [0.2, 0.8]])
