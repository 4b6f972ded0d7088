"""Fuzz the model loader: a file is refused with a schuss error, or the commands can use it.

python -m fuzz.model_loader -max_total_time=60 -rss_limit_mb=2048 -timeout=60

Random bytes never pass the checksum, so most inputs edit a sound file's parts and seal it again.
"""

import contextlib
import copy
import inspect
import io
import json
import os
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

ODD_VALUES = [None, True, -1, 0, 10**30, 0.5, "", "size", "log_loss", [], [0], ["a", "a"], {"float": "nan"}]
ODD_VALUES += [{}, {"record": {}}, {"tensor": "coef"}, {"tensor": "intercept"}, {"solver": ["sgd", {}]}]
TENSOR_EDITS = [
    lambda tensor: np.atleast_1d(tensor)[..., :-1].copy(),
    lambda tensor: np.atleast_1d(tensor)[:0],
    lambda tensor: tensor[None],
    lambda tensor: tensor.astype(np.int8),
    lambda tensor: np.full_like(tensor, np.nan, float),
    lambda tensor: np.full_like(tensor, -1e308, float),
]


def sound_files(folder):
    """Fit a few kinds of model, and return each file's path with the data that it can read."""
    from schuss.cli import run

    table, libsvm = folder / "rows.csv", folder / "rows.svm"
    rows = [f"{n * 1.5 if n % 9 else ''},{'abc'[n % 3]},2024-01-{n % 28 + 1:02},{n % 7 + 0.5}" for n in range(60)]
    table.write_text("\n".join(["size,kind,day,price", *rows]))
    libsvm.write_text("".join(f"{n % 2} {n % 5 + 1}:{n}\n" for n in range(30)))
    fits = [(table, ["-t", "kind"]), (table, ["-t", "price", "--loss", "huber"]), (libsvm, [])]
    for number, (data, options) in enumerate(fits):
        assert run(["fit", str(data), "-o", str(folder / str(number)), "--holdout", "0", *options]) == 0
        yield folder / str(number), data


def places(value):
    """Every (container, key) in nested JSON."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


def edit_json(value, choose):
    container, key = choose(list(places(value)))
    if choose(range(6)):
        container[key] = copy.deepcopy(choose(ODD_VALUES))
    else:
        del container[key]
    return value


def edited(path, choose):
    from schuss.model.file import _checksum

    kind = choose(["bytes", "tensor", "schema", "description", "description", "description"])
    if kind == "bytes":
        content = bytearray(path.read_bytes())
        content[choose(range(len(content)))] = choose(range(256))
        return content
    with safetensors.safe_open(path, "numpy") as file:
        metadata, tensors = file.metadata(), safetensors.numpy.load_file(path)
    description = json.loads(metadata["model"])
    if kind == "tensor":
        name = choose(sorted(tensors))
        tensors[name] = choose(TENSOR_EDITS)(tensors[name])
    elif kind == "schema" and "schema" in tensors:
        schema = edit_json(json.loads(tensors["schema"].tobytes()), choose)
        tensors["schema"] = np.frombuffer(json.dumps(schema).encode(), np.uint8)
    else:
        edit_json(description, choose)
    metadata["model"] = json.dumps(description)
    return safetensors.numpy.save(tensors, metadata | {"sha256": _checksum(metadata["model"], tensors)})


def check(sound, choose):
    """Anything but a schuss error escapes from here."""
    from schuss.cli.applying import run_evaluate, run_predict
    from schuss.cli.options import Reading, Roles
    from schuss.errors import SchussError

    path, data = choose(sound)
    target = path.with_name("edited")
    target.write_bytes(edited(path, choose))
    with contextlib.suppress(SchussError), contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())):
        run_predict(target, [str(data)], Roles(), Reading(), None, [], False)
        run_evaluate(target, [str(data)], Roles(), Reading(), True)


if __name__ == "__main__":
    os.environ["NUMBA_BOUNDSCHECK"] = "1"
    warnings.simplefilter("ignore")
    import atheris

    from schuss.model import file, packing
    from schuss.tables import saved, schema_json

    # Instrumenting whole imports would reach the kernels, which Numba could then not compile.
    for module in (file, packing, saved, schema_json):
        for _, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__:
                atheris.instrument_func(function)

    with tempfile.TemporaryDirectory() as folder:
        sound = list(sound_files(Path(folder)))

        def one_input(data):
            provider = atheris.FuzzedDataProvider(data)
            check(sound, lambda items: items[provider.ConsumeIntInRange(0, len(items) - 1)])

        atheris.Setup(sys.argv, one_input)
        atheris.Fuzz()
