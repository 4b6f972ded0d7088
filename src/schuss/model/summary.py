"""The table of named coefficients, with standard errors where the fit has them."""

import html
from dataclasses import dataclass, replace
from enum import IntEnum
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from schuss.data.block import Floats
from schuss.errors import InputError, MissingExtraError, ModelFileError
from schuss.text import inert

if TYPE_CHECKING:
    from schuss.model.fitted import Model

LIKELIHOODS = ("squared_error", "log_loss", "poisson")  # The losses that get standard errors.
_ROWS_SHOWN = 200  # Where a table is merely echoed. `print` and `to_frame` give all.


class Status(IntEnum):
    CONSTANT = 0
    ESTIMATED = 1
    LEVEL = 2
    ALIASED = 3
    SEPARATED = 4


_REMARKS = {
    Status.CONSTANT: "constant: the column does not vary, so it is left out.",
    Status.LEVEL: "level: a category's finite coefficients add up to zero, so each is a deviation.",
    Status.ALIASED: "aliased: the column is a combination of others, so its coefficient is not determined.",
    Status.SEPARATED: "separated: some rows are predicted perfectly, so the estimate is infinite. "
    "A penalty makes it finite.",
}


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """Each array has an entry per term, the intercept first, for one output after another.

    The arrays after `coef` are None for a fit without standard errors, and NaN where a term has none.
    """

    title: str
    names: list[str]
    outputs: list[Any] | None  # Each entry's class or target number, where there are several.
    coef: Floats
    notes: tuple[str, ...] = ()
    std_error: Floats | None = None
    statistic: Floats | None = None  # t for least squares, else z.
    p_value: Floats | None = None
    lower: Floats | None = None
    upper: Floats | None = None
    remarks: list[str] | None = None
    confidence: float = 0.95
    degrees_of_freedom: float | None = None  # Of t.

    def __len__(self) -> int:
        return len(self.names)

    def _columns(self) -> dict[str, Any]:
        numbers = "coef", "std_error", "statistic", "p_value", "lower", "upper"
        columns = {"output": self.outputs, "term": self.names} | {name: getattr(self, name) for name in numbers}
        return {name: values for name, values in (columns | {"remark": self.remarks}).items() if values is not None}

    def to_frame(self) -> Any:
        """A pandas DataFrame, indexed by term, or by output and term."""
        try:
            import pandas as pd
        except ImportError as error:
            raise MissingExtraError("to_frame needs pandas. Run: pip install pandas") from error
        return pd.DataFrame(self._columns()).set_index(["term"] if self.outputs is None else ["output", "term"])

    def _cells(self, most: int | None) -> tuple[list[list[str]], list[bool]]:
        """The header and rows as text, and which columns hold numbers."""
        letter, tail = "z" if self.degrees_of_freedom is None else "t", (1 - self.confidence) / 2
        titles = {"std_error": "std error", "statistic": letter, "p_value": "p", "remark": ""}
        titles |= {"lower": f"{100 * tail:.4g}%", "upper": f"{100 - 100 * tail:.6g}%"}
        columns, numeric = [], []
        for name, values in self._columns().items():
            numeric.append(isinstance(values, np.ndarray))
            cells = (_number(value, name) if numeric[-1] else inert(value) for value in values[:most])
            columns.append([titles.get(name, name), *cells])
        return [list(row) for row in zip(*columns, strict=True)], numeric

    def _footer(self, most: int | None) -> list[str]:
        hidden = 0 if most is None else len(self) - most
        return [f"{hidden:,} more rows: use print or to_frame."] * (hidden > 0) + list(map(inert, self.notes))

    def _text(self, most: int | None) -> str:
        rows, numeric = self._cells(most)
        widths = [min(max(map(len, column)), 60) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join(
                cell.rjust(width) if right else cell.ljust(width)
                for cell, width, right in zip(row, widths, numeric, strict=True)
            ).rstrip()
            for row in rows
        ]
        rule = "-" * max(map(len, lines))
        return "\n".join([inert(self.title), "", lines[0], rule, *lines[1:], rule, *self._footer(most)])

    def __str__(self) -> str:
        return self._text(None)

    def __repr__(self) -> str:
        return self._text(_ROWS_SHOWN)

    def _repr_html_(self) -> str:
        rows, numeric = self._cells(_ROWS_SHOWN)

        def line(row: list[str], tag: str) -> str:
            cells = (
                f'<{tag} style="text-align:{"right" if right else "left"}">{html.escape(cell)}</{tag}>'
                for cell, right in zip(row, numeric, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        body = line(rows[0], "th") + "".join(line(row, "td") for row in rows[1:])
        title, footer = (
            html.escape(inert(self.title)),
            "<br>".join(map(html.escape, self._footer(_ROWS_SHOWN))),
        )
        # Notebooks would otherwise typeset what lies between two dollar signs.
        opening = '<div class="tex2jax_ignore mathjax_ignore">'
        return f"{opening}<p>{title}</p><table>{body}</table><p>{footer}</p></div>"


def _number(value: float, column: str) -> str:
    if np.isnan(value):
        return ""
    return format(value + 0.0, {"statistic": ".4g", "p_value": ".3g"}.get(column, ".6g"))


def summarise(model: "Model", confidence: float = 0.95) -> Summary:
    if not (isinstance(confidence, Real) and 0 < confidence < 1):
        raise InputError(f"confidence must lie between 0 and 1, such as 0.95, not {confidence!r}.")
    names, count = model.feature_names, len(model.params)
    order = np.arange(len(names))
    if model.settings.fit_intercept:
        names, order = ["(intercept)", *names], np.append(len(names), order)
    labels = list(range(count)) if model.classes is None else model.classes.tolist()
    outputs = None if count == 1 else [label for label in labels for _ in names]
    table = Summary(_title(model), names * count, outputs, model.params[:, order].ravel(), confidence=confidence)
    record = model.inference or {"unavailable": _why_none(model)}
    if "unavailable" in record:
        return replace(table, notes=(f"No standard errors. {record['unavailable']}",))
    try:
        return _with_inference(table, model, record, order)
    except (LookupError, TypeError, ValueError) as error:
        raise ModelFileError(f"The model's standard errors are damaged: {error}") from error


def _title(model: "Model") -> str:
    title = f"loss={model.loss.name}, alpha={model.alpha:.4g}"
    if model.alpha and model.settings.l1_ratio:
        kept = np.count_nonzero(model.params[:, :-1])
        title += f", l1_ratio={model.settings.l1_ratio:g}, {kept:,} non-zero coefficients"
    if model.classes is not None and len(model.classes) == 2:
        title += ", scoring {1!r} against {0!r}".format(*model.classes.tolist())
    return title


def _why_none(model: "Model") -> str:
    if model.loss.name not in LIKELIHOODS:
        return f"They are computed only for the losses {', '.join(LIKELIHOODS)}."
    if model.alpha:
        return "A penalty shrinks the coefficients, so the usual ones would mislead. Fit with alpha=0."
    return "They need all rows at once. Call fit."


def _with_inference(table: Summary, model: "Model", record: dict[str, Any], order: Any) -> Summary:
    from scipy import special

    error, status = (record[name].reshape(model.params.shape)[:, order].ravel() for name in ("std_error", "status"))
    freedom, tail = record["degrees_of_freedom"] if model.loss.quadratic else None, (1 - table.confidence) / 2
    with np.errstate(divide="ignore", invalid="ignore"):  # A perfect fit has errors of zero.
        statistic = table.coef / error
        notes = _fit_notes(model, record)
    if freedom is None:
        reach, beyond = -special.ndtri(tail), special.ndtr(-np.abs(statistic))
    else:
        reach, beyond = -special.stdtrit(freedom, tail), special.stdtr(freedom, -np.abs(statistic))
    remarks = ["" if code == Status.ESTIMATED else Status(code).name.lower() for code in status.tolist()]
    return replace(
        table,
        notes=(*notes, *(remark for code, remark in _REMARKS.items() if code in status)),
        std_error=error,
        statistic=statistic,
        p_value=2 * beyond,
        lower=table.coef - reach * error,
        upper=table.coef + reach * error,
        remarks=remarks if any(remarks) else None,
        degrees_of_freedom=freedom,
    )


def _fit_notes(model: "Model", record: dict[str, Any]) -> list[str]:
    deviance, null, freedom = record["deviance"], record["null_deviance"], record["degrees_of_freedom"]

    def listed(values: Floats) -> str:
        return ", ".join(f"{value:.6g}" for value in values)

    size = f"{record['observations']:,.10g} observations"
    if model.loss.normalised:
        total = f"Deviance {deviance.sum():.6g}, against {null.sum():.6g} without coefficients."
        return [f"{size}. {total}", "Each term's coefficients add up to zero over the classes."]
    size += f", {freedom:,.10g} residual degrees of freedom."
    if model.loss.quadratic:
        spread, explained = listed(np.sqrt(deviance / freedom)), listed(1 - deviance / null)
        perfect = ["The fit is perfect, so the errors and p-values reflect only rounding."]
        return [size, f"Residual standard deviation {spread}. R² {explained}."] + perfect * bool(
            (deviance <= 1e-24 * null).any()
        )
    return [size, f"Deviance {listed(deviance)}, against {listed(null)} without coefficients."]
