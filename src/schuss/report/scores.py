"""Scores of a model beside its constant baseline, summed over batches in bounded memory."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from schuss.data.block import Floats
from schuss.errors import InputError
from schuss.model.fitted import Model
from schuss.model.metrics import METRICS

SAMPLE_ROWS = 1_000_000
MOST_CONFUSED_CLASSES = 30

TITLES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "roc_auc": "ROC AUC",
    "log_loss": "log loss",
    "brier": "Brier score",
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "mean absolute error",
    "loss": "mean loss",
}


class Sample(NamedTuple):
    """Rows for ROC AUC and for pictures. With classes, `observed` is 1 where the forecast came true."""

    forecast: Floats  # A mean, the positive class's score, or the top class's probability.
    observed: Floats
    weight: Floats


class Scorecard:
    """Scores are exact, but for ROC AUC beyond `SAMPLE_ROWS` rows, which comes from a random sample."""

    def __init__(self, model: Model) -> None:
        self.model, self.rows, self.unlabelled, self.weight = model, 0, 0, 0.0
        self.totals: dict[str, Counter[str]] = {"model": Counter(), "baseline": Counter()}
        classes = 0 if model.classes is None else len(model.classes)
        self.class_weights = np.zeros(classes)
        self.class_hits = {side: np.zeros(classes) for side in self.totals}
        self.confusion = np.zeros((classes, classes)) if 0 < classes <= MOST_CONFUSED_CLASSES else None
        self.target_mean, self.target_squares = np.zeros(len(model.params)), np.zeros(len(model.params))
        self._sampled: list[Floats] = []
        self._share_sampled, self._random = 1.0, np.random.default_rng(0)

    def add(self, y: Floats, z: Floats, weight: Floats | None = None, offset: Floats | None = None) -> None:
        """Count a batch of encoded targets and scores. `z` includes `offset`, which the baseline gets too."""
        self.rows += len(y)
        weight = np.ones(len(y)) if weight is None else weight
        if not weight.any():
            return
        constant = np.zeros_like(z) + self.model.baseline
        constant += 0 if offset is None else offset.reshape(len(z), -1)
        with np.errstate(over="ignore", invalid="ignore"):
            self._add_side("model", y, z, weight)
            self._add_side("baseline", y, constant, weight)
            self._add_targets(y, weight)
            self._add_sample(y, z, weight)
        self.weight += float(weight.sum())

    def _summed_metrics(self) -> list[str]:
        if self.model.classes is None:
            return ["rmse", "mae"] + ["loss"] * (not self.model.loss.quadratic)
        return ["accuracy", "loss"] + ["brier"] * self.model.loss.probabilistic

    def _add_side(self, side: str, y: Floats, z: Floats, weight: Floats) -> None:
        for name in self._summed_metrics():
            self.totals[side].update({name: weight @ METRICS[name].per_row(self.model, y, z)})
        if self.model.classes is not None:
            actual, predicted = y[:, 0].astype(np.intp), self.model.class_numbers(z)
            self.class_hits[side] += np.bincount(actual, weight * (actual == predicted), len(self.class_weights))
            if side == "model" and self.confusion is not None:
                np.add.at(self.confusion, (actual, predicted), weight)

    def _add_targets(self, y: Floats, weight: Floats) -> None:
        if self.model.classes is not None:
            self.class_weights += np.bincount(y[:, 0].astype(np.intp), weight, len(self.class_weights))
            return
        mean = y[0] + np.average(y - y[0], axis=0, weights=weight)  # Exact for a constant target.
        shift, share = mean - self.target_mean, weight.sum() / (weight.sum() + self.weight)
        self.target_squares += weight @ np.square(y - mean) + shift**2 * self.weight * share
        self.target_mean += shift * share

    def _add_sample(self, y: Floats, z: Floats, weight: Floats) -> None:
        """Each row draws a key. Halving the share of keys that are kept thins all batches alike."""
        model, observed = self.model, y[:, 0]
        if model.classes is None:
            forecast = model.loss.link.to_mean(z[:, 0])
        elif len(model.classes) == 2:
            forecast = z[:, 0]
        else:
            forecast = (model.probabilities(z) if model.loss.probabilistic else z).max(axis=1)
            observed = model.class_numbers(z) == observed
        rows = np.column_stack([forecast, observed, weight, self._random.random(len(y))])
        self._sampled.append(rows[rows[:, -1] < self._share_sampled])
        while sum(map(len, self._sampled)) > SAMPLE_ROWS:
            self._share_sampled /= 2
            self._sampled = [rows[rows[:, -1] < self._share_sampled] for rows in self._sampled]

    def sample(self) -> Sample:
        return Sample(*np.concatenate(self._sampled).T[:-1])

    def summary(self) -> dict[str, Any]:
        """The row counts, and the scores of the model and of the baseline, as JSON values."""
        if not self.weight:
            raise InputError("There is nothing to score: no row has both a target and a weight above zero.")
        counts = {"rows": self.rows, "rows_without_target": self.unlabelled}
        return counts | {"scores": self._scores("model"), "baseline": self._scores("baseline")}

    def _scores(self, side: str) -> dict[str, float]:
        model, totals = self.model, self.totals[side]
        scores = {name: METRICS[name].finish(total / self.weight) for name, total in totals.items()}
        if model.loss.name == "log_loss":
            scores["log_loss"] = scores.pop("loss")
        if model.classes is None:
            variation = self.target_squares.mean()
            scores["r2"] = 1 - totals["rmse"] / variation if variation else np.nan
        else:
            seen = self.class_weights > 0
            scores["balanced_accuracy"] = (self.class_hits[side][seen] / self.class_weights[seen]).mean()
            if len(model.classes) == 2:
                scores["roc_auc"] = _roc_auc(self.sample()) if side == "model" else 0.5
        return {name: float(scores[name]) for name in TITLES if name in scores}


def _roc_auc(sample: Sample) -> float:
    """The chance that a positive row outscores a negative one; a tie counts half."""
    ranks = np.unique(sample.forecast, return_inverse=True)[1]
    positive = np.bincount(ranks, sample.weight * sample.observed)
    negative = np.bincount(ranks, sample.weight * (1 - sample.observed))
    pairs = positive.sum() * negative.sum()
    return float(positive @ (negative.cumsum() - negative / 2) / pairs) if pairs else np.nan
