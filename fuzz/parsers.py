"""Fuzz the LIBSVM and number-grid parsers, with bounds checks on, against plain Python.

python -m fuzz.parsers -max_total_time=60 -rss_limit_mb=2048 -timeout=20 -dict=fuzz/parsers.dict

Compiled code gives the fuzzer no coverage, so the reference parser guides it.
"""

import math
import os
import re
import sys

HIGHEST = 100_000
NUMBER = re.compile(rb"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def number(text):
    if not NUMBER.fullmatch(text) or math.isinf(float(text)):
        raise ValueError(text)
    return float(text)


def reference(text, lowest, need_labels):
    """Return a label (or None) and the (column, value) pairs of each row. Raise ValueError on bad text."""
    rows = []
    for line in re.split(rb"[\r\n]", text):
        if not (fields := re.findall(rb"[^ \t]+", line.partition(b"#")[0])):
            continue
        label, pairs, previous = None, [], lowest - 1
        if need_labels or b":" not in fields[0]:
            label = number(fields.pop(0))
        for field in fields:
            index, colon, value = field.partition(b":")
            if index == b"qid" and colon and label is not None and not pairs:
                continue
            if not index.isdigit() or not previous < int(index) <= HIGHEST:
                raise ValueError(field)
            previous = int(index)
            pairs.append((previous - lowest, number(value)))
        rows.append((label, pairs))
    return rows


def check_against_reference(text, lowest, need_labels):
    from schuss.kernels.parse_libsvm import FaultyText, parse_lines

    try:
        expected = reference(text, lowest, need_labels)
    except ValueError:
        expected = None
    try:
        labels, indptr, indices, values, _ = parse_lines(text, lowest, HIGHEST, need_labels)
    except FaultyText:
        assert expected is None
        return
    pairs = list(zip(indices.tolist(), values.tolist(), strict=True))
    labels = [None if math.isnan(label) else label for label in labels.tolist()]
    assert [(label, pairs[indptr[row] : indptr[row + 1]]) for row, label in enumerate(labels)] == expected


def check_grid(text, width):
    from schuss.kernels.parse_grid import parse_grid

    columns = parse_grid(text, " ", width)
    if columns is not None:  # It may always leave a text to the general reader, but never misread one.
        lines = [line.removesuffix(b"\r").split(b" ") for line in text.split(b"\n")[:-1]]
        assert list(map(list, zip(*columns, strict=True))) == [list(map(number, cells)) for cells in lines]


def one_input(data):
    check_grid(data.replace(b":", b" ") + b"\n", len(data) % 3 + 1)
    check_against_reference(data, len(data) % 2, len(data) % 4 < 2)


if __name__ == "__main__":
    os.environ["NUMBA_BOUNDSCHECK"] = "1"
    import atheris

    reference, number = atheris.instrument_func(reference), atheris.instrument_func(number)
    one_input(b"1 1:1")  # Compile before the clock starts.
    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
