from pathlib import Path

import pytest
from PIL import Image
from reportlab.lib.pdfencrypt import StandardEncryption
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

from honed.data.corpus import read_corpus


def save(name, *pages, **options):
    """Each page is a list of (x, y, text), with a font size if it is not 10, or of functions that draw."""
    canvas = Canvas(name, **options)
    for page in pages:
        for each in page:
            if callable(each):
                each(canvas)
            else:
                canvas.setFont("Courier", each[3] if each[3:] else 10)
                canvas.drawString(*each[:3])
        canvas.showPage()
    canvas.save()


def column(x, y, *lines):
    return [(x, y - 12 * number, line) for number, line in enumerate(lines)]


def read(*pages):
    save("a.pdf", *pages)
    return read_corpus(Path("a.pdf")).documents[0]


def scan(canvas):
    canvas.drawImage(ImageReader(Image.new("L", (4, 4))), 0, 0, 595, 842)


@pytest.mark.parametrize("turned", [False, True])
def test_two_columns_are_read_one_after_the_other_however_they_were_drawn(turned):
    left = column(
        60,
        500,
        "Staff who travel for work may ask",
        "to have all of their costs reim-",
        "bursed within a month of the trip",
    )
    right = column(
        290,
        500,
        "if they keep receipts. Any long-",
        "term stay needs a long-term visa,",
        "which the desk will arrange.",
    )
    turn = [lambda canvas: (canvas.translate(595, 0), canvas.rotate(90))] * turned
    document = read([*turn, (200, 540, "Travel and its costs", 18), *sorted(left + right, key=lambda each: -each[1])])
    assert document.text == (
        "# Travel and its costs\n\nStaff who travel for work may ask to have all of their costs reimbursed within a "
        "month of the trip if they keep receipts. Any long-term stay needs a long-term visa, "
        "which the desk will arrange."
    )


def test_running_headers_and_page_numbers_go_and_each_page_is_a_section():
    pages = [
        [(60, 800, "Acme handbook"), (60, 700, f"Rule {name} applies."), (280, 40, f"Page {number} of 3")]
        for number, name in enumerate("ABC", start=1)
    ]
    pages[0].append((60, 740, "Rules", 16))
    document = read(*pages)
    assert document.text == "# Rules\n\nRule A applies.\n\nRule B applies.\n\nRule C applies."
    assert [(each.page, each.heading) for each in document.sections] == [(1, "Rules"), (2, "Rules"), (3, "Rules")]


def test_lines_that_differ_by_a_number_are_not_taken_for_headers():
    document = read(*([(60, 800, f"Invoice {n}"), (60, 700, f"Total: {n}"), (60, 600, "x" * n)] for n in (1, 2, 3)))
    assert all(f"Invoice {n}" in document.text and f"Total: {n}" in document.text for n in (1, 2, 3))


def test_a_sentence_that_runs_over_a_page_is_kept_whole():
    first = column(60, 100, "Every laptop is replaced after it", "has been in use for three consec-")
    document = read(first, column(60, 780, "utive years. Phones are not."))
    assert document.text.split("\n\n") == [
        "Every laptop is replaced after it has been in use for three consecutive years.",
        "Phones are not.",
    ]


@pytest.mark.parametrize("ruled", [False, True])
def test_tables_become_rows_with_empty_cells_in_place(ruled):
    rows = [("Plan", "Seats", "Fee"), ("Free", "", "0"), ("Pro team", "10", "90")]
    page = [(65 + 100 * x, 686 - 20 * y, text) for y, row in enumerate(rows) for x, text in enumerate(row)]
    grid = [lambda canvas: canvas.grid([60, 160, 260, 360], [700, 680, 660, 640])] * ruled
    assert read(page + grid).text == "| Plan | Seats | Fee |\n| Free |  | 0 |\n| Pro team | 10 | 90 |"


def test_scans_and_locked_files_are_named_and_what_has_text_is_kept():
    words = [(60, 700, "Some words.")]
    save("locked.pdf", words, encrypt=StandardEncryption("user", "owner"))
    save("no-copying.pdf", words, encrypt=StandardEncryption("", "owner", canCopy=0))
    save("mixed.pdf", words, [scan], [])
    save("scan.pdf", [scan])
    Path("torn.pdf").write_text("%PDF-1.4")
    corpus = read_corpus(Path())
    assert [each.id for each in corpus.documents] == ["mixed.pdf", "no-copying.pdf"]
    assert {each.file: each.reason.split(". ")[0] for each in corpus.skipped} == {
        "locked.pdf": "It is encrypted",
        "mixed.pdf": "Page 2 has no text layer, as in a scan",
        "scan.pdf": "It has no text layer, as in a scan",
        "torn.pdf": "It is damaged, or not a PDF",
    }
