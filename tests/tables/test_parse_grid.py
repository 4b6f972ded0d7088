import numpy as np
import pytest

from schuss.kernels.parse_grid import parse_grid
from schuss.tables import blocks, delimited
from schuss.tables.reader import open_table


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_numbers_come_back_exactly(line_end):
    values = np.random.default_rng(0).normal(size=(3000, 3)) * [1, 1e20, 1e-20]
    values[0] = 5e-324, -1.7e308, 0
    text = "".join(";".join(map(repr, row)) + line_end for row in values.tolist())
    np.testing.assert_array_equal(parse_grid(bytearray(text.encode()), ";", 3), values.T)


@pytest.mark.parametrize(
    "line",
    [b"1,\n", b"1\n", b"1,2,3\n", b"\n", b"1, 2\n", b'"1",2\n', b"1,2x\n", b"1,1e999\n", b"1,2\r", b"1,2"],
)
def test_anything_else_is_left_to_the_general_reader(line):
    assert parse_grid(b"10,20\n" + line, ",", 2) is None


def test_a_column_holds_on_to_no_other():
    assert [memoryview(column.base).nbytes for column in parse_grid(b"1,2\n3,4\n", ",", 2)] == [16, 16]


def test_numbers_that_python_must_round_cannot_overrun_their_buffer():
    assert parse_grid(b"1e-300\n" * 1000, ",", 1) is None


@pytest.mark.parametrize("odd_line", ["1,2,3", "1,,3", '"1",2,3', "", "a,b,c", "1,NA,3"])
def test_a_file_reads_the_same_with_and_without_the_kernel(odd_line, tmp_path, monkeypatch):
    lines = [",".join(map(repr, row)) for row in np.random.default_rng(1).normal(size=(3000, 3)).tolist()]
    (tmp_path / "grid.csv").write_text("\n".join(["a,b,c", *lines[:2000], odd_line, *lines[2000:]]))
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 4096)
    expected = open_table(tmp_path / "grid.csv").read(["c", "a"], keep=["b"])
    monkeypatch.setattr(delimited, "_KERNEL_BYTES", 0)
    assert open_table(tmp_path / "grid.csv").read(["c", "a"]).table.equals(expected.table)
    assert open_table(tmp_path / "grid.csv").read(["c", "a"], keep=["b"]).kept.equals(expected.kept)
