import bz2
import csv
import datetime as dt
import gzip
import io
import json
import lzma
import pickle
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from schuss.errors import InputError
from schuss.tables import blocks, limits
from schuss.tables.reader import Precedent, ReadOptions, open_table
from schuss.tables.schema import encode_training_frame

CLEAN = 'city,size,day\nKöln,1234.5,2024-01-31\n"Rye, NY",-2,2024-02-01\nKöln,,2024-02-02\n'
FEATURES = ["size", "size is missing", "city=Köln", "city=Rye, NY", "day (days)"]
MATRIX = [[1234.5, 0, 1, 0, -1], [-2, 0, 0, 1, 0], [616.25, 1, 1, 0, 1]]
SEMICOLONS = CLEAN.replace(",", ";").replace("Rye;", "Rye,")


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 64)
    monkeypatch.setattr(blocks, "_HEAD_BYTES", 64)


def cells(path, like=None, **options):
    return open_table(path, ReadOptions(**options), like=like).read().table.to_pydict()


def assert_clean(path, **options):
    schema, matrix = encode_training_frame(open_table(path, ReadOptions(**options)).read().table, from_file=True)
    assert (schema.feature_names, matrix.tolist()) == (FEATURES, MATRIX)


VARIANTS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "semicolons": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "bars": SEMICOLONS.replace(";", "|"),
    "aligned with spaces": SEMICOLONS.replace(";;", ";NA;").replace(";", "   "),
    "spaces after separators": SEMICOLONS.replace(";", ", ").replace('\n"', '\n "'),
    "decimal comma": SEMICOLONS.replace("1234.5", "1234,5"),
    "thousands points": SEMICOLONS.replace("1234.5", "1.234,5"),
    "quoted decimal comma": CLEAN.replace("1234.5", '"1234,5"'),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "question mark": CLEAN.replace(",,", ", ? ,"),
    "empty rows": CLEAN.replace("31\n", "31\n\n  \n,,\n") + ",,\n\n",
    "title": "Sales, by city\n\n" + SEMICOLONS,
    "padded title": "Sales,,\nExported,2024-05-05,\n,,\n" + CLEAN,
    "comments": '# A "stray quote\n# more\n' + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "units": CLEAN.replace("day\n", "day\n,m2,\n"),
    "totals": CLEAN + "Total,1232.5,\n",
    "totals of a year": CLEAN + "Total 2024,1232.5,\n",
    "totals and statistics": CLEAN + "\nTotal,1232.5,\nAverage,410.8,\nMax,1000,\n",
    "footer": CLEAN + "\nSource: our records\n",
    "margins": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "rows end with a separator": CLEAN.replace("\n", ",\n").replace("day,", "day"),
    "header ends with a separator": CLEAN.replace("day", "day,"),
    "repeated header": CLEAN.replace("31\n", "31\ncity,size,day\n"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_file_as_people_save_it(write, variant):
    assert_clean(write(VARIANTS[variant]))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(write, encoding):
    path = write(CLEAN.encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        open_table(path).read()
    assert_clean(path, encoding=encoding)


def test_options_settle_what_a_file_leaves_open(write):
    path = write("a;b\n1,234;01/02/2024\n")
    with pytest.raises(InputError, match=r"'1,234' in column 'a'.*--decimal"):
        open_table(path)
    assert cells(path, decimal=",", date_order="day-first") == {"a": [1.234], "b": ["2024-02-01"]}
    assert cells(write("x,y\n5,9\n7,1\n"), skip_rows=1, header=True) == {"5": [7], "9": [1]}
    assert cells(write("a:b\nc:d\n"), separator=":", header=False) == {
        "column0": ["a", "c"],
        "column1": ["b", "d"],
    }


def test_each_column_keeps_its_own_decimal_mark(write):
    table = open_table(write("price;lat\n1,5;52.123\n1.000;52.12\n")).read().table
    assert encode_training_frame(table)[1].tolist() == [[1.5, 52.123], [1000, 52.12]]


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("1,2.5,a\n3,4,b\n", ["column0", "column1", "column2"], 2),
        ("ham\thi, you\nspam\twin\nham\tok\n", ["column0", "column1"], 3),
        ("label,text\nham,hi\nham,ok\n", ["label", "text"], 2),
        ("0,1,2\n0.5,3,1\n7,2,2\n", ["0", "1", "2"], 2),
        ("country,2023,2024\nPeru,5,3\nChad,1,7\n", ["country", "2023", "2024"], 2),
        (",a,a\n0,5,3\n", ["unnamed0", "a", "a_2"], 1),
        ("# a,b\n1,5\n", ["a", "b"], 1),
        ("|a remark\n1,5,3\n4,4,4\n", ["column0", "column1", "column2"], 2),
        ("1;2,5\n3;4,5\n", ["column0", "column1"], 2),
        ("1,,\n3,4,7\n5,5,5\n", ["column0", "column1", "column2"], 3),
        ("a,b\n", ["a", "b"], 0),
        ("0,1\n1,0\n1,1\n", ["column0", "column1"], 3),
        ("1st,2nd,y\n1,5,3\n", ["1st", "2nd", "y"], 1),
        ('text\n""\nhello there\n', ["text"], 2),
        ("a,b\nNA,NA\n1,5\n", ["a", "b"], 2),
        ("a,b,c\n1,2,x\n-,-,\n4,7,y\n", ["a", "b", "c"], 3),
        ("brand,n\nTotal,1\nShell,2\nTotal,5\n", ["brand", "n"], 3),
        ("name,n\nAda,1\nBob,2\nMax,5\n", ["name", "n"], 3),
        ("name,n\nAda,1\nMax,2\nTotal,3\n", ["name", "n"], 2),
    ],
)
def test_the_header_is_found_and_no_row_is_lost(write, content, names, rows):
    table = open_table(write(content)).read().table
    assert (table.column_names, len(table)) == (names, rows)


@pytest.mark.parametrize(("inner", "last"), [("East Total", "Grand Total"), ("Subtotal", "Total")])
def test_subtotals_are_not_taken_for_data(write, inner, last):
    with pytest.raises(InputError, match=f"subtotals among its rows, such as .{inner}"):
        open_table(write(f"region,n\nEast,1\nEast,2\n{inner},3\nWest,4\n{last},7\n")).read()


def test_quotes_that_are_only_characters(write):
    lines = ['"Hey you', 'a 5" nail', '"Hi" she said', "plain", 'the end"']
    assert cells(write("".join(f"ham\t{line}\n" for line in lines)))["column1"] == lines
    assert cells(write('n,t\n1,"say \\"a, b\\""\n2,x\n'))["t"] == ['say "a, b"', "x"]
    assert cells(write('n,t\n1,5" nail\n2,"a\nb"\n'))["t"] == ['5" nail', "a\nb"]


@settings(max_examples=40, deadline=None)
@given(st.lists(st.text('ab,"\n\r é', max_size=900).map("<{}>".format), min_size=1, max_size=30))
def test_records_are_never_split_between_blocks(tmp_path_factory, values):
    path = tmp_path_factory.mktemp("blocks") / "data.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("n", "t"), *enumerate(values * 60)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "BLOCK_BYTES", 64)
        assert cells(path) == {"n": list(range(60 * len(values))), "t": values * 60}


@pytest.mark.parametrize(
    ("last_lines", "message"),
    [
        ("1,2,3\n", "Row 3001 of .* has 3 fields where 2 are expected: '1,2,3'"),
        ('1,"open\n2,b\n3,"c" d\n', "a quote opens and does not close in the row that starts '1,\"open"),
        ('1,"open\n', "a quote opens"),
        (b"1,\xff\n", "not UTF-8"),
    ],
)
def test_damage_far_down_is_refused(write, small_blocks, last_lines, message):
    ending = last_lines if isinstance(last_lines, bytes) else last_lines.encode()
    with pytest.raises(InputError, match=message):
        cells(write(b"n,t\n" + b"1,a\n" * 3000 + ending))


@pytest.mark.parametrize("mark", ".,")
def test_a_stray_cell_far_down_is_reported(write, small_blocks, mark):
    table = open_table(write("x;y\n" + f"1{mark}5;1\n" * 3000 + "oops;1\n")).read().table
    assert table["y"].type == pa.float64()
    with pytest.raises(InputError, match="row 3001 has 'oops'"):
        encode_training_frame(table)
    assert set(encode_training_frame(table, column_types={"x": "number"})[1][:, 0]) == {1.5}


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_batches_are_bounded_and_add_up_to_the_table(tmp_path, small_blocks, monkeypatch, suffix):
    monkeypatch.setattr("schuss.tables.parquet._PIECE_BYTES", 4096)
    frame = pd.DataFrame({"x": np.arange(3000) / 8, "c": ["a", "b", "c"] * 1000})
    path = tmp_path / f"data.{suffix}"
    frame.to_json(path, orient="records", lines=True) if suffix == "jsonl" else getattr(frame, f"to_{suffix}")(
        path, index=False
    )
    source = pickle.loads(pickle.dumps(open_table(path)))
    for _ in range(2):
        batches = list(source.batches(batch_bytes=8000))
        sizes = [len(batch.table) for batch in batches]
        assert max(sizes) < 1500
        assert [batch.first_row for batch in batches] == np.cumsum([1, *sizes[:-1]]).tolist()
        assert pa.concat_tables(batch.table for batch in batches).to_pydict() == frame.to_dict("list")


def test_kept_columns_are_as_written(write):
    path = write("ID;x;big\n007;1,50;12345678901234567890\nNA;2;1\n")
    batch = open_table(path).read(["X"], keep=["id", "x", "big"])
    assert batch.kept.to_pydict() == {
        "id": ["007", "NA"],
        "x": ["1,50", "2"],
        "big": ["12345678901234567890", "1"],
    }
    assert encode_training_frame(batch.table)[1].tolist() == [[1.5], [2]]
    lines = write('{"id": 12345678901234567890, "x": 1.50}\n', "data.jsonl")
    assert open_table(lines).read(keep=["id", "x"]).kept.to_pylist() == [{"id": "12345678901234567890", "x": "1.50"}]


class TestLaterFiles:
    def precedent(self, path, target, **options):
        saved = open_table(path, ReadOptions(**options)).precedent(target).to_json()
        return Precedent.from_json(json.loads(json.dumps(saved)))

    def test_headerless_files_may_lack_the_target(self, write):
        like = self.precedent(write("a,5,3\nb,1,9\n"), "column0")
        assert cells(write("7,8\n"), like) == {"column1": [7], "column2": [8]}
        assert cells(write("a,7,\n"), like) == {"column0": ["a"], "column1": [7], "column2": [""]}
        with pytest.raises(InputError, match="has 4 columns and no header, but the training file had 3"):
            cells(write("1,7,8,4\n"), like)

    def test_a_headed_model_does_not_guess_positions(self, write):
        like = self.precedent(write("y,a,b\n1,5,3\n"), "y")
        with pytest.raises(InputError, match="--no-header"):
            cells(write("7,8\n"), like)
        assert cells(write("7,8\n"), like, header=False) == {"a": [7], "b": [8]}

    def test_commas_in_a_single_column_are_text(self, write):
        headerless = self.precedent(write("ham\thi\nham\tok\n"), "column0")
        assert cells(write("Hello, you\n"), headerless) == {"column1": ["Hello, you"]}
        headed = self.precedent(write("label,text\nham,hi\n"), "label")
        assert cells(write("Text\nHello, you\n"), headed) == {"Text": ["Hello, you"]}

    def test_notation_carries_over_unless_the_file_differs(self, write):
        like = self.precedent(write("a;d\n1,5;01/02/2024\n"), None, date_order="day-first")
        assert cells(write("a;d\n1,234;03/04/2024\n"), like) == {"a": [1.234], "d": ["2024-04-03"]}
        assert cells(write("a,d\n1.234,x\n"), like)["a"] == [1.234]
        assert cells(write("a;d\n1.5;x\n"), like)["a"] == [1.5]

    def test_a_first_row_with_a_bad_cell_is_not_taken_for_units(self, write):
        like = self.precedent(write("a,b,c\n1,x,y\n"), None)
        assert cells(write("a,b,c\noops,,\n1,x,y\n2,x,y\n"), like)["a"] == ["oops", "1", "2"]

    def test_a_damaged_precedent_is_refused(self):
        with pytest.raises(InputError, match="invalid 'names'"):
            Precedent.from_json(Precedent(("a",)).to_json() | {"names": [1]})


def test_globs_match_columns_by_name(write, tmp_path):
    write("a,b\n1,x\n", "part1.csv")
    write(gzip.compress(b"B;A\n07;2,5\n"), "part2.csv.gz")
    assert cells(tmp_path / "part*") == {"a": [1, 2.5], "b": ["x", "07"]}
    write("a\n3\n", "part3.csv")
    with pytest.raises(InputError, match=r"part3\.csv lacks the column 'b'"):
        cells(tmp_path / "part*")
    write("a,b,c\n3,x,1\n", "part3.csv")
    with pytest.raises(InputError, match=r"part3\.csv has columns that .* lacks: 'c'"):
        cells(tmp_path / "part*")
    assert cells(write("a\n1\n", "odd [1].csv")) == {"a": [1]}


def frame_of_clean():
    return pd.read_csv(io.StringIO(CLEAN), parse_dates=["day"])


def saved(format):
    buffer, frame = io.BytesIO(), frame_of_clean()
    match format:
        case "parquet":
            frame.set_axis([5, 3, 9]).to_parquet(buffer)
        case "xlsx":
            frame.to_excel(buffer, index=False, startrow=2, startcol=1)
        case "jsonl":
            frame.to_json(buffer, orient="records", lines=True, date_format="iso")
        case "json":
            frame.to_json(buffer, orient="records", indent=2, date_format="iso")
        case "csv":
            frame.to_csv(buffer, index=False)
    return buffer.getvalue()


@pytest.mark.parametrize("format", ["csv", "parquet", "xlsx", "jsonl", "json"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_every_format_from_a_file_and_from_standard_input(write, monkeypatch, format, pack):
    content = pack(saved(format))
    assert_clean(write(content, "no suffix"))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert_clean("-")


@pytest.mark.parametrize("format", ["parquet", "xlsx", "jsonl", "gzip"])
def test_a_truncated_file_is_refused(write, format):
    content = gzip.compress(CLEAN.encode()) if format == "gzip" else saved(format)
    with pytest.raises(InputError, match=r"data\.csv"):
        cells(write(content[:-30]))


def test_json_keys_may_be_nested_late_or_of_mixed_types(write, small_blocks):
    lines = ['{"x": 1, "user": {"age": 3}}'] * 20 + ['{"x": "?", "late": true, "tags": ["a", "b"]}']
    found = cells(write("\n".join(lines), "data.jsonl"))
    assert {name: values[-2:] for name, values in found.items()} == {
        "x": [1, None],
        "user.age": [3, None],
        "late": ["", "true"],
        "tags": ["", "a b"],
    }


def test_parquet_structs_become_columns(tmp_path):
    pq.write_table(pa.table({"user": [{"age": 3, "home": {"zip": "01"}}]}), tmp_path / "data.parquet")
    assert cells(tmp_path / "data.parquet") == {"user.age": [3], "user.home.zip": ["01"]}


def test_workbooks_keep_every_digit_and_choose_the_sheet(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    book.active.append(["Read me"])
    rows = [
        ["Report"],
        [],
        ["x", "gappy", "day"],
        [1.25e-12, 1.25e-12, dt.date(2024, 1, 1)],
        [0.1234567890123, "?", "2024-01-03"],
    ]
    for row in rows:
        (book["Data"] if "Data" in book else book.create_sheet("Data")).append(row)
    book.save(path)
    matrix = encode_training_frame(open_table(path).read().table)[1]
    assert matrix.tolist() == [[1.25e-12, 1.25e-12, 0, -1], [0.1234567890123, 1.25e-12, 1, 1]]
    book.copy_worksheet(book["Data"])
    book.save(path)
    with pytest.raises(InputError, match=r"'Data', 'Data Copy'.*--sheet"):
        open_table(path)
    assert open_table(path, ReadOptions(sheet="data")).names == ["x", "gappy", "day"]


def test_limits_are_refused(write, monkeypatch, small_blocks):
    with pytest.raises(InputError, match="100,001 columns"):
        open_table(write("1," * limits.MAX_COLUMNS + "1\n"))
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 1 << 20)
    for start in ("", "a,b\n" + "1,2\n" * 100, '{"a": 1}\n'):
        with pytest.raises(InputError, match="line of more than 1 MB"):
            cells(write(start + "x" * (5 << 20) + "\n1,2\n"))


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent.csv", "There is no file"), ("*.none", "No file matches"), ("", "is a folder")],
)
def test_paths_that_name_no_file(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        open_table(tmp_path / name)


@pytest.mark.parametrize("option", [{"decimal": ";"}, {"separator": "ab"}, {"encoding": "rot13"}, {"skip_rows": -1}])
def test_bad_options_are_named(option):
    with pytest.raises(InputError, match="--" + next(iter(option)).replace("_", "-")):
        ReadOptions(**option)


def test_files_become_matrices_without_importing_pandas(write):
    paths = [write(saved(format), f"data.{format}") for format in ("csv", "parquet", "xlsx", "jsonl")]
    script = """import sys
from schuss.tables.schema import encode_training_frame
assert "pyarrow" not in sys.modules
from schuss.tables import reader, targets
for path in sys.argv[1:]:
    table = reader.open_table(path).read(keep=["size"]).table
    targets.labelled_rows(table, targets.infer_target(table["size"], "size"))
    encode_training_frame(table)
print("pandas" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", script, *paths], text=True).strip() == "False"
