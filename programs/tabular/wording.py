"""Questions, values and names as words that can be compared."""

import re
import unicodedata
from functools import lru_cache

from honed.retrieval.terms import stems

WORD = re.compile(r"\d{4}-\d\d(?:-\d\d)?(?!\d)|(?<![\w-])-?\d+(?:,\d{3})*(?:\.\d+)?(?![^\W_])|[^\W_]+")

_FILLERS = """
    a an the of in on at to for from by with is are was were be been do does did have has had what which who whose that
    there their its it me us we our i my you your s please tell show list give get find all any can could would name
    named called and as hi hello thanks currently
"""


@lru_cache(maxsize=65_536)
def plain(word: str) -> str:
    """Without case, accents or a plural's ending."""
    word = "".join(each for each in unicodedata.normalize("NFKD", word.casefold()) if not unicodedata.combining(each))
    return re.sub(r"(?<=\w\w)ies$", "y", word) if word.endswith("ies") else re.sub(r"(?<=\w\w[^su])s$", "", word)


@lru_cache(maxsize=65_536)
def stem(word: str) -> str:
    return " ".join(stems(word)) or word


def words(text: str) -> list[str]:
    return [plain(each) for each in WORD.findall(text)]


def name_words(name: str) -> list[str]:
    """`unitPrice` and `unit_price` are the same two words."""
    return words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))


FILLERS = frozenset(words(_FILLERS))
"""English words that say nothing of which query is wanted."""
