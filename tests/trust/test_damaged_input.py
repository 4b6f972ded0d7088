"""Neither kernels nor SciPy check bounds, so every way in must refuse a matrix whose parts disagree."""

import dask.array as da
import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy import io, sparse

import schuss
from schuss import SGD, Files, InputError, LinearClassifier, LinearRegressor, ModelFileError
from schuss.tables.inputs import find_inputs
from schuss.tables.matrices import read_matrices

X = np.random.default_rng(0).normal(size=(12, 3))
Y = X @ [1, 2, 3]
TWICE = np.tile(Y, 2)
# Its differences overflow, and so are all positive.
WRAPPING = np.array([0, 2**31 - 1, -(2**31) + 100, -50] + [36] * 9, np.int32)


@pytest.fixture(scope="module")
def model():
    return LinearRegressor().fit(X, Y)


def damaged(part, value, storage=sparse.csr_array):
    matrix = storage(X)
    getattr(matrix, part)[1] = value
    return matrix


def in_dask(*blocks, axis=0):
    """Dask takes a block's shape on trust, as it does in `map_blocks` and `from_delayed`."""
    name, chunks = f"blocks-{np.random.default_rng().integers(2**60)}", [(12,), (3,)]
    chunks[axis] *= len(blocks)
    graph = {(name, *((i, 0), (0, i))[axis]): block for i, block in enumerate(blocks)}
    return da.Array(graph, name, chunks, meta=blocks[0][:0, :0])


ENTRIES = {
    "curvature": lambda model, X: schuss.curvature(X),
    "curvature with y": lambda model, X: schuss.curvature(X, Y),
    "score": lambda model, X: model.score(X, Y),
    "history": lambda model, X: model.history_.score(X, Y),
    "cv": lambda model, X: LinearRegressor(alpha="cv").fit(X, Y),
    "later partial_fit": lambda model, X: model.partial_fit(X, Y),
    "Dask fit": lambda model, bad: LinearRegressor().fit(in_dask(sparse.csr_array(X), bad), TWICE),
    "Dask predict": lambda model, bad: model.predict(in_dask(sparse.csr_array(X), bad)).compute(),
    "Dask score": lambda model, bad: model.score(in_dask(sparse.csr_array(X), bad), TWICE),
    "Dask columns": lambda model, bad: LinearRegressor().fit(in_dask(sparse.csr_array(X), bad, axis=1), Y),
}


@pytest.mark.parametrize("entry", ENTRIES)
@pytest.mark.parametrize(("part", "value"), [("indices", 10**9), ("indices", -1), ("indptr", 10**9)])
def test_every_entry_refuses_a_damaged_sparse_matrix(model, entry, part, value):
    with pytest.raises(InputError, match="damaged sparse matrix"):
        ENTRIES[entry](model, damaged(part, value))


def test_a_single_damaged_row_is_refused(model):
    row = sparse.csr_array(X[:1])
    row.indices[1] = -1
    with pytest.raises(InputError, match="damaged sparse matrix"):
        model.partial_fit(row, Y[:1])


@pytest.mark.parametrize(
    ("storage", "part", "edit"),
    [
        (sparse.csc_array, "data", lambda data: np.ones((len(data), 0))),
        (sparse.coo_array, "data", lambda data: data[:3]),
        (sparse.dia_array, "offsets", lambda offsets: offsets[:2]),
        (sparse.dia_array, "data", lambda data: data[:2]),
        (sparse.lil_array, "data", lambda rows: np.fromiter((row * 1000 for row in rows), object)),
        (sparse.lil_array, "data", lambda rows: np.fromiter((row[1:] for row in rows), object)),
    ],
)
def test_other_sparse_formats_whose_parts_disagree(storage, part, edit):
    matrix = storage(X)
    setattr(matrix, part, edit(getattr(matrix, part)))
    with pytest.raises(InputError, match="damaged sparse matrix"):
        LinearRegressor().fit(matrix, Y)


@pytest.mark.parametrize("block", [X[:, :1], np.hstack((X, X)), X[:5]], ids=["narrow", "wide", "short"])
def test_a_dask_block_of_another_shape_than_declared(model, block):
    lazy = in_dask(X, block)
    for use in (LinearRegressor().fit, model.score, lambda X, y: model.predict(X).compute()):
        with pytest.raises(InputError, match=r"block of X has shape .* declares \(12, 3\)"):
            use(lazy, TWICE)
    with pytest.raises(InputError, match="block of y has shape"):
        LinearRegressor().fit(in_dask(X, X), lazy)


@pytest.mark.parametrize(
    "edit",
    [
        {"indices": np.full(36, 10**9)},
        {"indices": np.full(36, -1)},
        {"indptr": np.r_[0, 10**9, [0] * 11]},
        {"indptr": WRAPPING},
    ],
    ids=["high", "negative", "past the end", "wrapping"],
)
@pytest.mark.parametrize("suffix", [".npz", ".mat"])
def test_a_damaged_sparse_matrix_in_a_file(tmp_path, suffix, edit):
    sound, path = sparse.csc_array(X.T), tmp_path / f"data{suffix}"
    parts = {"indices": sound.indices, "indptr": sound.indptr} | edit
    if suffix == ".npz":
        np.savez(path, format="csc", shape=sound.shape, data=sound.data, **parts)
    else:
        io.savemat(path, {"X": sound})
        content = path.read_bytes()
        for name, values in edit.items():
            content = content.replace(*(a.astype(np.int32).tobytes() for a in (getattr(sound, name), values)))
        path.write_bytes(content)
    with pytest.raises(InputError, match=path.name):
        read_matrices(find_inputs(path)[0])


@pytest.mark.parametrize("value", [np.nan, 1e300, -1.0])
@pytest.mark.parametrize("name", ["totals", "clock"])
def test_a_saved_stream_with_impossible_counts(tmp_path, name, value):
    model = LinearRegressor(solver=SGD(learning_rate=0.01)).partial_fit(X, Y)
    state = model.model_.state
    (state | state["steps"])[name][:] = value
    model.save(tmp_path / "model")
    with pytest.raises(ModelFileError, match="damaged"):
        schuss.load(tmp_path / "model").partial_fit(X, Y)


@pytest.mark.parametrize("kind", [LinearRegressor, LinearClassifier])
@pytest.mark.parametrize("place", ["memory", "beside Dask", "Dask"])
def test_a_masked_target_is_missing(kind, place):
    y = np.ma.masked_array(np.arange(12) % 2, np.arange(12) == 3)
    rows = X if place == "memory" else da.from_array(X, (6, 3))
    with pytest.raises(InputError, match=r"y contains NaN.* at row 3"):
        kind().fit(rows, da.from_array(y, 5) if place == "Dask" else y)


def test_dask_takes_lazy_scalars_and_refuses_an_empty_list(model):
    rows, two = da.from_array(X, (6, 3)), da.ones(2).sum()
    np.testing.assert_allclose(model.predict(rows, offset=two).compute(), Y + 2)
    assert LinearRegressor().fit(rows, Y, two, two).intercept_ == pytest.approx(-2)
    with pytest.raises(InputError, match="y has 0"):
        LinearRegressor().fit(rows, [])


def test_a_label_that_training_lacked_is_a_miss_in_memory_and_an_error_in_a_file(tmp_path):
    table = pa.table({"x": [-2.0, -1.0, 1.0, 2.0]})
    model, later = LinearClassifier().fit(table, list("aabb")), list("aabc")
    parquet.write_table(table.append_column("y", [later]), tmp_path / "later.parquet")
    assert model.score(table, later) == 0.75
    with pytest.raises(InputError, match="Row 4 of column 'y' has the label 'c'"):
        model.score(Files(tmp_path / "later.parquet", "y"))


def test_a_parquet_page_that_fails_its_checksum(tmp_path):
    path = tmp_path / "data.parquet"
    parquet.write_table(pa.table({"x": X[:, 0], "y": Y}), path, compression="none", write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(X[5, 0].tobytes(), X[5, 1].tobytes(), 1))
    with pytest.raises(InputError, match=r"data\.parquet.*checksum"):
        LinearRegressor().fit(Files(path, "y"))
