"""The two small models that turn a classifier's scores into probabilities, and their fitting."""

from collections.abc import Sequence
from typing import Any

import numpy as np

USUAL_SCOPE = np.array([5.0, 0.0, -25.0, 0.0])
"""A message whose cosine with its label's examples is 0.2 is as likely out of scope as not."""

_SCOPE_PULL, _SHAPE_PULL = 0.01, 2.0
"""Towards the usual settings, since a few rows can often be told apart perfectly, and would teach certainty."""


def shares(scores: np.ndarray, shape: Sequence[float] | np.ndarray) -> np.ndarray:
    """A softmax of the scores to a power. Under 1, the same lead counts for more between two low scores."""
    scale, power = shape
    logits = scale * np.maximum(scores, 1e-3) ** power
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def sigmoid(odds: Any) -> Any:
    return np.exp(-np.logaddexp(0, -odds))


def fit_shape(scores: np.ndarray, right: np.ndarray, within: Any, usual: Sequence[float]) -> np.ndarray:
    """The scale and power under which `within` times the best label's share best foretells whether it is right."""
    from scipy.optimize import minimize

    def loss(logs: np.ndarray) -> float:
        sure = within * shares(scores, np.exp(logs)).max(axis=1)
        return -np.log(np.where(right, sure, 1 - sure) + 1e-4).sum() + _SHAPE_PULL * np.square(logs - start).sum()

    start = np.log(usual)
    corners = start + np.array([[0, 0], [0.3, 0], [0, -0.3]])
    options = {"initial_simplex": corners, "xatol": 0.01, "fatol": 0.05}
    return np.exp(minimize(loss, start, method="Nelder-Mead", options=options).x)


def fit_scope(known: np.ndarray, strays: Sequence[tuple[np.ndarray, int]], share: float) -> np.ndarray:
    """Logistic regression. The groups of strays, each of a given worth, are together `share` of all rows."""
    from scipy.optimize import minimize

    worth = sum(each for _, each in strays)
    signs = np.vstack([known, *(rows for rows, _ in strays)])
    parts = [(len(known), 1 - share), *((len(rows), share * each / worth) for rows, each in strays)]
    weights = np.concatenate([np.full(count, part * len(known) / count) for count, part in parts])
    outside, pull = np.arange(len(signs)) >= len(known), _SCOPE_PULL * np.array([0, 1, 1, 1])

    def loss(scope: np.ndarray) -> tuple[float, np.ndarray]:
        odds, away = signs @ scope, scope - USUAL_SCOPE
        value = weights @ (np.logaddexp(0, odds) - outside * odds) + pull @ np.square(away) / 2
        return value, signs.T @ (weights * (sigmoid(odds) - outside)) + pull * away

    return minimize(loss, USUAL_SCOPE, jac=True, bounds=[(None, None), (None, 0), (None, 0), (0, None)]).x
