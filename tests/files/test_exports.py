"""Files as pandas, Excel and Spark write them."""

import gzip
import json
import subprocess
import sys
from datetime import date, datetime, time
from decimal import Decimal

import numpy
import openpyxl
import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from eigendoubt import read
from eigendoubt.errors import SetupError
from eigendoubt.files.writers import write_rows
from eigendoubt.schema.record import UnreadableRow
from eigendoubt.schema.validation import validate_record

ROWS = [
    {"question": "Who?", "answer": "Zoë", "samples": ["it's", 'a "b"', "nan"], "correct": True},
    {"question": "When?", "answer": "1869", "samples": ["1869", "x", "y"], "correct": None},
    {"question": "Why?", "answer": "No", "samples": ["a\nb", "c", "d"], "correct": False},
]


def read_fields(path):
    return [validate_record(row).model_dump(include=set(ROWS[0])) for row in read(path)]


def save_text(path, text):
    path.write_bytes(text.encode())
    return path


def save_workbook(path, *rows, number_format="General"):
    workbook = openpyxl.Workbook()
    for cells in rows:
        workbook.active.append(cells)
    for cell in workbook.active[2]:
        cell.number_format = (
            number_format if isinstance(cell.value, int | float) else cell.number_format
        )
    workbook.save(path)
    return path


@pytest.mark.parametrize("container", [list, tuple, numpy.array])
@pytest.mark.parametrize("name", ["in.csv", "in.csv.gz", "in.xlsx"])
def test_pandas_lists_and_labels(tmp_path, name, container):
    frame = pandas.DataFrame([row | {"samples": container(row["samples"])} for row in ROWS])
    frame["correct"] = [1.0, float("nan"), 0.0]
    (frame.to_excel if "xlsx" in name else frame.to_csv)(tmp_path / name, na_rep="NaN")
    assert read_fields(tmp_path / name) == ROWS


def test_a_nan_label_in_json_is_no_label(tmp_path):
    path = save_text(tmp_path / "in.jsonl", json.dumps(ROWS[1] | {"correct": float("nan")}))
    assert read_fields(path) == [ROWS[1]]


def test_a_list_that_numpy_truncated_is_an_error(tmp_path):
    [row] = read(save_text(tmp_path / "in.csv", "question,samples\nQ,['a' 'b' ... 'y' 'z']\n"))
    assert row.message.startswith("line 2: `samples` must be a list")


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "records"])
def test_each_orientation_of_to_json(tmp_path, orient):
    pandas.DataFrame(ROWS).to_json(tmp_path / "in.json", orient=orient)
    assert read_fields(tmp_path / "in.json") == ROWS


@pytest.mark.parametrize(
    "document",
    [{"rows": ROWS}, {"items": ROWS, "n": 3}, {"rows": [{"row_idx": 0, "row": r} for r in ROWS]}],
)
def test_rows_under_a_wrapper_key(tmp_path, document):
    assert read_fields(save_text(tmp_path / "in.json", json.dumps(document))) == ROWS


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("sample,sample.1,sample.2", {}),
        ("samples,samples.1,samples.2", {}),
        ("sample,sample_2,sample_3", {}),
        ("reply,reply.1,reply.2", {"samples": "reply"}),
    ],
)
def test_the_first_of_repeated_columns_is_kept(tmp_path, header, columns):
    [row] = read(save_text(tmp_path / "in.csv", f"question,{header}\nQ,a,b,c\n"), columns=columns)
    assert row["samples"] == ["a", "b", "c"]


def test_an_unnumbered_sample_column_logs_a_warning(tmp_path, caplog):
    [row] = read(save_text(tmp_path / "in.csv", "question,sample,sample_1,sample_2\nQ,17,b,c\n"))
    assert row["samples"] == ["b", "c"]
    assert "'sample' is not read" in caplog.text


@pytest.mark.parametrize("name", ["in.tsv", "in.txt"])
@pytest.mark.parametrize(
    "answers", [['"Hey', "Jude", 'a 12"'], ['"Hey Jude" is a song', "b"], ["a", '"open', "c"]]
)
def test_quotes_in_plain_tsv_are_text(tmp_path, name, answers):
    path = save_text(tmp_path / name, "question\tanswer\n" + "".join(f"Q\t{a}\n" for a in answers))
    assert [row["answer"] for row in read(path)] == answers


@pytest.mark.parametrize("answers", [["two\nlines", "a\tb"], ['"Hey Jude" is', "a\nb\tc"]])
def test_quoted_tsv_is_still_unquoted(tmp_path, answers):
    pandas.DataFrame({"question": "Q", "answer": answers}).to_csv(tmp_path / "in.txt", sep="\t")
    assert [row["answer"] for row in read(tmp_path / "in.txt")] == answers


def test_tsv_invalid_with_and_without_quoting_is_rejected(tmp_path):
    with pytest.raises(SetupError, match=r"line 4.*quotes"):
        list(read(save_text(tmp_path / "in.tsv", 'question\tanswer\nQ\t"a\nb"\nQ\t"cut')))


@pytest.mark.parametrize("name", ["in.jsonl.gz", "in.json.gz", "in.txt.gz"])
def test_complete_and_truncated_gzip(tmp_path, name):
    data = gzip.compress("\n".join(map(json.dumps, ROWS)).encode())
    (tmp_path / name).write_bytes(data)
    assert read_fields(tmp_path / name) == ROWS
    (tmp_path / name).write_bytes(data[:-20])
    with pytest.raises(SetupError, match="ended before"):
        read_fields(tmp_path / name)


@pytest.mark.parametrize("column", ["answer", "sample_1"])
def test_a_formula_is_read_only_if_it_was_calculated(tmp_path, column):
    [row] = read(save_workbook(tmp_path / "in.xlsx", ["question", column], ["Q", "=1+1"]))
    assert f"row 2: `{column}` is a formula with no stored value" in row.message
    with xlsxwriter.Workbook(tmp_path / "in.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column(0, 0, ["question", "Q", "Q", "Q"])
        sheet.write_column(0, 1, [column, "plain", "=1+1"])
        sheet.write_formula(3, 1, "=1+1", value=2)
    plain, placeholder, calculated = read(tmp_path / "in.xlsx")
    assert (plain[column], calculated[column]) == ("plain", 2)
    assert isinstance(placeholder, UnreadableRow)


def test_a_formula_in_the_users_own_column_is_kept(tmp_path):
    [row] = read(save_workbook(tmp_path / "in.xlsx", ["question", "cost"], ["Q", "=1+1"]))
    assert row == {"question": "Q", "cost": "=1+1"}


def test_a_hidden_sheet_is_not_read(tmp_path):
    workbook = openpyxl.load_workbook(
        path := save_workbook(tmp_path / "in.xlsx", ["question"], ["Old?"])
    )
    workbook.create_sheet("new")
    workbook.worksheets[0].sheet_state, workbook.active = "hidden", 1
    workbook.save(path)
    with pytest.raises(SetupError, match="hidden sheet 'Sheet'"):
        list(read(path))
    workbook["new"]["A1"], workbook["new"]["A2"] = "question", "New?"
    workbook.save(path)
    assert list(read(path)) == [{"question": "New?"}]


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (1 / 3, "0%", "33%"),
        (0.125, "0%", "13%"),
        (0.5, "# ?/?", "1/2"),
        (-2.75, "#\\ ??/??", "-2 3/4"),
        (0.5, "# ?/8", "4/8"),
        (date(1969, 11, 17), "", "1969-11-17"),
        (datetime(2020, 1, 2, 3, 4), "", "2020-01-02 03:04:00"),
        (time(9, 30), "", "09:30:00"),
    ],
)
def test_an_answer_is_the_displayed_value(tmp_path, value, number_format, expected):
    rows = ["question", "answer", "sample_1", "mine"], ["Q", value, value, value]
    [row] = read(save_workbook(tmp_path / "in.xlsx", *rows, number_format=number_format))
    assert (validate_record(row).answer, validate_record(row).samples, row["mine"]) == (
        expected,
        [expected],
        value,
    )


@pytest.mark.parametrize("marker", ["#VALUE!", "#REF!", "#N/A", "#DIV/0!", "<NA>"])
def test_a_marker_of_a_missing_value_is_no_answer(tmp_path, marker):
    paths = (
        save_text(tmp_path / "in.csv", f"question,answer\nQ,{marker}\n"),
        save_workbook(tmp_path / "in.xlsx", ["question", "answer"], ["Q", marker]),
    )
    assert all(f"`answer` is {marker}" in next(read(path)).message for path in paths)
    path = save_text(tmp_path / "in.jsonl", json.dumps({"question": "Q", "answer": marker}))
    assert next(read(path))["answer"] == marker


@pytest.mark.integration
def test_parquet_decimals_and_nanoseconds_without_pandas(tmp_path):
    timestamps = pa.array([1_000_000_001], pa.timestamp("ns"))
    columns = {"question": ["Q"], "answer": [Decimal("1.10")], "at": timestamps}
    pq.write_table(
        pa.table(columns | {"span": pa.StructArray.from_arrays([timestamps], ["end"])}),
        tmp_path / "in.parquet",
    )
    program = """
import json, sys
class Absent:
    def find_spec(self, name, *_):
        if name == "pandas":
            raise ImportError(name)
sys.meta_path.insert(0, Absent())
from eigendoubt import read
print(json.dumps(next(read(sys.argv[1]))))
"""
    row = json.loads(
        subprocess.check_output([sys.executable, "-c", program, tmp_path / "in.parquet"])
    )
    assert row["answer"] == "1.10"
    assert row["at"] == row["span"]["end"] == "1970-01-01 00:00:01.000000001"


def test_a_parquet_directory(tmp_path):
    for name, row in zip(["a=007/p-2", "a=007/p-10", "a=x/p", "_log/p"], ROWS * 2, strict=False):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pq.write_table(pa.Table.from_pylist([row]), tmp_path / f"{name}.parquet")
    (tmp_path / "README.md").write_text("Not data.")
    assert read_fields(tmp_path) == ROWS
    assert [row["a"] for row in read(tmp_path)] == ["007", "007", "x"]


@pytest.mark.parametrize("directory", [".", "table", "table/day=1"])
@pytest.mark.parametrize(
    ("name", "marker"),
    [
        ("Delta", "_delta_log/0.json"),
        ("Iceberg", "metadata/v1.metadata.json"),
        ("Hudi", ".hoodie/a"),
    ],
)
def test_a_table_format_with_deleted_rows_is_rejected(tmp_path, directory, name, marker):
    data_path, marker_path = tmp_path / "table/day=1/part.parquet", tmp_path / "table" / marker
    for path in (data_path, marker_path):
        path.parent.mkdir(parents=True)
    pq.write_table(pa.Table.from_pylist(ROWS), data_path)
    marker_path.write_text("{}")
    with pytest.raises(SetupError, match=f"{name} format"):
        list(read(tmp_path / directory))


@pytest.mark.parametrize("name", ["out.csv", "out.tsv"])
def test_written_csv_has_a_bom_and_may_contain_nul(tmp_path, name):
    write_rows(tmp_path / name, rows := [{"question": "é\0", "answer": "a\0b"}])
    assert (tmp_path / name).read_bytes().startswith(b"\xef\xbb\xbfquestion")
    assert list(read(tmp_path / name)) == rows
