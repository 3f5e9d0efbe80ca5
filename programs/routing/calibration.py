"""From a classifier's scores to probabilities: of being out of scope, and of each label.

Both are fitted on what rows score when they are left out. Where few rows or none are out of scope, the rows of a label
stand in for them, scored with that whole label left out.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from honed.core.protocols import Weights
from honed.data.shapes import OUT_OF_SCOPE
from honed.programs.routing.kernel import Ridge
from honed.programs.routing.material import Material
from honed.programs.routing.nearest import HIDDEN, Nearest, edges
from honed.programs.routing.odds import USUAL_SCOPE, fit_scope, fit_shape, shares, sigmoid

LEAST_SHARE, UNSEEN_SHARE = 0.1, 0.02
"""The traffic that is taken to be out of scope: at least this if any rows are, and this if none is."""
MOST_LOST = 0.001
"""Of the right answers, to messages being turned away, if no row is out of scope."""
FEWEST_ROWS = 12
"""With fewer to leave out, the usual settings stand."""

_SHAPE = {Nearest: (18.0, 1.0), Ridge: (16.0, 0.6)}
_ROWS, _STAND_INS, _LABELS = 4000, 2000, 40
_WORTH = 10
"""All the stand-ins together count as this many real rows."""
_BLOCK = 256


@dataclass(frozen=True)
class Calibration:
    starts: np.ndarray
    """Where each class begins among the anchors."""
    inside: np.ndarray
    """Whether each class is in scope."""
    depth: int
    """How many of a label's nearest examples are compared with a message."""
    shape: np.ndarray
    scope: np.ndarray
    """The weight of each of the `signs` in the log-odds of being out of scope."""
    floor: float
    """A message whose `belonging` is below this is out of scope."""

    @classmethod
    def load(cls, weights: Weights) -> Self:
        inside, depth, floor = weights["labels"] != OUT_OF_SCOPE, int(weights["depth"]), float(weights["floor"])
        return cls(weights["starts"], inside, depth, weights["shape"], weights["scope"], floor)

    def arrays(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "inside"}

    def chances(self, scores: np.ndarray, cosines: np.ndarray) -> tuple[np.ndarray, float]:
        """For one message, of each class that is in scope, and of being out of it."""
        outside = float(sigmoid(self.signs(scores, cosines) @ self.scope))
        return (1 - outside) * shares(scores[self.inside], self.shape), outside

    def signs(self, scores: np.ndarray, cosines: np.ndarray) -> np.ndarray:
        """A constant, the best label's score, the mean cosine with its nearest examples, and the score of `oos`."""
        best = np.where(self.inside, scores, -np.inf).argmax()
        nearest = np.sort(cosines[self.starts[best] : self.starts[best + 1]])[-self.depth :]
        shown = nearest[nearest > HIDDEN]
        return np.array([1.0, scores[best], shown.sum() / max(len(shown), 1), scores[~self.inside].sum()])


def calibrate(
    model: Nearest | Ridge, material: Material, vectors: np.ndarray, unseen: np.ndarray, share: float | None
) -> tuple[Calibration, np.ndarray]:
    """The calibration, and the scores of the rows when left out. `unseen` marks those that tuned no encoder."""
    random, classes, inside = np.random.default_rng(0), material.classes, material.labels != OUT_OF_SCOPE
    anchors, anchored = model.anchors, vectors[model.anchors]
    depth = int(np.clip(np.median(np.bincount(classes[anchors])) // 4, 1, 10))
    usual = Calibration(edges(classes[anchors]), inside, depth, np.array(_SHAPE[type(model)]), USUAL_SCOPE, 0.5)
    usable = material.real & unseen & (np.bincount(classes)[classes] > 1)
    known, strays = (random.permutation(np.flatnonzero(usable & (inside[classes] == side))) for side in (True, False))
    seen_share, known, strays = len(strays) / max(usable.sum(), 1), known[:_ROWS], strays[:_ROWS]
    scores = model.left_out(np.concatenate([known, strays]))
    if len(known) < FEWEST_ROWS or (inside.sum() < 2 and not len(strays)):
        return usual, scores

    def signs(rows: np.ndarray, scored: np.ndarray) -> np.ndarray:
        seen: list[np.ndarray] = []
        for block in np.array_split(np.arange(len(rows)), len(rows) // _BLOCK + 1):
            cosines = np.where(anchors == rows[block, None], HIDDEN, vectors[rows[block]] @ anchored.T)
            seen += map(usual.signs, scored[block], cosines)
        return np.reshape(seen, (-1, len(USUAL_SCOPE)))

    groups = [
        (signs(strays, scores[strays]), len(strays)),
        (signs(*_stand_ins(model, inside, usable, classes)), _WORTH),
    ]
    expected = share or (max(LEAST_SHARE, seen_share) if len(strays) else UNSEEN_SHARE)
    own = signs(known, scores[known])
    scope = fit_scope(own, [each for each in groups if len(each[0])], expected)
    outside, among = sigmoid(own @ scope), scores[known][:, inside]
    right = np.flatnonzero(inside)[among.argmax(axis=1)] == classes[known]
    # Where nothing shows that any traffic is out of scope, confidence has to hold for traffic that is all in it.
    shape = fit_shape(among, right, 1.0 if share or len(strays) else 1 - outside, _SHAPE[type(model)])
    floor = 0.5
    if not (share or len(strays)):
        sure = belonging((1 - outside) * shares(among, shape).max(axis=1), outside)[right]
        # The lowest of few rows would itself turn many away.
        floor = min(np.quantile(sure, MOST_LOST) * min(len(sure) * MOST_LOST + 0.5, 1), 0.8) if len(sure) else 0.5
    return replace(usual, shape=shape, scope=scope, floor=float(floor)), scores


def belonging(best: Any, outside: Any) -> Any:
    """The probability that the best label is right, if either it or `oos` is."""
    return best / (best + outside)


def _stand_ins(
    model: Nearest | Ridge, inside: np.ndarray, usable: np.ndarray, classes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Some rows of several labels, and what they score with their own label left out."""
    random, rows, scores = np.random.default_rng(0), [np.empty(0, dtype=int)], [np.empty((0, len(inside)))]
    labels = random.permutation(np.unique(classes[usable & inside[classes]]))[:_LABELS] if inside.sum() > 1 else ()
    for label in labels:
        members, scored = model.without_class(label)
        scored[:, label] = HIDDEN
        kept = random.permutation(np.flatnonzero(usable[members]))[: _STAND_INS // len(labels)]
        rows.append(members[kept])
        scores.append(scored[kept])
    return np.concatenate(rows), np.vstack(scores)
