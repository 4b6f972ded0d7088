"""Tensors that stay on a GPU, against PyTorch's L-BFGS and scikit-learn's array-API path."""

import os
from functools import partial
from types import SimpleNamespace

import numpy as np
import sklearn

from benchmarks import fits, large, peers, shapes
from benchmarks.isolation import Skip


def torch_lbfgs(X, y, alpha, tol):
    import torch

    coef, intercept = (X.new_zeros(size, requires_grad=True) for size in (X.shape[1], 1))
    optimiser = torch.optim.LBFGS(
        [coef, intercept],
        max_iter=2000,
        tolerance_grad=tol,
        tolerance_change=0,
        line_search_fn="strong_wolfe",
    )

    def closure():
        optimiser.zero_grad()
        losses = torch.nn.functional.binary_cross_entropy_with_logits(X @ coef + intercept, y, reduction="none")
        # A float32 mean is too coarse for the line search near a gap of 1e-6.
        value = losses.mean(dtype=torch.float64) + alpha / 2 * coef.double().square().sum()
        value.backward()
        return value

    optimiser.step(closure)
    return SimpleNamespace(coef_=coef.detach(), intercept_=intercept.detach())


def on_host(model):
    """Copying the coefficients back also waits for the device to finish."""
    import torch

    fitted = {name: torch.as_tensor(getattr(model, name)).cpu().numpy() for name in ("coef_", "intercept_")}
    return SimpleNamespace(**fitted)


def tensors(options, device="cuda", rows=10_000_000):
    large.require("torch")
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        raise Skip("no CUDA device")
    if os.environ.get("SCIPY_ARRAY_API") != "1":
        raise Skip("run this suite alone with SCIPY_ARRAY_API=1, which scikit-learn's array-API path needs")
    make = shapes.binary(rows, 100, columns=shapes.stored_as(np.float32))
    work = fits.load(f"tensors_{rows}", make, options.retune)
    X, y = (torch.asarray(array, dtype=torch.float32, device=device) for array in work[:2])

    def array_api(tol):
        with sklearn.config_context(array_api_dispatch=True):
            return peers.LBFGS.make(work, tol, 1).fit(X, y)

    def prepare(peer, tol, threads):
        if peer is peers.NEWTON:
            return lambda: peer.make(work, tol, 1).fit(work.X, work.y)
        return lambda: on_host(peer.make(tol))

    solvers = [
        peers.Peer("torch", "L-BFGS", partial(torch_lbfgs, X, y, work.alpha), threaded=False),
        peers.Peer("scikit-learn", "lbfgs, array API", array_api, threaded=False),
    ]
    name = torch.cuda.get_device_name() if device == "cuda" else device
    problem = fits.fit_problem(f"tensors on {name}", work, solvers)._replace(prepare=prepare, forks=False)
    race = fits.Tuned(problem, work, options.retune).race(
        options, lambda: on_host(fits.estimator(work).fit(X, y)), 3, warm_peers=True
    )
    return race._replace(shape=f"{race.shape} float32 on {name}")


CASES = {"tensors": tensors}
