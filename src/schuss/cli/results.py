"""What `fit` and `evaluate` print."""

import numpy as np

from schuss.cli.commands import FitOptions
from schuss.cli.terminal import note, say, show, show_json, show_table
from schuss.model.fitted import Model
from schuss.report.findings import Findings, counted, figure, headlines, score_rows, score_title

_EFFECTS_SHOWN = 8


def show_scores(scored: Findings) -> None:
    show_table([score_title(scored), "model", "constant baseline"], score_rows(scored))


def show_fit(found: Findings, model: Model, options: FitOptions) -> None:
    for sentence in found["notes"]:
        note(sentence)
    for warning in found["warnings"]:
        say(f"Warning: {warning}")
    if options.json:
        show_json(found | ({"coefficients": _coefficients(model)} if options.coefficients else {}))
    else:
        _show_summary(found, model, options.coefficients)
    if options.report is not None:
        say(f"Wrote the report to {options.report}.")
    if options.output is not None:
        say(f"Saved the model, fitted on all {counted(found['rows'], 'row')}, to {options.output}.")
    elif not options.json:
        say("The model was not saved. Add -o model.safetensors to keep it.")


def _coefficients(model: Model) -> list[Findings]:
    from schuss.model.summary import summarise

    summary = summarise(model)
    keys = {"name": "names", "output": "outputs", "coefficient": "coef"}
    keys |= {name: name for name in ("std_error", "p_value", "lower", "upper")}
    columns = {key: getattr(summary, name) for key, name in keys.items()}
    columns = {key: np.asarray(values).tolist() for key, values in columns.items() if values is not None}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _show_summary(found: Findings, model: Model, every_coefficient: bool) -> None:
    for title, line in headlines(found).items():
        show(f"{title + ':':<7}{line}")
    if found["test"]:
        show()
        show_scores(found["test"])
    if effects := found["effects"][:_EFFECTS_SHOWN]:
        show()
        names = [e["feature"] + (f" (class {e['class']})" if "class" in e else "") for e in effects]
        figures = [(figure(effect["effect"]), figure(effect["coefficient"])) for effect in effects]
        rows = [(name, *pair) for name, pair in zip(names, figures, strict=True)]
        show_table([f"Largest effects on {found['effect_scale']}", "per standard deviation", "per unit"], rows)
    if every_coefficient:
        from schuss.model.summary import summarise

        for line in ["", *str(summarise(model)).splitlines()]:
            show(line)
