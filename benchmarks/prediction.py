"""Scoring many rows and one row."""

from functools import partial

from benchmarks import fits, peers, shapes
from benchmarks.racing import Race, on_threads

TRAINING_ROWS = 2000


def prediction(name, method, options, *, one_row=False, convert=fits.as_is):
    work = fits.load(name)
    asked = work._replace(X=work.X[:1]) if one_row else work
    X, few = convert(asked.X), work._replace(X=work.X[:TRAINING_ROWS], y=work.y[:TRAINING_ROWS], alpha=1e-3)

    def scoring(model):
        return partial(getattr(peers.fit(model, convert(few.X), few), method), X)

    theirs = peers.ridge("auto", few, 1e-3, 1) if work.loss == "squared" else peers.LBFGS.make(few, 1e-3, 1)
    contenders = on_threads("scikit-learn", scoring(theirs))[: 1 if one_row else 2]
    return Race(fits.describe(asked), scoring(fits.estimator(few)), contenders, 3 if one_row else 1)


CASES = {
    "predict_ridge": partial(prediction, "ridge", "predict"),
    **{
        f"{method}_{name}": partial(prediction, name, method)
        for name in ("tall", "wide", "text", "softmax")
        for method in ("predict", "predict_proba")
    },
    "predict_pandas": partial(prediction, "tall", "predict", convert=shapes.frame("pandas")),
    "predict_row": partial(prediction, "workshop", "predict", one_row=True),
    "predict_row_ridge": partial(prediction, "ridge", "predict", one_row=True),
    "predict_row_pandas": partial(prediction, "tall", "predict", one_row=True, convert=shapes.frame("pandas")),
    **{
        f"predict_proba_row_{name}": partial(prediction, name, "predict_proba", one_row=True)
        for name in ("workshop", "text", "softmax")
    },
}
