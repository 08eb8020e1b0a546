"""Answers from files as people save them."""

import gzip
import io
import re
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import learnspace as ls

DATA = Path(__file__).parent / "data"
ITEMS = ("add", "multiply", "divide")
MODEL = ls.Blim(
    ls.Structure.from_prerequisites([ITEMS[:2], ITEMS[1:]]), [0.1, 0.2, 0.05], [0.15, 0.1, 0.3]
)
CLEAN = pl.DataFrame(
    {
        "person": ["007", "012", "013"],
        "add": [1, 1, 0],
        "multiply": [0, 1, 0],
        "divide": [0, None, 1],
    }
)
PLAIN = "person,add,multiply,divide\n007,1,0,0\n012,1,1,\n013,0,0,1\n"


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        path = tmp_path / "answers.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return ls.read_responses(path, **options)

    return read


def assert_clean(responses):
    assert responses.people.to_list() == CLEAN["person"].to_list()
    np.testing.assert_array_equal(MODEL.mastery(responses), MODEL.mastery(CLEAN))


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace("\n", ",,\n"),
        PLAIN.replace("person", ""),
        PLAIN.replace("person,", "").replace("1,1,\n", "1,1,NA\n"),
        "Class 4b, spring\n\n" + PLAIN.replace("\n", "\n\n,,,\n"),
        "Results;;;\n" + PLAIN.replace(",", ";").replace(";1", ";1,0"),
        'add, person, multiply, divide\n1, "007", 0, "0"\n1, "012", 1,\n0, "013", 0, 1\n',
        PLAIN.replace(",1", ",\uff11"),
        "sep=;\n" + PLAIN.replace(",", ";"),
        " Person , ADD,Multiply ,divide\n 007 , TRUE,false ,0.0\n012,1.0,Yes,N/A\n013,0,0,1",
        ",person,add,multiply,divide\n0,007,1,0,0\n1,012,1,1,nan\n2,013,0,0,1\n",
        '"","id","divide","add","multiply"\n"1","007",0,1,0\n"2","012",NA,1,1\n"3","013",1,0,0\n',
    ],
)
def test_messy_copies_give_the_clean_result(read, text):
    assert_clean(read(text))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            PLAIN.replace("1,1,", "1,1,9"),
            r"answers.csv: row 3, column 'divide' holds '9'.*missing=",
        ),
        ("Title\n\n" + PLAIN.replace("0,0,1", "0,-1,1"), "row 6, column 'multiply' holds '-1'"),
        (PLAIN.replace("1,0,0", "1,0,0,1"), "row 2.*stray separator"),
        (PLAIN.replace("divide", "add"), "twice: 'add'"),
        (PLAIN.replace("012", ""), "row 3, column 'person' holds nothing"),
        (PLAIN.partition("\n")[2], "add a header"),
        (PLAIN.replace("012", "Zoë").encode("cp1252"), "encoding="),
        (PLAIN.encode("utf-16"), "encoding="),
        (PLAIN.replace("012", '"012'), "answers.csv: row 3.*quote"),
        ("add,divide,\n1,0,p1\n0,1,p2\n", "row 2.*no name in the header"),
        (PLAIN + "9,1,1,1\n" * 300 + "9,1,1,1,,1\n", "row 305.*more cells than the header"),
        (PLAIN.replace("012,1,1,", "012,1,1"), "row 3, '012,1,1', has 3 of the header's 4 cells"),
        (PLAIN.replace("012,1,1,", '"Li, Bo",1,1'), "row 3.*3 of the header's 4"),
        ("Title\r" + PLAIN.replace("\n", "\r") + "Total,2", "row 6.*footer"),
        (PLAIN + "9,1,1,1\n" * 300 + "9,1\n9,1,1,1\n", "row 305.*pad_rows="),
        (PLAIN.replace("012", "#N/A"), "row 3, column 'person' holds '#N/A'.*formula"),
        (PLAIN + "Total,2,1,1\n", "row 5.*such as a total"),
        ("", "no table"),
    ],
)
def test_what_is_unclear_is_named(read, text, cause):
    with pytest.raises(ls.DataError, match=cause):
        read(text)


def test_the_user_says_what_codes_and_bytes_mean(read):
    coded = PLAIN.replace("1,1,", "1,2,-1").replace("007,1,0", "007,1,omit")
    assert_clean(read(coded, missing=[-1], codes={2: 1, "Omit": 0}))
    assert_clean(read(PLAIN.encode("utf-16"), encoding="utf-16"))
    unsure = ls.Responses(CLEAN.fill_null(8), person="person", dont_know=8)
    model = ls.Blim(MODEL.structure, dont_know=0.3)
    found = read(PLAIN.replace("1,1,", "1,1,8"), dont_know=8)
    assert model.log_likelihood(found) == model.log_likelihood(unsure)


def test_wrong_arguments_are_named(read, tmp_path):
    for source in (CLEAN, io.StringIO(PLAIN), None):
        with pytest.raises(ls.DataError, match="expected a path"):
            ls.read_responses(source)
    with pytest.raises(ls.DataError, match="no encoding 'ansii'"):
        read(PLAIN, encoding="ansii")
    with pytest.raises(ls.DataError, match="where must be"):
        read(PLAIN, where="add == 1")
    (tmp_path / "answers.csv.gz").write_bytes(gzip.compress(PLAIN.encode()))
    with pytest.raises(ls.DataError, match="unpack it"):
        ls.read_responses(tmp_path / "answers.csv.gz")


def test_an_item_may_be_named_like_a_pattern(read):
    model = ls.Blim(ls.Structure.from_prerequisites([("^a.*$", "ab")]), 0.1, 0.3)
    expected = model.log_likelihood({"^a.*$": [1, 0], "ab": [0, None]})
    assert model.log_likelihood(read("^a.*$,ab\nyes,0\n0,\n")) == pytest.approx(expected)
    with pytest.raises(ls.DataError, match="holds '2'"):
        read("^a.*$\n2\n")


def test_short_rows_are_padded_on_request(read):
    assert_clean(read(PLAIN.replace("1,1,\n", "1,1\n"), pad_rows=True))


def test_a_line_break_in_a_cell_makes_no_short_row(read):
    text = 'note,person,add,multiply,divide\n"a\nb",007,1,0,0\n,012,1,1,\n,013,0,0,1\n'
    assert_clean(read(text, items=ITEMS))
    with pytest.raises(ls.DataError, match=r"row 4.*4 of the header's 5"):
        read(text.replace("013,0,", "013,"), items=ITEMS)


@pytest.mark.parametrize("error", ["#N/A", "#DIV/0!", "#REF!", "#VALUE!", "#NAME?"])
def test_a_failed_formula_is_no_missing_answer(tmp_path, error):
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for at, row in enumerate([[*CLEAN.columns, "mean"], *CLEAN.rows()]):
            sheet.write_row(2 + at, 1, row)
        sheet.write_formula("E5", "=X1", value=error)
        sheet.write_formula("F4", "=X1", value="#NUM!")
    with pytest.raises(ls.DataError, match=f"row 5, column 'divide' holds '{re.escape(error)}'"):
        ls.read_responses(path, ITEMS)
    assert_clean(ls.read_responses(path, ITEMS, missing=[error]))


def test_the_sample_workbook_is_its_text():
    book, text = (ls.read_responses(DATA / f"wide.{ending}") for ending in ("xlsx", "csv"))
    assert MODEL.score(book).equals(MODEL.score(text))


def test_a_title_may_be_as_wide_as_sparse_rows(read):
    assert read("Class,4b\nperson,a,b,c\np,1,,\nq,1,,\nr,0,,\n").items == ("a", "b", "c")


def test_weights_take_either_decimal_mark_unless_it_is_unclear(read):
    assert read("a;w\n1;2,0\n0;1\n", weight="W").weights.tolist() == [2, 1]
    with pytest.raises(ls.DataError, match=r"row 2.*decimal="):
        read("a;w\n1;1.234\n", weight="w")
    assert read("a;w\n1;1.234\n", weight="w", decimal=",").weights.tolist() == [1234]


def test_typed_files_and_globs(tmp_path):
    CLEAN[:1].write_parquet(tmp_path / "part1.parquet")
    CLEAN[1:, ::-1].cast({"add": pl.Boolean}).write_parquet(tmp_path / "part2.parquet")
    CLEAN.write_ipc(tmp_path / "all[1].arrow")
    assert_clean(ls.read_responses(tmp_path / "part*.parquet"))
    assert_clean(ls.read_responses(tmp_path / "all[1].arrow"))
    CLEAN.drop("add").write_csv(tmp_path / "part3.csv")
    with pytest.raises(ls.DataError, match=r"part3.csv: no column for 'add'"):
        ls.read_responses(tmp_path / "part*")
    with pytest.raises(FileNotFoundError, match="no file matches"):
        ls.read_responses(tmp_path / "none*")


def test_a_typed_file_names_a_code_too(tmp_path):
    for code in (9, 0.5):
        CLEAN.with_columns(pl.col("divide").fill_null(code)).write_parquet(tmp_path / "odd.parquet")
        with pytest.raises(ls.DataError, match=r"row 2, column 'divide'.*missing="):
            ls.read_responses(tmp_path / "odd.parquet")
        assert_clean(ls.read_responses(tmp_path / "odd.parquet", missing=[code]))


def test_a_log_may_mix_kinds_of_item(read):
    kinds = {"categories": {"essay": ["poor", "fair", "good"]}}
    log = read("person,item,correct\np,essay,Good\np,add,1.0\nq,essay,NA\n", **kinds)
    assert log.log.answers.tolist() == [2, 1, -1]
    assert read("person,item,correct\np,essay,2\n", **kinds).log.answers.tolist() == [2]
    with pytest.raises(ls.DataError, match="row 3 holds '2'"):
        read("person,item,correct\np,essay,2\np,add,2\n", **kinds)


def test_workbooks(tmp_path, monkeypatch):
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet("Marks")
        sheet.write("B2", "Spring term")
        for at, row in enumerate([CLEAN.columns, ["007", True, 0.0, "0"], *CLEAN[1:].rows()]):
            sheet.write_row(3 + at, 1, row)
        book.add_worksheet("Odd").write_column("A3", ["add", 1, 9])
    assert_clean(ls.read_responses(path, sheet="Marks"))
    with pytest.raises(ls.DataError, match="choose one with sheet="):
        ls.read_responses(path)
    with pytest.raises(ls.DataError, match="row 5, column 'add' holds '9'"):
        ls.read_responses(path, sheet="Odd")
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "add")
        sheet.write("XFD1048576", 1)
    with pytest.raises(ls.TooLargeError, match="cells in a sheet"):
        ls.read_responses(path)
    monkeypatch.setitem(sys.modules, "fastexcel", None)
    with pytest.raises(ImportError, match="pip install fastexcel"):
        ls.read_responses(path)


def log_of(dates):
    rows = (f'p,add,{at % 2},"{date}"' for at, date in enumerate(dates))
    return "\n".join(["Person,Item,Correct,Order", *rows])


@pytest.mark.parametrize(
    "dates",
    [
        ["10", "9", "100"],
        ["10.5", "9", "1e3"],
        ["2024-02-01", "2024-01-13T09:30:00", "2024-02-01 08:00"],
        ["2024-02-01T09:00:00Z", "2024-02-01T10:00:00+02:00", "2024-02-01T09:30:00.5Z"],
        ["01/02/2024", "13/01/2024", "1/3/2024"],
        ["2/1/24 11:00 AM", "1/13/24 9:00 PM", "2/1/24 1:00 PM"],
        ["01.02.2024", "02.01.2024", "01.03.2024"],
        ["1 Feb 2024", "2 January 2024", "1-Apr-24"],
    ],
)
def test_a_log_is_ordered_by_value(read, dates):
    assert read(log_of(dates)).log.frame["order"].arg_sort().to_list() == [1, 0, 2]


def test_unclear_logs_are_refused(read):
    unclear = log_of(["01/02/2024", "02/01/2024"])
    with pytest.raises(ls.DataError, match="day or its month first"):
        read(unclear)
    assert read(unclear, date_format="%d/%m/%Y").log.frame["order"].arg_max() == 0
    with pytest.raises(ls.DataError, match="row 3, column 'Order' holds 'soon'"):
        read(log_of(["2024-01-01", "soon"]))
    twice = "person,item,correct,order\np,add,1,1\np,add,1,1\n"
    with pytest.raises(ls.DataError, match="count twice"):
        read(twice)
    with pytest.warns(UserWarning, match="1 rows repeat"):
        assert read(twice, drop_duplicates=True).log.frame.height == 1
    cased = "person,item,correct\np,add,1\nq,Add,0\n"
    with pytest.raises(ls.DataError, match="letter case"):
        read(cased)
    assert read(cased, items=["add"]).items == ("add",)
    for again in ("ZOË", "Zoe\u0308"):
        with pytest.raises(ls.DataError, match=r"the people 'Zoë', .* only in letter case"):
            read(f"person,item,correct\nZoë,add,1\n{again},divide,0\n")
    assert read("person,item,correct\naB3,add,1\nAb3,add,0\n").n_people == 2


def likelihood(responses, items):
    return ls.Blim(ls.Structure.from_prerequisites([items], items), 0.1, 0.3).log_likelihood(
        responses
    )


def test_an_answer_with_two_skills_counts_once(read):
    items = ("p3", "p4")
    expected = likelihood(pl.DataFrame({"p3": [1, 0], "p4": [0, None]}), items)
    found = ls.read_responses(DATA / "assistments.csv")
    assert likelihood(found, items) == pytest.approx(expected)
    assert found.log.frame["skill"].to_list() == ["10", "12", "10", "12", None]
    first_release = (DATA / "assistments.csv").read_bytes() + b"7,u1,p3,1,10,Caf\xe9,1\n"
    with pytest.warns(UserWarning, match="1 rows repeat"):
        assert likelihood(read(first_release), items) == pytest.approx(expected)
    assert (
        ls.read_responses(DATA / "assistments.csv", where=pl.col("original") == "1").n_people == 1
    )


@pytest.mark.parametrize(
    "text",
    [
        "id,item,resp,rt\nu,x,1,2.5\nu,y,0,3\nv,y,1,1\n",
        "user_id,log_id,sequence_id,correct\nu,1,x,1.0\nu,2,y,0.0\nv,3,y,1.0\n",
        "studentId,startTime,problemId,skill,correct\nu,1,x,s,1\nu,2,y,s,0\nv,3,y,t,1\n",
        "user_id,start_time,problem_id,skill_id,correct\nu,2012-09-28 15:11:27,x,1,1\n"
        "u,2012-09-28 15:12:27.5,y,,0\nv,2012-10-09 11:01:13,y,2,1\n",
        "Row\tAnon Student Id\tProblem Name\tStep Name\tCorrect First Attempt\tKC(Default)\n"
        "1\tu\tP\tx\t1\tadd, then~~carry\n2\tu\tQ\tx\t0\t\n3\tv\tQ\tx\t1\tadd\n",
        "Row\tAnon Student Id\tProblem Name\tStep Name\tFirst Attempt\tKC (Default)\n"
        "1\tu\tP\tx\tcorrect\ta~~b\n2\tu\tQ\tx\thint\ta\n3\tv\tQ\tx\tcorrect\tb\n",
    ],
)
def test_published_logs_are_recognised(read, text):
    found = read(text)
    wide = pl.DataFrame([[1, 0], [None, 1]], schema=found.items, orient="row")
    assert found.people.to_list() == ["u", "v"]
    assert likelihood(found, found.items) == pytest.approx(likelihood(wide, found.items))


@pytest.mark.parametrize(
    "text", ["010\n110\n\n", "3\r\n2\r\n010\r\n110\r\n", (DATA / "answers.srbt").read_text()]
)
def test_kstio_answers(read, text):
    assert read(text).items == ("a", "b", "c")
    wide = pl.DataFrame([[0, 1, 0], [1, 1, 0]], schema=ITEMS, orient="row")
    assert MODEL.score(read(text, items=ITEMS)).equals(MODEL.score(wide))
    with pytest.raises(ls.DataError, match="column 'b' holds '9'"):
        read(text.replace("110", "190"))


def test_pattern_counts(read):
    wide = pl.DataFrame([[0, 0, 1]] * 4 + [[1, None, 0]] * 2, schema=ITEMS, orient="row")
    for text in ("pattern,n\n001,4\n1NA0,2\n", '"","x"\n"001",4\n"1NA0",2\n'):
        found = MODEL.log_likelihood(read(text, items=ITEMS))
        assert found == pytest.approx(MODEL.log_likelihood(wide))
    noted = read("n,pattern,note\n4,001,x\n2,1NA0,y\n", items=ITEMS, format="pks", weight="n")
    assert MODEL.log_likelihood(noted) == pytest.approx(MODEL.log_likelihood(wide))
    assert read(f"pattern,n\n{'0' * 27},1\n").items[-1] == "a1"
    with pytest.raises(ls.DataError, match="leading zeros"):
        read("pattern,n\n1,4\n110,2\n")
