import h5py
import numpy as np
import pytest
from scipy import sparse
from scipy.io import loadmat, savemat

from schuss.errors import InputError
from schuss.tables.inputs import Input
from schuss.tables.libsvm import libsvm_batches
from schuss.tables.matrices import matrix_parts, read_matrices

X = np.array([[1.0, 0], [0, 2], [3, 4]])
Y = np.array([1, -1, 1])


def save_npz(path, variables):
    with path.open("wb") as stream:
        np.savez(stream, **variables)


def save_v73(path, variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            if sparse.issparse(value):
                columns = sparse.csc_array(value)
                file.create_group(name).attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
                file[name].update(data=columns.data, ir=columns.indices.astype("u8"), jc=columns.indptr)
            else:
                file[name] = np.atleast_2d(value).T if isinstance(value, np.ndarray) else value
    with path.open("rb+") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def save_v5(path, variables):
    savemat(path, variables, appendmat=False)


@pytest.fixture
def read(tmp_path):
    def save_and_read(save, **variables):
        save(tmp_path / "data", variables)
        return read_matrices(Input(tmp_path / "data"))

    return save_and_read


@pytest.mark.parametrize("save", [save_npz, save_v5, save_v73])
def test_dense_parts(read, save, tmp_path):
    train = read(save, x_train=X.astype(int), ytrain=Y[:, None], Xtest=X[:2], Ytest=Y[:2], other=X)
    assert train.X.tolist() == X.tolist()
    assert train.X.flags.c_contiguous
    assert train.vectors["y"].tolist() == Y.tolist()
    assert matrix_parts(Input(tmp_path / "data")) == ["train", "test"]
    test = read_matrices(Input(tmp_path / "data"), "test")
    assert test.X.tolist() == X[:2].tolist()
    assert test.vectors["y"].tolist() == [1, -1]


@pytest.mark.parametrize("save", [save_v5, save_v73])
def test_sparse_matlab(read, save):
    train = read(save, X=sparse.csc_array(X), y=sparse.csc_array(Y[:, None] * 1.0))
    assert train.X.toarray().tolist() == X.tolist()
    assert train.vectors["y"].tolist() == Y.tolist()


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_scipy_sparse_with_labels_beside_it(read, tmp_path, layout):
    sparse.save_npz(tmp_path / "X.npz", sparse.coo_array(X).asformat(layout))
    assert read(save_npz, **np.load(tmp_path / "X.npz"), y=Y).X.toarray().tolist() == X.tolist()


@pytest.mark.parametrize("dtype", [str, object])
def test_matlab_text_labels(read, dtype):
    labels = ["cat", "horse", "cat"]
    assert read(save_v5, X=X, y=np.array(labels, dtype)).vectors["y"].tolist() == labels


def csc_parts(indices, indptr):
    return {"format": "csc", "shape": (3, 2), "data": [1.0, 2.0], "indices": indices, "indptr": indptr}


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"A": X, "b": Y}, "expected the variables X and y.*found 'A', 'b'"),
        ({"X": X.T, "y": Y}, "3 values, but the matrix has 2 rows.*transposed"),
        ({"X": X, "y": X}, "one value for each row"),
        ({"X": X * 1j}, "real numbers"),
        ({"X": X[None]}, "real numbers"),
        ({"X_train": X, "xtrain": X}, "could each be"),
        ({"X": X, "y": Y.astype(object)}, "pickled"),
        (csc_parts([0, 10**9], [0, 1, 2]), "indices must be"),
        (csc_parts([0, -1], [0, 1, 2]), "indices must be"),
        (csc_parts([0, 1], [0, 10**9, 0]), "damaged"),
        (csc_parts([0, 1], [0, 1, 2]) | {"shape": (10**12, 2)}, "above the limit"),
    ],
)
def test_bad_variables(read, variables, message):
    with pytest.raises(InputError, match=message):
        read(save_npz, **variables)


@pytest.mark.parametrize("save", [save_npz, save_v5, save_v73])
@pytest.mark.parametrize("length", [0, 60, 200])
def test_truncated_files(tmp_path, save, length):
    save(tmp_path / "data", {"X": X, "y": Y})
    (tmp_path / "data").write_bytes((tmp_path / "data").read_bytes()[:length])
    with pytest.raises(InputError, match="data"):
        read_matrices(Input(tmp_path / "data"))


def test_a_type_code_that_crashes_scipy_is_an_error(tmp_path):
    save_v5(tmp_path / "data", {"X": X, "y": Y})
    content = bytearray((tmp_path / "data").read_bytes())
    content[176] = 0
    (tmp_path / "data").write_bytes(content)
    with pytest.raises(InputError, match=r"Cannot read .*data"):
        read_matrices(Input(tmp_path / "data"))


def test_links_to_other_files_are_not_followed(read, tmp_path):
    save_v73(tmp_path / "other", {"X": X})
    with pytest.raises(InputError, match="found none"):
        read(save_v73, X=h5py.ExternalLink(str(tmp_path / "other"), "X"))


def test_a_public_file_matches_its_libsvm_twin(shared_data):
    part = read_matrices(Input(shared_data / "mat/heart_scale.mat"))
    (twin,) = libsvm_batches([Input(shared_data / "libsvm/heart_scale")], first_index=1)
    np.testing.assert_array_equal(part.X.toarray(), twin.X.toarray())
    np.testing.assert_array_equal(part.vectors["y"], twin.y)


@pytest.mark.parametrize("name", ["A_tall", "A_wide", "A_empty_tall"])
def test_sparse_v73_written_by_matlab_matches_its_v7_twin(shared_data, tmp_path, name):
    (tmp_path / "data").write_bytes((shared_data / "mat/sparse_v73.mat").read_bytes())
    with h5py.File(tmp_path / "data", "r+") as file:
        file.move(name, "X")
    expected = loadmat(shared_data / "mat/sparse_v7.mat", spmatrix=False)[name].toarray()
    np.testing.assert_array_equal(read_matrices(Input(tmp_path / "data")).X.toarray(), expected)
