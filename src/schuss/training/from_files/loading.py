"""From files to a data set: in memory if it fits, else on disk, or on a cluster if one is named."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from schuss.engines.local import LocalEngine
from schuss.engines.workers import connected
from schuss.model.fitted import Model
from schuss.model.settings import Settings
from schuss.tables.spill import Cache
from schuss.tables.targets import Target
from schuss.threads import thread_count
from schuss.training.dataset import Dataset
from schuss.training.fit import Fitted, train
from schuss.training.from_files.budget import cache_folder
from schuss.training.from_files.checkpoint import Checkpoint
from schuss.training.from_files.encoding import Encoding, LibsvmEncoder
from schuss.training.from_files.files import Files
from schuss.training.from_files.reading import Reading, TableReading, plan_reading
from schuss.training.from_files.stores import ClusterStore, LocalStore
from schuss.training.monitor import Callback


@dataclass(frozen=True)
class Loaded:
    data: Dataset
    target: Target
    unlabelled: int  # Rows that were left out for lack of a target.
    messages: list[str]
    place: str  # "memory", "disk" or "cluster"
    notes: dict[str, Any]  # What a model needs to read further files.
    checkpoint: Checkpoint | None

    def train(
        self,
        settings: Settings,
        coef_init: Any = None,
        intercept_init: Any = None,
        previous: Model | None = None,
        callback: Callback | None = None,
    ) -> Fitted:
        """`fit.train`, resuming from the checkpoint if there is one."""
        if self.checkpoint is not None:
            if (start := self.checkpoint.resume(self.data, settings, self.notes)) is not None:
                coef_init, intercept_init = start[:, :-1], start[:, -1]
                self.messages.append(f"Resumed from {self.checkpoint.path}.")
            callback = self.checkpoint.saving(callback)
        fitted = train(self.data, settings, coef_init, intercept_init, previous, callback)
        fitted.model.notes["files"] = self.notes
        if self.checkpoint is not None:
            self.checkpoint.remove()
        return fitted


@contextmanager
def load_files(
    files: Files,
    task: str | None = None,
    *,
    drop: Any = (),
    column_types: Any = None,
    penalised: bool | None = None,
    n_jobs: int | None = None,
    on_rows: Callable[[int], Any] | None = None,
) -> Iterator[Loaded]:
    """Parse the files once. The cache, or the data on the cluster, goes when the block ends in any way.

    Without `task` the target decides it. Without `penalised` the task's default alpha does.
    """
    checkpoint = None if files.checkpoint is None else Checkpoint(files.checkpoint)
    reading = plan_reading(files, drop, column_types, n_jobs)
    with _store(files, n_jobs, on_rows) as store:
        survey = store.read(reading)
        target = survey.target.finish(task)
        if (corrected := reading.corrected(survey, target)) != reading:
            survey = store.read(corrected)
        encoding = Encoding.of(reading, survey, target, target.task != "regression" if penalised is None else penalised)
        engine = store.engine(encoding)
        place = "cluster" if files.scheduler else "memory" if isinstance(engine, LocalEngine) else "disk"
        notes = _notes(reading, encoding)
        yield Loaded(encoding.dataset(engine), target, survey.unlabelled, store.messages, place, notes, checkpoint)


@contextmanager
def _store(
    files: Files, n_jobs: int | None, on_rows: Callable[[int], Any] | None
) -> Iterator[LocalStore | ClusterStore]:
    if files.scheduler:
        with connected(files.scheduler) as workers:
            yield ClusterStore(files.inputs, workers)
    else:
        with closing(Cache(files.budget(), cache_folder(files.cache_dir))) as cache:
            yield LocalStore(files.inputs, cache, thread_count(n_jobs), on_rows)


def _notes(reading: Reading, encoding: Encoding) -> dict[str, Any]:
    features = encoding.features
    return reading.roles._asdict() | {
        "first_index": features.first_index if isinstance(features, LibsvmEncoder) else None,
        "precedent": reading.precedent.to_json() if isinstance(reading, TableReading) else None,
    }
