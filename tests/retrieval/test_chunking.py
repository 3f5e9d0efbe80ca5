import re
from bisect import bisect_left
from itertools import pairwise
from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from honed.data.documents import Document, Section
from honed.retrieval.chunking import Chunker, chunks, context, section_at
from honed.retrieval.sentences import sentences

CHUNKERS = get_args(Chunker)
PIECES = [
    "word",
    "Two",
    "Dr.",
    ".",
    "?",
    " ",
    " ",
    "\n",
    "\r\n",
    "\n\n",
    "- ",
    "| a |",
    "# ",
    "3.5",
    "。",
    '"',
    "\n```",
]
texts = st.lists(st.sampled_from([*PIECES, "\u3000", "\x0c", "x" * 140]), max_size=80).map("".join)
# Words, word pieces, and tokens that take in the space before them.
tokenizers = st.sampled_from([r"\w+|\S", r"\w{1,2}|\S", r" ?\w+|[\s\S]"])


def starts_of(text, pattern=r"\w+|\S"):
    return [match.start() for match in re.finditer(pattern, text)]


def embed(texts):
    return np.array([[1.0, 0.0] if "cat" in text else [0.0, 1.0] for text in texts])


def cut(document, size, chunker, embed=embed):
    document = Document("d", "", document) if isinstance(document, str) else document
    return [document.text[a:b] for a, b in chunks(document, starts_of(document.text), size, chunker, embed)]


def sectioned(*parts, title=""):
    """From (heading path, text) pairs, each a page."""
    text, sections = "", []
    for page, (heading, body) in enumerate(parts, start=1):
        sections.append(Section(len(text), page, heading))
        text += body + "\n\n"
    return Document("d", title, text, sections=tuple(sections))


def prose(count, subject="dog"):
    """Sentences of six tokens."""
    return " ".join(f"The {subject} ate meal {number}." for number in range(count))


@pytest.mark.parametrize("chunker", CHUNKERS)
@settings(max_examples=150)
@given(texts, tokenizers, st.integers(1, 30), st.booleans(), st.sets(st.integers(0, 150), max_size=6))
def test_chunks_hold_all_the_text_in_order_and_fit_their_size(chunker, text, pattern, size, code, edges):
    sections = tuple(Section(edge, heading="A > B") for edge in sorted(edges) if edge <= len(text))
    document, starts = Document("d", "A", text, sections=sections, code=code), starts_of(text, pattern)
    spans = chunks(document, starts, size, chunker, embed)
    covered = {offset for a, b in spans for offset in range(a, b)}
    assert all(offset in covered for offset, character in enumerate(text) if not character.isspace())
    assert all(text[a:b] == text[a:b].strip() != "" for a, b in spans)
    assert all(bisect_left(starts, b) - bisect_left(starts, a) <= size for a, b in spans)
    assert all(a < c and b < d and (b <= c or chunker == "fixed") for (a, b), (c, d) in pairwise(spans))
    assert all(isinstance(context(document, span), str) for span in spans)


@pytest.mark.parametrize("chunker", CHUNKERS)
@pytest.mark.parametrize("text", [prose(40), "word " * 240, prose(37) + "\n\n" + prose(3)])
def test_a_text_just_over_the_size_leaves_no_scrap(chunker, text):
    sizes = [len(starts_of(chunk)) for chunk in cut(text, 224, chunker)]
    assert len(sizes) == 2 and min(sizes) >= 100


@pytest.mark.parametrize("chunker", CHUNKERS)
def test_a_long_run_that_is_one_unknown_token_is_still_cut(chunker):
    assert max(map(len, cut("x" * 200_000, 100, chunker))) <= 2000


@pytest.mark.parametrize("chunker", CHUNKERS)
def test_a_character_of_several_tokens_is_never_lost(chunker):
    assert chunks(Document("d", "", "猫犬"), [0, 0, 0, 1, 1, 1], 2, chunker, embed) == [(0, 1), (1, 2)]


def test_fixed_windows_overlap_and_keep_words_whole():
    text = " ".join(f"w{number:03}" for number in range(300))
    spans = chunks(Document("d", "", text), starts_of(text, r"\w\w"), 61, "fixed", embed)
    assert all(len(word) == 4 for a, b in spans for word in text[a:b].split())
    assert {len(text[c:b].split()) for (_, b), (c, _) in pairwise(spans)} == {5}


@pytest.mark.parametrize("chunker", CHUNKERS[1:])
def test_sentences_that_fit_stay_whole(chunker):
    text = f"Yes. It {'ran ' * 17}on. {prose(9)}"
    assert all(chunk.endswith(".") for chunk in cut(text, 20, chunker))


def test_recursive_chunks_are_whole_paragraphs_where_those_fit():
    paragraphs = [prose(2), prose(3), prose(4), prose(5)]
    assert cut("\n\n".join(paragraphs), 40, "recursive") == ["\n\n".join(paragraphs[:2]), *paragraphs[2:]]


def test_structure_keeps_sections_apart_unless_they_are_tiny():
    parts = [("A", "# A\n\n" + prose(3)), ("B", "# B\n\nSee C."), ("C", "# C\n\n" + prose(3))]
    assert cut(sectioned(*parts), 100, "structure") == [parts[0][1], f"{parts[1][1]}\n\n{parts[2][1]}"]


def test_a_heading_stays_with_its_text_even_across_a_page():
    document = sectioned(("", prose(4)), ("A", "# A"), ("A > B", "## B"), ("A > B", "word " * 90))
    first, second, *_ = cut(document, 40, "structure")
    assert first == prose(4) and second.startswith("# A\n\n## B\n\nword")


def test_tables_are_cut_between_rows_and_later_chunks_get_the_header():
    rows = ["| Name | Price |", "|---|---|", *(f"| Item {number}. Red | {number} |" for number in range(30))]
    document = sectioned(("Shop > Prices", "## Prices\n\n" + "\n".join(rows) + "\n\n" + prose(8)), title="Shop")
    first, *middle, last = chunks(document, starts_of(document.text), 50, "structure", embed)
    assert middle and all(set(document.text[a:b].split("\n")) <= set(rows) for a, b in middle)
    assert {context(document, span) for span in middle} == {"Prices\n| Name | Price |"}
    assert (context(document, first), context(document, last)) == ("", "Prices")


def test_fenced_code_is_cut_between_lines_and_its_comments_are_not_headings():
    lines = ["```python", *(f"# Step {number}. Go on\nrun({number})" for number in range(20)), "```"]
    text = "\n".join(lines)
    assert "\n".join(cut(text, 30, "structure")) == text


@pytest.mark.parametrize("chunker", ["sentence", "recursive", "structure"])
def test_source_code_is_cut_between_functions(chunker):
    functions = [f"def f{number}():\n    # Add. Then go\n    x = 1\n\n    return x" for number in range(4)]
    assert cut(Document("d", "", "\n\n".join(functions), code=True), 27, chunker) == functions


def test_semantic_chunks_end_where_the_subject_changes():
    parts = [prose(3, "cat"), prose(7), prose(4, "cat")]
    assert cut(" ".join(parts), 50, "semantic") == parts


def test_nothing_is_embedded_unless_a_semantic_cut_is_needed():
    assert cut(prose(3), 50, "semantic", embed=None) == [prose(3)]
    assert all(cut(prose(30), 50, chunker, embed=None) for chunker in CHUNKERS[:-1])


def test_an_offset_names_its_section():
    document = Document("d", "", "x" * 30, sections=(Section(5, 1), Section(20, 2)))
    assert [section_at(document, offset).page for offset in (0, 5, 19, 20, 29)] == [None, 1, 1, 2, 2]


def test_sentences_end_where_a_reader_would_end_them():
    parts = [
        "# VPN",
        "Ask Dr. Li about v1.2, e.g. on\nMonday.",
        "It costs $3.50!",
        "1. Open it.",
        "- Wait",
        "| a. B | c |",
    ]
    text = "{}\n{} {}\n\n{}\n{}\n{}\n".format(*parts)
    assert [text[a:b] for a, b in sentences(text)] == parts


@pytest.mark.parametrize(
    "parts",
    [
        ["Wir öffnen am 3. Mai, z. B. Halle Nr. 4. ", "Er sagte: „Gut.“ ", "Seit dem 19. Jahrhundert, d. h. Jahre."],
        ["La Sra. Ruiz vive en EE. UU. desde 2020. ", "¿Dónde? ", "¡Aquí!"],
        ["他说：「好。」", "真的吗？！", "iPhone很贵。", "「はい。」と言った。"],
        ["यह घर है। ", "वह बड़ा है।"],
        ["I am 30. ", "She is 31."],
    ],
)
def test_sentences_end_rightly_in_other_languages(parts):
    text = "".join(parts)
    assert [text[a:b] for a, b in sentences(text)] == [part.strip() for part in parts]
