"""What DOCX, PPTX and XLSX files share: a zip archive, with the document's properties in it."""

import re
import zipfile
from pathlib import Path

from lxml import etree

from honed.data.parsers.dates import date_in
from honed.data.parsers.draft import Draft, squeezed
from honed.data.parsers.headings import metadata_in
from honed.data.workbooks import check_archive

_PLACEHOLDER = re.compile(
    r"untitled.*|(word )?document\d*|(powerpoint )?presentation\d*|slide \d+|title|\(?(anonymous|unspecified)\)?"
    r"|microsoft \w+ - .*|.*\.(docx?|pptx?|xlsx?|pdf|dvi|tex|indd|qxd|rtf|txt|html?)",
    re.IGNORECASE,
)


def opened(path: Path) -> Draft:
    """A draft that has the file's properties, once the file is known to be safe to unpack."""
    check_archive(path)
    with zipfile.ZipFile(path) as archive:
        if "docProps/core.xml" not in archive.namelist():
            return Draft()
        core = etree.fromstring(archive.read("docProps/core.xml"), etree.XMLParser(resolve_entities=False))
    stated = {etree.QName(each).localname: squeezed(each.text or "") for each in core.iterchildren(etree.Element)}
    return Draft(
        real_title(stated.get("title", "")),
        date=date_in(stated.get("modified") or stated.get("created", "")),
        metadata=metadata_in({"author": stated.get("creator"), "tags": stated.get("keywords")}),
    )


def real_title(title: str) -> str:
    """The title, unless a program made it up."""
    return "" if _PLACEHOLDER.fullmatch(title.strip()) else title
