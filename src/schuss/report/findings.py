"""A fit's results as JSON values, and their wording. The terminal, `--json` and the page all show these."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from schuss.formulas.links import LOG, LOGIT
from schuss.model.fitted import Model
from schuss.report.scores import TITLES
from schuss.solvers.registry import solver_name
from schuss.tables.names import listed

Findings = dict[str, Any]

MOST_EFFECTS = 25


def label_text(label: Any) -> str:
    if isinstance(label, bool):
        return str(label).lower()
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def figure(value: float) -> str:
    """Four significant digits, without an exponent for everyday sizes."""
    if math.isnan(value):
        return "undefined"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:#.4g}" if value else "0"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def describe_model(model: Model) -> Findings:
    settings = model.settings
    return {
        "task": settings.task,
        "classes": None if model.classes is None else model.classes.tolist(),
        "loss": settings.loss,
        "alpha": model.alpha,
        "l1_ratio": settings.l1_ratio,
        "solver": solver_name(settings.solver) or settings.solver,
        "converged": model.converged,
        "gap": model.gap,
        "iterations": model.iterations,
        "stopped_because": model.reason,
        "features": model.n_features,
        "nonzero_features": int(model.params[:, :-1].any(axis=0).sum()),
        "intercept": model.params[:, -1].tolist(),
        "effect_scale": _effect_scale(model),
        "effects": _largest_effects(model),
    }


def _effect_scale(model: Model) -> str:
    if model.classes is None:
        return "the logarithm of the prediction" if model.loss.link == LOG else "the prediction"
    if len(model.classes) > 2:
        return "a class's score"
    return f"the {'log-odds' if model.loss.link == LOGIT else 'score'} of {label_text(model.classes[1])!r}"


def _largest_effects(model: Model) -> list[Findings]:
    """An effect is a coefficient times its column's standard deviation, so that units do not matter."""
    coef = model.params[:, :-1]
    sizes = np.abs(coef).max(axis=0) * model.spread
    moving = np.flatnonzero(sizes)
    names = None if model.schema is None else model.feature_names
    first_index = model.notes.get("files", {}).get("first_index") or 0
    effects = []
    for column in moving[np.argsort(-sizes[moving], kind="stable")[:MOST_EFFECTS]]:
        output = np.argmax(np.abs(coef[:, column]))
        effect = {"feature": f"feature {column + first_index}" if names is None else names[column]}
        if model.classes is not None and len(coef) > 1:
            effect["class"] = label_text(model.classes[output])
        value = float(coef[output, column])
        effects.append(effect | {"coefficient": value, "effect": value * float(model.spread[column])})
    return effects


def headlines(found: Findings) -> dict[str, str]:
    """One sentence each on what was read, the task, the model and its convergence."""
    return {
        "Data": _data_line(found),
        "Task": _task_line(found),
        "Model": _model_line(found),
        "Fit": _fit_line(found),
    }


def _data_line(found: Findings) -> str:
    files = found["files"]
    source = Path(files[0]).name if len(files) == 1 else counted(len(files), "file")
    line = f"{counted(found['rows'], 'row')} of {source}"
    if types := list(found["columns"].values()):
        kinds = ", ".join(f"{types.count(kind):,} {kind}" for kind in dict.fromkeys(types))
        line += f"; {counted(len(types), 'column')} ({kinds})"
    line += f"; {counted(found['features'], 'feature')}"
    if found["rows_without_target"]:
        line += f"; {counted(found['rows_without_target'], 'row')} without a target left out"
    return line + "."


def _task_line(found: Findings) -> str:
    line = f"{found['task'].capitalize()} of {found['target']!r}"
    if found["classes"]:
        line += f" into {listed([label_text(label) for label in found['classes']], 6)}"
    return line + (f": {found['task_reason'].rstrip('.')}." if found["task_reason"] else ".")


def _model_line(found: Findings) -> str:
    line = f"{found['loss']} with " + (f"alpha {found['alpha']:.3g}" if found["alpha"] else "no penalty")
    if found["alpha"] and found["l1_ratio"]:
        line += f", l1 ratio {found['l1_ratio']:g} ({counted(found['nonzero_features'], 'feature')} kept)"
    return f"{line}; solver {found['solver']}."


def _fit_line(found: Findings) -> str:
    effort = f"{counted(found['iterations'], 'iteration')} and {found['seconds']:.2f} s"
    gap = f" (gap {found['gap']:.1e})" if math.isfinite(found["gap"]) else ""
    if found["converged"]:
        return f"Converged after {effort}{gap}."
    return f"Not converged after {effort}{gap}. {found['stopped_because']}"


def score_rows(scored: Findings) -> list[tuple[str, str, str]]:
    """Each score's title, with its value for the model and for the baseline."""
    baseline = scored["baseline"]
    return [(TITLES[name], figure(value), figure(baseline[name])) for name, value in scored["scores"].items()]


def score_title(scored: Findings) -> str:
    rows, skipped = scored["rows"], scored["rows_without_target"]
    if scored["source"] is None:
        return f"Scores on {counted(rows, 'held-out row')}"
    return f"Scores on {counted(rows, 'row')} of {Path(scored['source']).name}" + bool(skipped) * (
        f" ({skipped:,} more had no target)"
    )
