"""Named arrays in .npz and MATLAB .mat files (v5, and v7.3, which is HDF5). Pickles are refused."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import IO, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from schuss.errors import InputError, SchussError, import_extra
from schuss.tables.inputs import Input
from schuss.tables.libsvm import MAX_INDEX
from schuss.tables.mat5 import load_variables
from schuss.tables.names import listed

Part = Literal["train", "test"]

_MATLAB_VERSIONS = {b"\0\1IM": 5, b"\1\0MI": 5, b"\0\2IM": 7.3}  # The last four bytes of the header.
_MATLAB_NUMBERS = re.compile(rb"double|single|logical|u?int\d+")


class Matrices(NamedTuple):
    """One part of a file: a dense or CSR `X`, and the vectors asked for that the file has."""

    X: Any
    vectors: dict[str, NDArray[Any]]


class _Variables(NamedTuple):
    names: list[str]
    load: Callable[[list[str]], dict[str, Any]]


def holds_matrices(source: Input) -> bool:
    head = source.head(128)
    is_npz = head.startswith(b"PK") and b".npy" in head
    return source.suffix in (".npz", ".npy", ".mat") or is_npz or head[124:] in _MATLAB_VERSIONS


def matrix_parts(source: Input, having: str = "X") -> list[Part]:
    """Which parts of the file have this variable, without loading them."""
    with _variables_of(source) as variables:
        return [part for part, ending in _endings(variables).items() if _find(variables, having + ending)]


def read_matrices(source: Input, part: Part = "train", vectors: Sequence[str] = ("y",)) -> Matrices:
    """Read `X` or `Xtrain`, or else `Xtest`, with those of its `vectors` that exist, such as `ytest`.

    Letter case and underscores in names do not matter, so `x_train` serves as well.
    """
    with _variables_of(source) as variables:
        ending = _endings(variables).get(part)
        if ending is None or not (name := _find(variables, "X" + ending)):
            found = listed(variables.names, 12) or "none"
            raise InputError(f"expected the variables X and y, or Xtrain and ytrain, but found {found}.")
        stored = {vector: key for vector in vectors if (key := _find(variables, vector + ending))}
        arrays = variables.load([name, *stored.values()])
        X = _matrix(arrays[name], name)
        return Matrices(X, {vector: _vector(arrays[key], key, X.shape) for vector, key in stored.items()})


@contextmanager
def _variables_of(source: Input) -> Iterator[_Variables]:
    with source.open() as stream:
        try:
            with _opened(stream) as variables:
                yield variables
        except InputError as error:
            raise InputError(f"{source.name}: {error}") from error
        except (SchussError, MemoryError):
            raise
        except Exception as error:  # SciPy, h5py and zipfile report damage through a dozen classes.
            raise InputError(f"Cannot read {source.name}: {error}.") from error


def _endings(variables: _Variables) -> dict[Part, str]:
    endings: dict[Part, str] = {"train": "train" if _find(variables, "Xtrain") else "", "test": "test"}
    return {part: ending for part, ending in endings.items() if _find(variables, "X" + ending)}


def _find(variables: _Variables, wanted: str) -> str | None:
    if wanted in variables.names:
        return wanted
    alike = [name for name in variables.names if _plain(name) == _plain(wanted)]
    if len(alike) > 1:
        raise InputError(f"{' and '.join(alike)} could each be {wanted}. Rename one of them.")
    return alike[0] if alike else None


def _plain(name: str) -> str:
    return name.replace("_", "").lower()


def _matrix(array: Any, name: str) -> Any:
    if array.dtype.kind not in "biuf" or array.ndim not in (1, 2):
        raise InputError(f"{name} must be a matrix of real numbers, not {array.dtype} of shape {array.shape}.")
    dtype = np.float32 if array.dtype == np.float32 else np.float64
    if isinstance(array, np.ndarray):
        return np.ascontiguousarray(array[:, None] if array.ndim == 1 else array, dtype)
    return _checked_sparse(array, name).tocsr().astype(dtype, copy=False)


def _checked_sparse(matrix: Any, name: str) -> Any:
    """SciPy converts without checking bounds, so a damaged file must be stopped here."""
    if max(matrix.shape) > MAX_INDEX:
        raise InputError(f"{name} has shape {matrix.shape}, above the limit of {MAX_INDEX:,} either way.")
    if matrix.format != "coo":  # That format checks its indices when it is built.
        if (matrix.indptr[1:] < matrix.indptr[:-1]).any():  # A difference could overflow.
            raise InputError(f"the sparse matrix {name} is damaged.")
        matrix.check_format(full_check=True)
    return matrix


def _vector(array: Any, name: str, shape: tuple[int, int]) -> NDArray[Any]:
    if array.ndim == 0 or sum(size != 1 for size in array.shape) > 1:
        raise InputError(f"{name} must hold one value for each row, but its shape is {array.shape}.")
    if (length := np.prod(array.shape)) != shape[0]:
        hint = " Each row must be one example: save X transposed." if length == shape[1] else ""
        raise InputError(f"{name} has {length:,} values, but the matrix has {shape[0]:,} rows.{hint}")
    vector = (array if isinstance(array, np.ndarray) else _checked_sparse(array, name).toarray()).ravel()
    if vector.dtype == object:  # A MATLAB cell array.
        vector = np.array([cell.item() for cell in vector])
    if vector.dtype.kind == "S":
        vector = np.strings.decode(vector)
    if vector.dtype.kind == "U":
        return np.strings.rstrip(vector.astype(str))  # MATLAB pads the rows of a character matrix.
    if vector.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers or text, not {vector.dtype}.")
    return vector.astype(np.float64 if vector.itemsize > 8 else vector.dtype.newbyteorder("="), copy=False)


def _opened(stream: IO[bytes]) -> AbstractContextManager[_Variables]:
    head = stream.read(128)
    stream.seek(0)
    if head.startswith(b"PK"):
        return _npz_variables(stream)
    if head[124:] not in _MATLAB_VERSIONS:
        raise InputError("this is neither an .npz nor a MATLAB file. Save X and y with numpy.savez, or with save -v7.")
    return _hdf5_variables(stream) if _MATLAB_VERSIONS[head[124:]] == 7.3 else _mat5_variables(stream)


@contextmanager
def _npz_variables(stream: IO[bytes]) -> Iterator[_Variables]:
    with np.load(stream, allow_pickle=False) as archive:
        is_sparse = set(archive.files) >= {"format", "shape", "data"}

        def load(name: str) -> Any:
            if is_sparse and name == "X":
                return _scipy_sparse(archive)
            try:
                return archive[name]
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
                raise InputError(
                    f"{name} is stored as pickled objects, which could run code and are never loaded. "
                    "Save it as an array of numbers or strings, or a sparse X with scipy.sparse.save_npz."
                ) from error

        yield _Variables(archive.files + ["X"] * is_sparse, lambda names: {name: load(name) for name in names})


def _scipy_sparse(archive: Mapping[str, Any]) -> Any:
    """Build the matrix that `scipy.sparse.save_npz` stored. Other arrays may lie beside it."""
    from scipy import sparse

    layout, shape = archive["format"].astype(str).item(), tuple(archive["shape"])
    if layout == "coo":
        return sparse.coo_array((archive["data"], (archive["row"], archive["col"])), shape=shape)
    if layout not in ("csr", "csc"):
        raise InputError(f"X is in the sparse format {layout!r}. Save X.tocsr() instead.")
    build = sparse.csr_array if layout == "csr" else sparse.csc_array
    return build((archive["data"], archive["indices"], archive["indptr"]), shape=shape)


@contextmanager
def _mat5_variables(stream: IO[bytes]) -> Iterator[_Variables]:
    from scipy.io import whosmat

    yield _Variables([name for name, _, _ in whosmat(stream)], lambda names: load_variables(stream, names))


@contextmanager
def _hdf5_variables(stream: IO[bytes]) -> Iterator[_Variables]:
    h5py = import_extra("h5py", "matlab")
    with h5py.File(stream, "r") as file:
        # Other kinds of link lead into other files.
        names = [name for name in file if isinstance(file.get(name, getlink=True), h5py.HardLink)]
        yield _Variables(
            [name for name in names if name[0] != "#"],
            lambda wanted: {name: _hdf5_array(file[name], name) for name in wanted},
        )


def _hdf5_array(stored: Any, name: str) -> Any:
    """MATLAB stores columns first: dense arrays appear transposed, and sparse ones as CSC."""
    from scipy.sparse import csc_array

    matlab_class = np.bytes_(stored.attrs.get("MATLAB_class", b"double"))
    if not _MATLAB_NUMBERS.fullmatch(matlab_class):
        raise InputError(f"{name} is of class {matlab_class.decode()}. In v7.3 files only numbers are read.")
    if stored.attrs.get("MATLAB_empty"):  # The data are then the dimensions.
        return np.empty((0, 0))
    if "MATLAB_sparse" not in stored.attrs:
        return _hdf5_values(stored).T
    starts = _hdf5_values(stored["jc"]).astype(np.int64)
    values, rows = (_hdf5_values(stored[key]) if key in stored else np.empty(0) for key in ("data", "ir"))
    shape = int(stored.attrs["MATLAB_sparse"]), len(starts) - 1
    return csc_array((values, rows.astype(np.int64), starts), shape=shape)


def _hdf5_values(dataset: Any) -> NDArray[Any]:
    if dataset.external or dataset.is_virtual:
        raise InputError(f"{dataset.name} takes its values from another file, which MATLAB never does.")
    return np.asarray(dataset[()])
