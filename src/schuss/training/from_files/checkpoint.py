"""A file with a fit's latest coefficients, from which the same fit resumes after a crash."""

import hashlib
import os
import time
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from schuss.atomic import replacing
from schuss.data.block import Floats
from schuss.errors import InputError, SchussError
from schuss.model.settings import Settings
from schuss.training.dataset import Dataset
from schuss.training.monitor import Callback, Snapshot

_MARK = "schuss_checkpoint"
_REST = 20  # Saving takes at most about one part in this many of a fit's time.


class Checkpoint:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        """A path that will not do is refused before any data is read. No other kind of file is replaced."""
        self.path = Path(os.path.expanduser(path))  # noqa: PTH111
        self.fit, self.due = "", 0.0
        self.saved = self._read() if self.path.exists() else None
        if not os.access(self.path.resolve().parent, os.W_OK):
            raise InputError(f"--checkpoint: {self.path.parent} is not a folder that can be written to.")

    def _read(self) -> tuple[str, Floats]:
        foreign = InputError(f"--checkpoint: {self.path} exists and is not a checkpoint. Choose another path.")
        if not self.path.is_file():
            raise foreign
        try:
            with safe_open(self.path, "numpy") as file:
                return (file.metadata() or {})[_MARK], file.get_tensor("params")
        except (OSError, KeyError, SafetensorError) as error:
            raise foreign from error

    def resume(self, data: Dataset, settings: Settings, notes: dict[str, Any]) -> Floats | None:
        """The parameters that an earlier run of this fit had reached, if there was one."""
        classes = None if data.classes is None else data.classes.tolist()
        names = data.schema and data.schema.feature_names
        alpha = settings.alpha if isinstance(settings.alpha, str) else float(settings.alpha)
        problem = data.engine.shape[:2], names, classes, notes["target"], settings.loss, alpha
        self.fit = hashlib.sha256(repr(problem).encode()).hexdigest()
        if self.saved is None:
            return None
        if self.saved[0] != self.fit:
            raise InputError(
                f"--checkpoint: {self.path} belongs to a fit with other rows, columns, loss or alpha. "
                "Delete it, or choose another path."
            )
        return self.saved[1]

    def saving(self, callback: Callback | None) -> Callback:
        """`callback`, after saving each snapshot."""

        def save_and_call(snapshot: Snapshot) -> Any:
            if snapshot.step and np.isfinite(snapshot.objective) and time.monotonic() >= self.due:
                self._save(np.column_stack((np.atleast_2d(snapshot.coef), np.atleast_1d(snapshot.intercept))))
            return callback is not None and callback(snapshot)

        return save_and_call

    def _save(self, params: Floats) -> None:
        started = time.monotonic()
        try:
            with replacing(self.path) as draft:
                draft.write_bytes(save({"params": np.ascontiguousarray(params)}, {_MARK: self.fit}))
        except OSError as error:
            raise SchussError(f"Cannot write the checkpoint {self.path}: {error.strerror}.") from error
        self.due = started + _REST * (time.monotonic() - started)

    def remove(self) -> None:
        self.path.resolve().unlink(missing_ok=True)
        self.saved = None
