"""One dense gradient pass against the limit that memory sets."""

from functools import partial

from benchmarks import fits
from benchmarks.racing import Race, on_threads


def gradient_pass(name, options):
    from schuss.model.settings import Settings
    from schuss.threads import single_threaded_blas
    from schuss.training.dataset import in_memory
    from schuss.training.problem import pose

    work = fits.load(name)
    settings = Settings.for_task("classification", alpha=work.alpha, penalty_scale=None)
    objective = pose(in_memory(work.X, work.y, settings), settings).objective(work.alpha)
    point = objective.start() + 1e-3  # Zeros could take a short cut.
    numbers = work.X.reshape(-1)

    def ours():
        with single_threaded_blas():
            return objective.evaluate(point)

    reads = on_threads("one read of X by BLAS", lambda: numbers @ numbers)
    return Race(fits.describe(work), ours, reads, 1 / 1.5)


CASES = {f"pass_{name}": partial(gradient_pass, name) for name in ("tall", "raw_table", "wide")}
