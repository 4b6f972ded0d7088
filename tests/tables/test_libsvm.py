import bz2
import gzip
import lzma
import struct
from decimal import Decimal, localcontext

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_svmlight_file

from fuzz.parsers import check_against_reference
from schuss.errors import InputError
from schuss.tables import libsvm
from schuss.tables.inputs import find_inputs
from schuss.tables.libsvm import libsvm_batches, looks_like_libsvm

CLEAN = b"+1 1:0.5 3:-2\n-1 2:1e3\n2.5\n"
DENSE = [[0.5, 0, -2], [0, 1000, 0], [0, 0, 0]]


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, first_index=1, **options):
        path = tmp_path / "data"
        path.write_bytes(content)
        (rows,) = libsvm_batches(find_inputs(path), first_index=first_index, **options)
        return rows

    return write_and_read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        CLEAN.replace(b"\n", b" \n\n  \n"),
        CLEAN.replace(b" ", b" \t "),
        b"\xef\xbb\xbf" + CLEAN,
        b"# caf\xe9 1:2\n" + CLEAN.replace(b"\n", b"# 7:7\n"),
        b"+1 qid:4 1:.5 3:-2.\n-1 qid:4 002:+1E+3\n25e-1 qid:5\n",
        gzip.compress(CLEAN[:9]) + gzip.compress(CLEAN[9:]),
        bz2.compress(CLEAN),
        lzma.compress(CLEAN),
    ],
    ids=lambda content: "",
)
def test_every_spelling_gives_the_same_rows(read, content):
    X, y = read(content)
    assert X.toarray().tolist() == DENSE
    assert y.tolist() == [1, -1, 2.5]


@pytest.mark.parametrize(
    "name", ["libsvm/a9a.gz", "libsvm/a1a", "libsvm/heart_scale", "svmlight/svmlight_classification.txt"]
)
def test_public_files_match_scikit_learn(shared_data, name):
    ((X, y),) = libsvm_batches(find_inputs(shared_data / name), first_index=1)
    expected_X, expected_y = load_svmlight_file(shared_data / name)
    assert X.shape == expected_X.shape
    assert (X - expected_X).count_nonzero() == 0
    assert (y == expected_y).all()


def test_numbers_are_rounded_as_python_rounds_them(read):
    rng = np.random.default_rng(0)
    floats = rng.integers(0, 0x7FF0 << 48, 5000).view(np.float64).tolist() + rng.normal(size=5000).tolist()
    texts = [form % value for value in floats for form in ("%r", "%.15g", "%.16g", "%.18e", "%.30e")]
    with localcontext(prec=1200):
        for value in floats[::5]:  # Halfway between two floats, and a hair to either side.
            tie = (Decimal(value) + Decimal(np.nextafter(value, 0))) / 2
            texts += [f"{tie:e}", f"{tie.next_plus():e}", f"{tie.next_minus():e}", f"{tie:.18e}", f"{tie:f}"]
    texts += ["9007199254740993", "-0", "0e999", "1e-999", "4.9e-324", "1e-" + "9" * 30, "1" + "0" * 25 + "."]
    X, y = read("".join(f"{text} 1:{text}\n" for text in texts).encode())
    expected = struct.pack(f"{len(texts)}d", *map(float, texts))
    assert X.data.tobytes() == y.tobytes() == expected


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"spam 1:1", "label 'spam' is not a number"),
        (b"1,0 2:1", "lists of labels"),
        (b" 2:3.5", "has no label"),
        (b"1 2", "'2' is not of the form index:value"),
        (b"1 -2:1", "not of the form"),
        (b"1 2:1 qid:3", "not of the form"),
        (b"1 2:", "not a finite number"),
        (b"1 2:nan", "not a finite number"),
        (b"1 2:0,5", "decimal point"),
        (b"1 2:1e", "not a finite number"),
        (b"1 2:1e999", "too large"),
        (b"1 5:1 2:1", "'2:1' repeats an index or is out of order"),
        (b"1 2:1 2:1", "repeats an index"),
        (b"1 100000001:1", "limit of 100,000,000"),
        (b"1 18446744073709551617:1", "limit of"),
        ("1 2:1".encode("utf-16"), "UTF-8"),
    ],
)
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
def test_errors_name_line_and_cause(read, monkeypatch, line, cause, line_end):
    monkeypatch.setattr(libsvm, "BLOCK_BYTES", 16)
    with pytest.raises(InputError, match=f"data, line 31: .*{cause}"):
        read((b"1 1:1\n\n# note\n" * 10 + line + b"\n1 1:1\n").replace(b"\n", line_end))


def test_later_files_follow_the_training_columns(read):
    assert read(b"1 1:6\n", first_index=0, width=3).X.toarray().tolist() == [[0, 6, 0]]
    assert read(b"1 2:6 9:1\n", first_index=1, width=2).X.toarray().tolist() == [[0, 6]]
    with pytest.raises(InputError, match="line 1: '0:6' has index 0"):
        read(b"1 0:6\n", first_index=1, width=3)


def test_rows_to_predict_need_no_label(read):
    X, y = read(b"1:4\n3 2:5\n", need_labels=False)
    assert X.toarray().tolist() == [[4, 0], [0, 5]]
    np.testing.assert_array_equal(y, [np.nan, 3])


def test_batches_are_bounded_and_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr(libsvm, "BLOCK_BYTES", 64)
    (tmp_path / "data").write_text("".join(f"{row} {row % 7 + 1}:{row}\n" for row in range(500)))
    inputs = find_inputs(tmp_path / "data")
    batches = list(libsvm_batches(inputs, first_index=1, width=7, batch_bytes=256, n_jobs=2))
    assert max(len(batch.y) for batch in batches) < 45
    assert np.concatenate([batch.y for batch in batches]).tolist() == list(range(500))
    assert all((batch.X.sum(axis=1) == batch.y).all() for batch in batches)


def test_a_line_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(libsvm, "BLOCK_BYTES", 16)
    monkeypatch.setattr(libsvm, "MAX_LINE_BYTES", 100)
    assert read(b"1" + b" " * 80 + b"1:1\n").X.nnz == 1
    with pytest.raises(InputError, match="line 2: the line is longer"):
        read(b"1 1:1\n1" + b" " * 500)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "no rows"), (b"# nothing\n", "no rows"), (gzip.compress(CLEAN)[:-9], "Cannot read .* ended")],
)
def test_empty_and_truncated_files(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_libsvm_is_told_from_tables():
    assert looks_like_libsvm(b"one 1:2 3:4\n2 1:5\n")
    assert not looks_like_libsvm(b"Mon 9:30 17:00\nTue 9:30 17:00\n")
    for head in (CLEAN, b"# note\n1\n-1\n1 qid:1 2:3", b"\xef\xbb\xbf1 2:3\r\n", b"2:3 4:5\n", b"4:5\n"):
        assert looks_like_libsvm(head), head
    for head in (
        b"a,b\n1,2\n",
        b"1\t2\t3\n",
        b"1,12:30\n",
        b"1 12:30:00\n",
        b"id\n1 2:3\n",
        b"1\t9:30\tam\n",
    ):
        assert not looks_like_libsvm(head), head


PIECES = [*"0123456789", *" :.eE+-#\t\r\n", "1:", " 2:", " 7:1", "qid:", "\n1 ", "9" * 20, "e308", "\0", "é"]


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12), st.booleans())
def test_any_text_is_read_as_a_plain_python_parser_reads_it(pieces, need_labels):
    check_against_reference("".join(pieces).encode(), 1, need_labels)
