"""SciPy's MATLAB v5 reader, in a process of its own: one damaged type code in a file crashes it."""

import io
import pickle
import shutil
import sys
from contextlib import suppress
from subprocess import DEVNULL, PIPE, Popen
from typing import IO, Any


def load_variables(stream: IO[bytes], names: list[str]) -> dict[str, Any]:
    """Raise ValueError for a damaged file. The pickle comes from `_serve`, never from the file."""
    command = [sys.executable, "-P", "-W", "ignore", __file__, *names]
    stream.seek(0)
    with Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL) as reader:
        assert reader.stdin is not None and reader.stdout is not None
        result: dict[str, Any] | str = "it is damaged"
        with suppress(BrokenPipeError, EOFError, pickle.UnpicklingError):
            with reader.stdin:
                shutil.copyfileobj(stream, reader.stdin)
            result = pickle.load(reader.stdout)
    if isinstance(result, str):
        raise ValueError(result)
    return result


def _serve(names: list[str]) -> None:
    from scipy.io import loadmat

    try:
        result = loadmat(io.BytesIO(sys.stdin.buffer.read()), variable_names=names, spmatrix=False)
    except Exception as error:
        result = str(error) or type(error).__name__
    pickle.dump(result, sys.stdout.buffer, protocol=5)


if __name__ == "__main__":
    _serve(sys.argv[1:])
