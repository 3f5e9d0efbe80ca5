import io
import json
import socket
from pathlib import Path

import docx
import pptx
import pytest
from PIL import Image, PngImagePlugin
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

from honed.core.errors import InputError
from honed.data import images
from honed.data.corpus import read_corpus
from honed.data.parsers import ocr, workers

from picturing import encoded, printed

PARKING, LUNCH = "Visitors park behind the north gate.", "Lunch is served at noon every day."


@pytest.fixture(autouse=True)
def docs():
    Path("docs").mkdir()
    Path("docs/note.md").write_text("A note.")


@pytest.fixture
def here(monkeypatch):
    """Files are parsed in this process, whose OCR models are loaded once."""
    monkeypatch.setattr(workers, "_NATIVE", ())


@pytest.fixture
def scripted(here, monkeypatch):
    """OCR that finds a sentence in any image with black in it. Returns the images that it was given."""
    asked = []

    def read(image):
        asked.append(image)
        return [ocr.Line(PARKING, 0, 300, 20, 20, False)] * (image.convert("L").getextrema()[0] < 20), image

    monkeypatch.setattr(ocr, "read", read)
    return asked


def documents(corpus=None):
    return {each.id: each for each in (corpus or read_corpus(Path("docs"))).documents if each.id != "note.md"}


def pages(document):
    ends = [*(each.start for each in document.sections[1:]), None]
    return {
        each.page: document.text[each.start : end].strip() for each, end in zip(document.sections, ends, strict=True)
    }


def test_scanned_pages_stand_among_the_others_whichever_way_up_and_under_a_stamp():
    canvas = Canvas("docs/mixed.pdf", (192, 60))
    canvas.drawString(20, 30, "This page has its own text.")
    canvas.showPage()
    canvas.drawImage(ImageReader(printed([PARKING]).rotate(180)), 0, 0, 192, 60)
    canvas.showPage()
    canvas.drawImage(ImageReader(printed([LUNCH, PARKING])), 0, 0, 192, 60)
    canvas.setFontSize(6)
    canvas.drawString(6, 4, "Scanned with an app")
    canvas.save()
    found = documents()["mixed.pdf"]
    assert [pages(found)[number] for number in (1, 2)] == ["This page has its own text.", PARKING]
    assert PARKING in pages(found)[3]
    assert [found.text[each.start : each.end].strip() for each in found.pictures] == [PARKING, pages(found)[3]]
    assert Image.open(io.BytesIO(found.pictures[0].pixels)).format == "JPEG"


def test_columns_of_a_tilted_scan_are_read_in_turn_with_no_host_contacted(here, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("A host was contacted."))
    ocr._engine.cache_clear()
    left = [
        "Staff who travel for work may ask",
        "to have all of their costs paid back",
        "within a month of coming home.",
    ]
    right = ["Receipts go to the finance team", "who check them and then pay the", "sum with the next monthly salary."]
    printed(left, right, size=(720, 200)).rotate(92, Image.BICUBIC, expand=True, fillcolor="white").save("docs/a.webp")
    assert documents()["a.webp"].text.split() == " ".join(left + right).split()


def test_a_tiff_has_pages_and_office_files_have_their_pictures_text_in_place(here):
    printed([PARKING]).convert("1").save("docs/fax.tiff", save_all=True, append_images=[printed([LUNCH])])
    report, deck, picture = docx.Document(), pptx.Presentation(), encoded(printed([LUNCH]))
    for text in ("Before.", "After."):
        report.add_paragraph(text)
        report.add_picture(io.BytesIO(picture))
        slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.add_picture(io.BytesIO(picture), 0, 0)
    report.save("docs/report.docx")
    deck.save("docs/deck.pptx")
    found = documents()
    assert pages(found["fax.tiff"]) == {1: PARKING, 2: LUNCH}
    assert found["report.docx"].text == f"Before.\n\n{LUNCH}\n\nAfter."
    assert pages(found["deck.pptx"]) == {2: LUNCH}


def test_an_image_is_taken_as_a_viewer_shows_it():
    def shown(image, kind="PNG", **options):
        return images.upright(images.opened(io.BytesIO(encoded(image, kind, **options))), 10**6)

    exif = Image.Exif()
    exif[0x0112] = 6
    assert shown(Image.new("RGB", (40, 20)), "JPEG", exif=exif).size == (20, 40)
    ink = Image.new("RGBA", (2, 1))
    ink.putpixel((1, 0), (0, 0, 0, 255))
    assert shown(ink).getpixel((0, 0)) == (255, 255, 255)
    assert shown(Image.new("1", (40, 20)), "TIFF", dpi=(200, 100)).size == (40, 40)
    deep = Image.new("I;16", (2, 1), 60_000)
    deep.putpixel((0, 0), 6000)
    assert shown(deep).getpixel((0, 0)) == (25, 25, 25)


def test_without_the_extra_scans_are_named_and_once_it_is_installed_they_are_read_once(scripted, monkeypatch):
    printed([PARKING]).save("docs/sign.png")
    printed([PARKING]).save("docs/scan.pdf")
    with monkeypatch.context() as patch:
        patch.setattr(ocr, "installed", lambda: False)
        first = read_corpus(Path("docs"))
    assert [each.file for each in first.skipped if "pip install 'rapidocr" in each.reason] == [
        "scan.pdf",
        "sign.png",
    ]
    second = read_corpus(Path("docs"), first)
    assert (list(documents(second)), second.skipped) == (["scan.pdf", "sign.png"], [])
    assert read_corpus(Path("docs"), second) == second
    assert len(scripted) == 2


def test_icons_are_never_read_and_photos_are_documents_only_on_request(scripted):
    Image.effect_noise((128, 128), 90).save("docs/arrow.png")
    Image.effect_noise((900, 300), 90).save("docs/acme-logo.png")
    Image.new("RGB", (800, 600), "red").save("docs/red_bicycle.jpg")
    corpus = read_corpus(Path("docs"))
    assert (documents(corpus), corpus.skipped, corpus.ignored) == ({}, [], {".jpg": 1, ".png": 2})
    assert read_corpus(Path("docs"), corpus) == corpus
    assert len(scripted) == 1
    wanted = read_corpus(Path("docs"), corpus, photos=True)
    assert documents(wanted)["red_bicycle.jpg"].text == "Picture: red bicycle"
    assert read_corpus(Path("docs"), wanted) == corpus


def test_too_many_pixels_or_pages_are_refused_before_any_is_read(scripted, monkeypatch):
    monkeypatch.setattr("honed.data.parsers.scans.MAX_PAGES", 2)
    monkeypatch.setattr(images, "MAX_PIXELS", 200_000)
    for name in ("long.tiff", "long.pdf"):
        printed([PARKING]).save(f"docs/{name}", save_all=True, append_images=[printed([LUNCH])] * 2)
    for name in ("huge.png", "huge.pdf"):
        printed([PARKING], size=(900, 900)).save(f"docs/{name}")
    Path("docs/torn.png").write_bytes(encoded(printed([PARKING]))[:900])
    reasons = {each.file: each.reason for each in read_corpus(Path("docs")).skipped}
    assert all("million pixels" in reasons[f"huge.{kind}"] for kind in ("png", "pdf"))
    assert all("pages for OCR" in reasons[f"long.{kind}"] for kind in ("tiff", "pdf"))
    assert "cut short" in reasons["torn.png"]
    assert not scripted
    with pytest.raises(InputError, match="million pixels"):
        read_corpus(Path("docs/huge.png"))


def test_an_image_has_the_access_lists_of_its_folder_and_of_the_pages_that_show_it(scripted):
    for name in ("hr/form.png", "assets/pay scale.png", "assets/step.png", "other/step.png", "assets/deal.png"):
        Path("docs", name).parent.mkdir(exist_ok=True)
        printed([PARKING]).save(f"docs/{name}")
    Path("docs/access.yaml").write_text("hr/: [hr]")
    Path("docs/hr/pay.html").write_text('<p>Pay.</p><img src="/assets/pay%20scale.png">')
    Path("docs/plan.md").write_text("---\naccess: [board]\n---\nThe plan. ![](assets/step.png)")
    Path("docs/deal.md").write_text("---\naccess: []\n---\nThe deal. ![[deal.png]]")
    first = read_corpus(Path("docs"))
    assert {name: each.access for name, each in documents(first).items() if each.pictures} == {
        "hr/form.png": ("hr",),
        "assets/pay scale.png": ("hr",),
        "assets/step.png": ("board",),
        "other/step.png": (),
    }
    Path("docs/plan.md").unlink()
    orphaned = read_corpus(Path("docs"), read_corpus(Path("docs"), first))
    assert documents(orphaned)["assets/step.png"].access == ("board",)
    Path("docs/plan.md").write_text("The plan is out. ![](assets/step.png)")
    assert documents(read_corpus(Path("docs"), orphaned))["assets/step.png"].access == ()


@pytest.mark.parametrize(
    ("name", "page", "text"),
    [
        ("cafe\u0301.png", "page.md", "![](caf\u00e9.png)"),
        ("pay_1.png", "page.md", r"![](pay\_1.png)"),
        ("pay scale.png", "page.html", '<p>Pay.</p><img src="pay+scale.png">'),
        ("caf\u00e9.png", "pages.jsonl", json.dumps({"id": "1", "text": "![](caf\u00e9.png)"})),
    ],
)
def test_a_restricted_page_covers_its_image_however_the_name_is_spelled(scripted, name, page, text):
    printed([PARKING]).save(f"docs/{name}")
    Path("docs/access.yaml").write_text(f"{page}: [hr]")
    Path("docs", page).write_text(text, encoding="utf-8")
    assert [each.access for each in read_corpus(Path("docs")).documents if each.pictures] == [("hr",)]


def test_a_damaged_picture_costs_an_office_file_none_of_its_text(scripted):
    picture = encoded(printed([LUNCH]), "JPEG", comment=bytes(500))
    (word := docx.Document()).add_paragraph(PARKING)
    word.add_picture(io.BytesIO(picture))
    [part] = word.part.package.image_parts
    part._blob = picture[:300]
    word.save("docs/guide.docx")
    corpus = read_corpus(Path("docs"))
    assert documents(corpus)["guide.docx"].text == PARKING
    assert "A picture is left out" in corpus.skipped[0].reason


def test_a_png_is_not_sent_with_exif_that_follows_its_pixels():
    exif = Image.Exif()
    exif[0x010F] = "Maker"
    plain, chunk = encoded(Image.new("RGB", (8, 8))), io.BytesIO()
    PngImagePlugin.putchunk(chunk, b"eXIf", exif.tobytes()[6:])
    assert images.sendable(plain)[1] == plain
    assert b"Maker" not in images.sendable(plain[:-12] + chunk.getvalue() + plain[-12:])[1]
