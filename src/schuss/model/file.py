"""The model file: safetensors, with JSON metadata, a format version and a checksum. See docs/model-file.md."""

import hashlib
import json
import os
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from schuss.atomic import replacing
from schuss.errors import InputError, ModelFileError
from schuss.model.fitted import Model
from schuss.model.history import Records
from schuss.model.packing import Tensors, UnpackableError, pack, storable, unpack
from schuss.model.settings import Settings
from schuss.tables.schema import Schema

FORMAT = "schuss"
FORMAT_VERSION = 1
_MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def _checksum(description: str, tensors: Tensors) -> str:
    digest = hashlib.sha256(description.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}:{tensor.dtype.name}:{list(tensor.shape)}".encode())
        digest.update(np.ascontiguousarray(tensor, tensor.dtype.newbyteorder("<")).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _as_tensor(text: str) -> np.ndarray:
    """Safetensors limits its header to 100 MB, which the levels of a table can pass."""
    return np.frombuffer(text.encode(), np.uint8)


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    content = {field.name: getattr(model, field.name) for field in fields(model)}
    params = content.pop("params")
    content.update(
        coef=params[:, :-1],
        intercept=params[:, -1],
        settings=storable(vars(model.settings)),
        records=model.records._asdict(),
        schema=None if model.schema is None else _as_tensor(json.dumps(model.schema.to_json())),
    )
    tensors: Tensors = {}
    try:
        description = json.dumps(pack(content, "", tensors), allow_nan=False)
    except UnpackableError as error:
        raise InputError(f"A model file holds numbers, text and dates, but {error}. Convert it first.") from error
    metadata = {
        "format": FORMAT,
        "format_version": str(FORMAT_VERSION),
        "model": description,
        "sha256": _checksum(description, tensors),
    }
    with replacing(path) as draft:
        draft.write_bytes(safetensors.numpy.save(tensors, metadata))


def load_model(path: str | os.PathLike[str]) -> Model:
    Path(path).open("rb").close()  # A missing or forbidden file gets Python's usual error.
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            _check_format(metadata, path)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118  It is no dict.
        if metadata["sha256"] != _checksum(metadata["model"], tensors):
            raise ValueError("its checksum does not match")
        return _build(unpack(json.loads(metadata["model"]), tensors))
    except ModelFileError:
        raise
    except (safetensors.SafetensorError, *_MALFORMED) as error:
        raise ModelFileError(f"{path} is damaged, or is not a schuss model file: {error}") from error


def _check_format(metadata: dict[str, str], path: object) -> None:
    if metadata.get("format") != FORMAT:
        raise ModelFileError(f"{path} is a safetensors file, but not a schuss model.")
    version = int(metadata["format_version"])
    if version > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} has format version {version}, but this schuss reads up to {FORMAT_VERSION}. Upgrade schuss."
        )
    _require(version >= 1, "format version")


def _require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"bad {what}")


def _is_floats(value: Any, shape: tuple[int, ...]) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == np.float64 and value.shape == shape


def _build(content: dict[str, Any]) -> Model:
    """Kernels do not check bounds, so every shape is checked against the coefficients'."""
    coef, intercept = content.pop("coef"), content.pop("intercept")
    outputs, width = coef.shape
    _require(
        outputs and width and _is_floats(coef, coef.shape) and _is_floats(intercept, (outputs,)),
        "coefficients",
    )
    content.update(
        params=np.column_stack((coef, intercept)),
        settings=Settings(**content["settings"]),
        records=Records(**content["records"]),
        schema=None if content["schema"] is None else Schema.from_json(json.loads(content["schema"].tobytes())),
    )
    model = Model(**content)
    _require(np.isfinite(model.params).all(), "coefficients")
    classes, count = model.classes, len(model.records.step)
    if model.settings.task == "regression":
        _require(classes is None and (outputs == 1 or not model.flat), "number of targets")
    else:
        _require(
            isinstance(classes, np.ndarray) and classes.shape == (max(outputs, 2),) and outputs != 2,
            "classes",
        )
        _require(not model.flat, "classes")
    _require(model.schema is None or len(model.schema.feature_names) == width, "schema")
    _require(model.records.step.shape == (count,) and model.records.step.dtype.kind == "i", "history")
    _require(all(_is_floats(column, (count,)) for column in model.records[1:-1]), "history")
    _require(_is_floats(model.records.params, (count, outputs, width + 1)), "history")
    _require(_is_floats(model.baseline, (outputs,)) and _is_floats(model.spread, (width,)), "column statistics")
    _require(model.thresholds is None or _is_floats(model.thresholds, (outputs,)), "thresholds")
    kinds = {
        "flat": bool,
        "converged": bool,
        "alpha": float,
        "gap": float,
        "iterations": int,
        "reason": str,
        "notes": dict,
    }
    for name, kind in kinds.items():
        _require(isinstance(getattr(model, name), kind), name)
    if classes is not None:
        _require(len(set(sorted(classes.tolist()))) == len(classes), "classes")  # noqa: C414  Sorting tests their kind.
    files = model.notes.get("files", {})
    _require(
        all(isinstance(files.get(role), str | None) for role in ("target", "weight", "offset", "exposure")),
        "notes",
    )
    _require(
        isinstance(files.get("first_index"), int | None) and isinstance(files.get("precedent"), dict | None),
        "notes",
    )
    for name in ("state", "search", "inference"):
        _require(isinstance(getattr(model, name), dict | None), name)
    return model
