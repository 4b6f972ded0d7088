"""One HTML page that needs no other file and runs no script."""

from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np

import schuss
from schuss.atomic import replacing
from schuss.model.fitted import Model
from schuss.report import charts, findings
from schuss.report.findings import Findings
from schuss.report.scores import Sample, Scorecard
from schuss.text import inert
from schuss.threads import single_threaded_blas
from schuss.training.dataset import Dataset, in_memory
from schuss.training.from_files.holdout import hold_out
from schuss.training.problem import pose
from schuss.training.spectrum import curvature_of


class Picture(NamedTuple):
    caption: str
    url: str


def write_report(path: Path, found: Findings, model: Model, card: Scorecard | None, data: Dataset) -> None:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if hasattr(value, "__html__") else inert(value),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(figure=findings.figure, label=findings.label_text, counted=findings.counted)
    template = environment.from_string(files("schuss.report").joinpath("page.html").read_text("utf-8"))
    page = template.render(
        version=schuss.__version__,
        found=found,
        headlines=findings.headlines(found),
        score_title=card and findings.score_title(found["test"]),
        scores=card and findings.score_rows(found["test"]),
        confusion=None if card is None or card.confusion is None else card.confusion.tolist(),
        scored_classes=None if card is None or card.model.classes is None else card.model.classes.tolist(),
        prediction_pictures=_prediction_pictures(card) if card else [],
        descent_pictures=_descent_pictures(model),
        conditioning=_conditioning(model, data),
    )
    with replacing(path) as draft:
        draft.write_text(page, "utf-8")


def _prediction_pictures(card: Scorecard) -> list[Picture]:
    model, sample = card.model, card.sample()
    sample = Sample(*(column[np.isfinite(sample.forecast) & (sample.weight > 0)] for column in sample))
    if not len(sample.weight) or (model.classes is not None and not model.loss.probabilistic):
        return []
    if model.classes is not None:
        caption = "Calibration: on the diagonal, predicted probabilities can be taken at their word."
        return [Picture(caption, charts.picture(charts.calibration, model, sample))]
    residuals = "Residuals: a curve or a funnel suggests another loss, or a transformed column."
    means = "Calibration: rows in tenths by their prediction."
    return [
        Picture(residuals, charts.picture(charts.residuals, sample)),
        Picture(means, charts.picture(charts.mean_by_prediction, sample)),
    ]


def _descent_pictures(model: Model) -> list[Picture]:
    pictures, objective = [], model.history.objective
    if np.count_nonzero(objective > objective.min(initial=np.inf)) > 1:
        pictures.append(Picture("The descent, on a log scale.", charts.picture(charts.convergence, model)))
    if model.search is not None:
        from schuss.plot import validation_curve

        pictures.append(Picture("How cross-validation chose alpha.", charts.picture(validation_curve, model)))
    return pictures


def _conditioning(model: Model, data: Dataset) -> dict[str, Any]:
    """Eigenvalues can take hundreds of passes, so large data is sampled.

    They are those of least squares on the same columns: other losses flatten out, and have no useful μ.
    """
    rows = hold_out(data, 1.0, 0)[1]
    settings = replace(model.settings, task="regression", loss="squared_error", class_weight=None)
    with single_threaded_blas():
        plain = in_memory(rows.X, np.zeros(len(rows.y)), settings, rows.weight)
        objective = pose(plain, settings).objective(model.alpha)
        columns = curvature_of(objective)
        own = columns if model.loss.quadratic else curvature_of(replace(objective, loss=model.losses()[0]))
    spreads = model.spread[model.spread > 0]
    return {
        "rows": len(rows.y),
        "columns": columns,
        "learning_rate": own.learning_rate,
        "spreads": (spreads.min(), spreads.max()) if len(spreads) else None,
    }
