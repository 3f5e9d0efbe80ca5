"""Telling a text's language from its script and its commonest words."""

import re
import unicodedata
from collections import Counter
from functools import cache

CJK = "cjk"
"""Chinese, Japanese, Korean, Thai and their neighbours, which are matched by characters and not by stems."""

UNSPACED = (
    r"\u0e01-\u0e4e\u0e81-\u0ecd\u1000-\u103f\u1780-\u17d3"  # Thai, Lao, Burmese, Khmer
    r"\u3005-\u3007\u3041-\u3096\u30a1-\u30fa\u30fc\uac00-\ud7a3"  # Kana, Hangul
    r"\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"  # Han
)
"""The letters of scripts in which spaces do not part words, for a character class."""


def _words(listed: str) -> tuple[str, ...]:
    return tuple(listed.split())


@cache
def common_words() -> dict[str, tuple[str, ...]]:
    """Of two languages that fit a text equally, the earlier is chosen."""
    from bm25s import stopwords

    return {
        "english": stopwords.STOPWORDS_EN_PLUS,
        "german": (*stopwords.STOPWORDS_GERMAN, *_words("wer wen wem wessen wann warum wurde wurden")),
        "spanish": (
            *stopwords.STOPWORDS_SPANISH,
            *_words("cuál cuáles cómo cuándo dónde quién quiénes cuánto cuántos cuántas"),
        ),
        "french": (*stopwords.STOPWORDS_FRENCH, *_words("cette quel quelle quels quelles quoi")),
        "portuguese": stopwords.STOPWORDS_PORTUGUESE,
        "italian": stopwords.STOPWORDS_ITALIAN,
        "dutch": stopwords.STOPWORDS_DUTCH,
        "swedish": stopwords.STOPWORDS_SWEDISH,
        "danish": stopwords.STOPWORDS_DANISH,
        "norwegian": stopwords.STOPWORDS_NORWEGIAN,
        "turkish": stopwords.STOPWORDS_TURKISH,
        "russian": stopwords.STOPWORDS_RUSSIAN,
        "finnish": _words("ja on ei että se oli ovat tai kun mutta myös joka sekä jos kuin tämä ole hän sen niin"),
        "hungarian": _words("a az és hogy nem egy is van meg vagy ez azt volt csak mint már kell de ha"),
        "indonesian": _words("yang dan di dengan untuk dari ini itu pada adalah tidak dalam akan ke atau oleh juga"),
        "romanian": _words("și în de la cu pe este care din pentru nu un o se sau sunt că să mai fost"),
    }


_SAMPLE = 1500
_BY_SCRIPT = {
    "ARABIC": "arabic",
    "ARMENIAN": "armenian",
    "CYRILLIC": "russian",
    "DEVANAGARI": "hindi",
    "GREEK": "greek",
    "TAMIL": "tamil",
}
_UNSPACED = re.compile(f"[{UNSPACED}]")
_BEYOND_LATIN = re.compile(r"[\u0370-\u1dff]")
_PUNCTUATION = ".,;:!?¿¡\"'“”„«»()*"


def language_of(text: str) -> str:
    """A stemmer's name, or `CJK`. It is "english" when nothing shows another, as in code or figures."""
    sample = _sample(text)
    return _by_script(sample) or _by_words(sample)


def _sample(text: str) -> str:
    """From three places, since a long text may open with a licence or an abstract in another language."""
    if len(text) <= _SAMPLE:
        return text
    return " ".join(text[start : start + _SAMPLE // 3] for start in (0, len(text) // 3, len(text) * 2 // 3))


def _by_script(sample: str) -> str | None:
    if sample.isascii():
        return None
    letters = sum(map(str.isalpha, sample))
    # One such character says as much as several Latin letters.
    if len(_UNSPACED.findall(sample)) * 4 > letters:
        return CJK
    scripts = Counter(unicodedata.name(letter, "").partition(" ")[0] for letter in _BEYOND_LATIN.findall(sample))
    return next((_BY_SCRIPT.get(script) for script, count in scripts.most_common(1) if count * 2 > letters), None)


@cache
def _telling_words() -> tuple[dict[str, frozenset[str]], frozenset[str]]:
    """Each language's, and all of them."""
    own = {language: frozenset(word for word in words if len(word) > 1) for language, words in common_words().items()}
    return own, frozenset[str]().union(*own.values())


def _by_words(sample: str) -> str:
    own, known = _telling_words()
    words = [word.strip(_PUNCTUATION) for word in sample.lower().split()]
    counts = Counter(word for word in words if word in known)
    if len(counts.keys() - own["english"]) < 2:
        return "english"
    found = {language: common.intersection(counts) for language, common in own.items()}
    # Repeats count for little, or a variable named `de` and a list of "et al." would be languages.
    scores = {language: sum(min(counts[word], 3) for word in seen) for language, seen in found.items()}
    best = max(scores, key=scores.__getitem__)
    telling = found[best] - own["english"]
    return best if len(telling) >= 2 and scores[best] >= 0.08 * len(words) else "english"
