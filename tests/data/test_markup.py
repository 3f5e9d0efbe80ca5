"""HTML, XML, Markdown, plain text and code."""

from pathlib import Path

import pytest

from honed import HonedError
from honed.data.corpus import read_corpus


def read(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_corpus(Path(name)).documents[0]


def outline(document):
    return [(document.text[each.start :].partition("\n")[0], each.heading) for each in document.sections]


def test_a_page_gives_its_content_and_what_its_head_states():
    page = """<meta charset=windows-1251><title>Чай</title><link rel=canonical href=https://x.example/tea>
    <meta property=article:modified_time content=2026-03-04T10:00Z><script>run()</script>
    <nav><a href=/>Home</a> Menu</nav><main><h1>Tea<a class=headerlink href=#t>¶</a></h1><p>Open <b>dai</b>ly,
    10<sup>3</sup> cups.<ul><li><p>Green<li><a href=b>Black</a></ul><h2>Prices</h2><table><tr><th>Kind<th>Size
    <tr><td rowspan=2>Green<td>S<tr><td>L</table><pre># brew\n  wait</pre></main><aside>Closed on Sundays.</aside>
    <footer><a href=/terms>Terms</a></footer>"""
    document = read("tea.html", page.encode("cp1251"))
    assert (document.title, document.url, document.date) == ("Чай", "https://x.example/tea", "2026-03-04")
    assert document.text.split("\n\n") == [
        "# Tea",
        "Open daily, 10^3 cups.",
        "- Green\n- Black",
        "## Prices",
        "| Kind | Size |\n| Green | S |\n| Green | L |",
        "```\n# brew\n  wait\n```",
        "Closed on Sundays.",
    ]
    assert outline(document) == [("# Tea", "Tea"), ("## Prices", "Tea > Prices")]


@pytest.mark.parametrize(
    "page",
    [
        "<div id=navigation><h2>Finding your way</h2><p>Fact.</div><p>Other.",
        "<div class=has-sidebar><p>Fact.</div><p>Other.",
        "<form><table><tr><td><h1>Title</h1><p>Fact.<td>Other.</table></form>",
        "<main>Other.</main><p>Fact.",
        "<details><summary>Other.</summary><div hidden>Fact.</div></details>",
        "<div>" * 3000 + "Fact.",
    ],
    ids=range(6),
)
def test_content_in_an_odd_place_is_kept(page):
    assert "Fact." in read("page.html", page).text.split("\n\n")


def test_navigation_that_repeats_across_pages_is_dropped_and_repeated_prose_is_not():
    for name in "abc":
        top = "<div><h3>Acme help</h3><a href=/>Home</a> | <a href=/shop>Shop</a></div>"
        body = f"<h1>{name}</h1><p>Back up first.<h2>More</h2><ul><li><a href=x>Top</a><li>On {name}</ul>"
        Path(f"{name}.html").write_text(f"{top}{body}<p>Copyright Acme")
    document = read_corpus(Path()).documents[0]
    assert document.text == "# a\n\nBack up first.\n\n## More\n\n- On a"
    assert outline(document) == [("# a", "a"), ("## More", "a > More")]


def test_markup_past_the_limits_of_nesting_is_refused():
    for name, content in {"a.html": "<div>" * 200_000, "a.xml": "<a>" * 999 + "</a>" * 999, "a.md": ">" * 999}.items():
        with pytest.raises(HonedError, match=r"nested|limit"):
            read(name, content)


def test_xml_gives_prose_and_records_and_expands_no_entity():
    Path("private.txt").write_text("PRIVATE")
    document = read(
        "a.xml",
        """<!DOCTYPE guide [<!ENTITY far SYSTEM "private.txt">]><guide><title>Guide</title><section><title>Power</title>
        <para>Press <key>On</key> twice &amp; wait. &far;</para><part sku="7"><volts>12</volts></part>
        </section></guide>""",
    )
    assert document.text == "# Guide\n\n## Power\n\nPress On twice & wait. &far;\n\npart (sku: 7)\n\nvolts: 12"


def test_markdown_gives_its_front_matter_and_blocks():
    front = "---\ntitle: >\n  Wi-Fi\nurl: https://x.example\ndate: 2026-03-04\nTags:\n  - net\n  - no\n---\n"
    body = "Join\n====\nThe guest network is open to all visitors and\nneeds no password.\n\n* one\n* two\n\n"
    document = read("a.md", front + body + "```sh\n# comment\n```\n\n## Ports\n\nA | B\n--|--\n1 | 2\n")
    assert (document.title, document.url, document.date) == ("Wi-Fi", "https://x.example", "2026-03-04")
    assert document.metadata["tags"] == ["net", "no"]
    assert document.text.split("\n\n") == [
        "# Join",
        "The guest network is open to all visitors and needs no password.",
        "- one\n- two",
        "```\n# comment\n```",
        "## Ports",
        "| A | B |\n| 1 | 2 |",
    ]
    assert outline(document) == [("# Join", "Join"), ("## Ports", "Join > Ports")]


def test_loose_front_matter_is_read_and_text_between_two_rules_is_kept():
    assert read("a.md", "---\ntitle: VPN: setup\n---\nwords").title == "VPN: setup"
    assert "A notice." in read("a.md", "---\n\nA notice.\n\n---\nwords").text


def test_plain_text_keeps_meant_line_breaks_and_finds_underlined_headings():
    document = read("a.rst", "Desk\n====\n\nHours\n-----\nMonday: 9\nFriday: 10\n\n* Ring the\n  bell\n* Wait")
    assert document.text == "# Desk\n\n## Hours\n\nMonday: 9\nFriday: 10\n\n- Ring the bell\n- Wait"


def test_code_is_kept_as_it_is_with_a_section_for_each_definition():
    source = "import os\n\n@cache\ndef load():\n    def inner(): ...\n\nclass Store:\n    pass"
    document = read("store.py", source)
    assert (document.code, document.text, document.title) == (True, source, "store.py")
    assert outline(document) == [("import os", ""), ("@cache", "load"), ("class Store:", "Store")]
