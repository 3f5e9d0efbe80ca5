"""Splitting prose and Markdown into sentences, as offsets into the text."""

import re
from collections.abc import Iterator

Span = tuple[int, int]

# A blank line, a line that opens a list item, table row or heading, or the line after a heading or table row.
_BLOCK_END = re.compile(r"\n(?=[ \t]*(?:\n|[-*+•>|#]|\d+[.)] ))|(?<=\|)\n|(?P<heading>^#.*)\n", re.MULTILINE)
_SENTENCE_END = re.compile(r"""(?<![.!?])[.!?]+["'”’“»«)\]*]*(?=\s)|(?P<certain>[。！？।؟]+[」』”’\uff09]*)""")
_NEXT = re.compile(r"\s*(\S)")
_NOT_AN_END = re.compile(
    r"(?:\b(?:[A-Z]|Mrs?|Ms|Dr|Prof|St|Mt|Jr|Sr|Inc|Ltd|Co|Nos?|Figs?|Gen|Rev|Vol|vs?|al|ca?|cf|approx|e\.g|i\.e"
    r"|Nr|Hr|Abs|Abb|Mio|Mrd|bzw|bspw|vgl|ggf|evtl|inkl|zzgl|sog|u\.a|d\.h"
    r"|Sra|Srta|Dra|Uds?|Avda|págs?|núm|aprox|ej|Mme|Mlle)|^\d+)\.$"
)
# Full stops that only both sides explain: "z. B.", "EE. UU.", and the German ordinals of "am 3. Mai".
_INNER_STOP = re.compile(
    r"(?<=\b[a-z])\.\s[A-ZÄ]\.|(?<=\b[du]\.\s[ah])\.|(?<=\bEE)\.\sUU|(?<=\bn)\.\sChr"
    r"|(?:(?<=\b\d)|(?<=\b\d\d))\.\s(?:Januar|Februar|März|Mai|Ju[nl]i|Oktober|Dezember|Jahrhunderts?)\b"
)
_ORDINAL = re.compile(
    r"(?<!I )\b(?:[AaIi]m|[Vv]om|[Zz]u[mr]|[Bb]eim|[Dd](?:e[mnrs]|as|ie)|[Ss]eit|bis|und)\s\d{1,2}\.$"
)


def sentences(text: str) -> list[Span]:
    """Spans that hold every character but the white space between them."""
    spans: list[Span] = []
    start = 0
    for end in [*(match.end() for match in _BLOCK_END.finditer(text)), len(text)]:
        spans += _trimmed(text, _block(text, start, end))
        start = end
    return spans


def _block(text: str, start: int, end: int) -> Iterator[Span]:
    if not text[start:end].lstrip().startswith(("|", "#")):
        for mark in _SENTENCE_END.finditer(text, start, end):
            if _ends_sentence(text, mark, start, end):
                yield start, mark.end()
                start = mark.end()
    yield start, end


def _ends_sentence(text: str, mark: re.Match[str], start: int, end: int) -> bool:
    if mark["certain"]:
        # Japanese goes on after a quotation with this particle.
        return not text.startswith(("」と", "』と"), mark.end() - 1)
    following = _NEXT.match(text, mark.end(), end)
    # A full stop with a space before it is how lower-cased corpora end a sentence.
    if following and following[1].islower() and text[mark.start() - 1] != " ":
        return False
    before = text[max(start, mark.start() - 8) : mark.end()].lstrip()
    return not (_NOT_AN_END.search(before) or _ORDINAL.search(before) or _INNER_STOP.match(text, mark.start()))


def _trimmed(text: str, spans: Iterator[Span]) -> Iterator[Span]:
    for start, end in spans:
        piece = text[start:end]
        if piece.strip():
            yield end - len(piece.lstrip()), start + len(piece.rstrip())
