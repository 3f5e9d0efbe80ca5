"""Finding the topics among messages, with no count given, and a name for each."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import count, pairwise

import numpy as np

from honed.data.stand_ins import PLACEHOLDER
from honed.retrieval.clustering import unit
from honed.retrieval.terms import stems

MOST_LINKED = 4000
"""Rows that the tree is built on, which takes memory in their square. The others join the nearest group."""
MOST_GROUPS = 300
SMALLEST = 3

_ROWS_A_GROUP = 5
_NEARLY = 0.95
_WORD = re.compile(r"(?<![\w'’])[^\W\d_]{3,20}(?:-[^\W\d_]{2,10})?(?![\w'’])")
_PLAIN = frozenset(
    stems(
        "about after again all also any anyone anything back been before being but can cannot could did does doing "
        "done else even ever every from get getting give going got had has have hello help her here him his how just "
        "keep know last let like look make many may more much must need new next now off one only other our out over "
        "please possible really right said say see she should since some someone something soon still sure take tell "
        "than thank them thing think though three time today too try two use very want was way week were what when "
        "where which while who why without would yesterday yet you your long mine able day morning err ahead gone went"
    )
)


def cluster(vectors: np.ndarray) -> np.ndarray:
    """A group's number for each unit vector: the fewest groups whose silhouette is nearly the best."""
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(vectors) < 2 * _ROWS_A_GROUP:
        return np.zeros(len(vectors), dtype=int)
    sample = vectors[np.sort(np.random.default_rng(0).permutation(len(vectors))[:MOST_LINKED])]
    tree = linkage(_smoothed(sample), "ward")
    counts = np.unique(np.geomspace(2, min(len(sample) // _ROWS_A_GROUP, MOST_GROUPS), 40).round())
    cuts = [fcluster(tree, each, "maxclust") - 1 for each in counts]
    scores = np.array([silhouettes(sample, each).mean() for each in cuts])
    centres = unit(_sums(sample, cuts[int(np.argmax(scores >= scores.max() - (1 - _NEARLY) * abs(scores.max())))]))
    for _ in range(3):
        groups = (vectors @ centres.T).argmax(axis=1)
        centres = unit(_sums(vectors, groups)[np.bincount(groups) >= SMALLEST])
    return np.unique((vectors @ centres.T).argmax(axis=1), return_inverse=True)[1]


def silhouettes(vectors: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """From -1 to 1, how much nearer each is to its own group than to the next. Sums stand in for all the pairs."""
    sizes, rows = np.bincount(groups), np.arange(len(groups))
    if len(sizes) < 2:
        return np.zeros(len(groups))
    totals = vectors @ _sums(vectors, groups).T
    own = 1 - (totals[rows, groups] - 1) / np.maximum(sizes[groups] - 1, 1)
    totals[rows, groups] = -np.inf
    other = 1 - (totals / sizes).max(axis=1)
    return np.where(sizes[groups] > 1, (other - own) / np.maximum(np.maximum(own, other), 1e-6), 0.0)


def _smoothed(vectors: np.ndarray) -> np.ndarray:
    """Each as the mean of its nearest few, which evens out the accidents of wording."""
    size = min(max(len(vectors) // 250, 4), 10)
    blocks = (vectors[at : at + 500] @ vectors.T for at in range(0, len(vectors), 500))
    return unit(np.vstack([vectors[np.argpartition(-each, size)[:, :size]].sum(axis=1) for each in blocks]))


def _sums(vectors: np.ndarray, groups: np.ndarray) -> np.ndarray:
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(groups), dtype=vectors.dtype), (groups, np.arange(len(groups))))) @ vectors


class Namer:
    """Names a group for the words that set it apart. A word of only one message, which may be personal, is not used."""

    def __init__(self, texts: Sequence[str], taken: Collection[str]) -> None:
        self._everywhere = Counter(stem for text in texts for stem in dict(_words(text)))
        self._total, self._taken = len(texts), set(taken)

    def name(self, texts: Sequence[str], titles: Sequence[str], otherwise: str) -> str:
        """`titles` are those of the rows' pages. One that most rows share is the best name."""
        for title, rows in Counter(titles).most_common(1):
            own = "_".join([*dict(_words(title)).values()][:3])
            if 2 * rows > len(texts) and own and own not in self._taken:
                return self.unique(own)
        worded = [_words(text) for text in texts]
        shared = Counter(stem for words in worded for stem in dict(words))
        merit = {stem: n * math.log(1 + self._total / self._everywhere[stem]) for stem, n in shared.items() if n > 1}
        ranked = sorted(merit, key=lambda stem: (-merit[stem], stem))
        spellings = {
            stem: word for (stem, word), _ in Counter(w for words in worded for w in words).most_common()[::-1]
        }
        follows = Counter(pair for words in worded for pair in pairwise(stem for stem, _ in words))

        def joined(size: int) -> str:
            chosen = ranked[:size]
            if len(chosen) > 1 and follows[chosen[1], chosen[0]] > follows[chosen[0], chosen[1]]:
                chosen[:2] = chosen[1::-1]
            return "_".join(spellings[stem] for stem in chosen) or otherwise

        return self.unique(next((each for each in map(joined, (2, 3)) if each not in self._taken), joined(2)))

    def unique(self, name: str) -> str:
        free = next(each for n in count(1) if (each := f"{name}_{n}" if n > 1 else name).casefold() not in self._taken)
        self._taken.add(free.casefold())
        return free


def _words(text: str) -> list[tuple[str, str]]:
    """Each telling word, after its stem."""
    words = (each.lower().replace("-", "") for each in _WORD.findall(PLACEHOLDER.sub(" ", text)))
    return [(stem, word) for word in words for stem in stems(word)[:1] if stem not in _PLAIN]
