"""Fits gate logits to targets by damped Newton steps. Each row is a problem of its own."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .columns import Tensors

FIRST_DAMPING, LEAST_DAMPING, MOST_DAMPING = 1.0, 1e-12, 1e12


class Fit(NamedTuple):
    tensors: Tensors
    """Each row's `logits`, `value` and `error`."""
    errors: list[float]
    """The sum over the rows, at the start and after each step."""


def fit_logits(
    logits: NDArray[Any], steps: int, evaluate: Callable[[NDArray[Any], int], Tensors]
) -> Fit:
    """`evaluate(logits, step)` gives each row's `error`, and the fused outputs of its half."""
    best = {"logits": np.array(logits), **evaluate(logits, 0)}
    damping = np.full(len(logits), FIRST_DAMPING)
    errors = [float(best["error"].sum())]
    for step in range(1, steps + 1):
        moved = best["logits"] + _direction(best, damping)
        trial = {"logits": moved, **evaluate(moved, step)}
        better = trial["error"] < best["error"]
        for name, tensor in best.items():
            tensor[better] = trial[name][better]
        damping = np.where(better, damping / 5, damping * 10).clip(LEAST_DAMPING, MOST_DAMPING)
        errors.append(float(best["error"].sum()))
    return Fit({name: best[name] for name in ("logits", "value", "error")}, errors)


def _direction(at: Tensors, damping: NDArray[Any]) -> NDArray[Any]:
    """The Hessian is singular, and far from the answer indefinite. So a step takes the size of
    each eigenvalue, plus a share of the largest, and always leads downhill."""
    eigenvalues, vectors = np.linalg.eigh(at["gram"] + at["curvature"])
    sizes = np.abs(eigenvalues)
    sizes += damping[:, None] * sizes.max(axis=1, keepdims=True)
    along = np.einsum("nab,na->nb", vectors, at["gradient"])
    with np.errstate(all="ignore"):
        direction = -np.einsum("nab,nb->na", vectors, along / sizes)
    # A row with one atom, no weight or saturated gates has no curvature, and stays.
    return np.where(np.isfinite(direction).all(axis=1, keepdims=True), direction, 0)
