"""Stochastic solvers against scikit-learn's own."""

from functools import partial

from sklearn.linear_model import SGDClassifier

from benchmarks import fits, peers, shapes
from benchmarks.fits import fit_case
from benchmarks.racing import Contender, Race

ROWS = 200  # Calls in one timing of `partial_fit`.


def epoch(name, options):
    work = fits.load(name)
    tuned = fits.Tuned(fits.fit_problem(name, work), work)

    def ours():
        from schuss import SGD

        return fits.estimator(work, solver=SGD(batch_size=1, max_epochs=1), tol=None).fit(work.X, work.y)

    def theirs():
        return SGDClassifier("log_loss", alpha=work.alpha, max_iter=1, tol=None).fit(work.X, work.y)

    def note(row):
        return f"the peer's gap is {row['peer_gap']:.0e}" if "peer_gap" in row else ""

    peer = Contender("scikit-learn SGDClassifier", theirs, 1)
    return Race(fits.describe(work), ours, [peer], 3, tuned.gap, note=note)


def one_row(name, options):
    work = fits.load(name)
    rows = [(work.X[i : i + 1], work.y[i : i + 1]) for i in range(ROWS)]

    def learn(model):
        model.partial_fit(work.X[-100:], work.y[-100:], classes=[0.0, 1.0])
        return lambda: [model.partial_fit(X, y) for X, y in rows]

    peer = Contender("scikit-learn SGDClassifier", learn(SGDClassifier("log_loss", alpha=work.alpha)), 1)
    shape = f"{ROWS} calls of " + fits.describe(work._replace(X=rows[0][0]))
    return Race(shape, learn(fits.estimator(work)), [peer], 5)


saga = partial(fit_case, solvers=[peers.SAGA], solver="saga")
CASES = {f"epoch_{name}": partial(epoch, name) for name in ("workshop", "tall", "wide", "text", "clicks")} | {
    "saga_workshop": saga("saga_workshop", data="workshop"),
    "saga_table": saga("saga_table", shapes.binary(200_000, 30)),
    "saga_sparse": saga("saga_sparse", shapes.POSTS, data="posts"),
    "partial_fit_dense": partial(one_row, "workshop"),
    "partial_fit_sparse": partial(one_row, "text"),
}
