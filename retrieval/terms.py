"""The terms that BM25 matches on."""

import re
import threading
import unicodedata

import Stemmer
from bm25s.stopwords import STOPWORDS_EN

VERSION = 1
"""Saved with an index: terms made another way would silently match nothing."""

_WORD = re.compile(r"[^\W_]+")
_STOPWORDS = frozenset(STOPWORDS_EN)
_local = threading.local()


def terms(text: str) -> list[str]:
    if not hasattr(_local, "stemmer"):
        # A stemmer is not safe to share between threads.
        _local.stemmer = Stemmer.Stemmer("english")
    words = _WORD.findall(unicodedata.normalize("NFKC", text).casefold())
    return _local.stemmer.stemWords([word for word in words if word not in _STOPWORDS])
