"""What DOCX, PPTX and XLSX files share: a zip archive, with the document's properties in it."""

import re
import zipfile
from pathlib import Path

from lxml import etree

from honed.core.errors import InputError
from honed.data.parsers.dates import date_in
from honed.data.parsers.draft import Draft, squeezed
from honed.data.parsers.headings import metadata_in
from honed.data.text import MAX_FILE_BYTES

MAX_XML_BYTES = 300 * 2**20

# The container of Office 97, which later versions also use to wrap an encrypted file.
_COMPOUND = b"\xd0\xcf\x11\xe0"
_PLACEHOLDER = re.compile(
    r"untitled.*|(word )?document\d*|(powerpoint )?presentation\d*|slide \d+|title|\(?(anonymous|unspecified)\)?"
    r"|microsoft \w+ - .*|.*\.(docx?|pptx?|xlsx?|pdf|dvi|tex|indd|qxd|rtf|txt|html?)",
    re.IGNORECASE,
)


def opened(path: Path) -> Draft:
    """A draft that has the file's properties, once the file is known to be safe to unpack."""
    kind = path.suffix[1:].upper()
    with path.open("rb") as file:
        if file.read(4) == _COMPOUND:
            raise InputError(f"It is encrypted, or in the format of Office 97. Save it as {kind} with no password.")
    if not zipfile.is_zipfile(path):
        raise InputError(f"It is damaged, or not a {kind} file. Save it again.")
    with zipfile.ZipFile(path) as archive:
        sizes = {member.filename: member.file_size for member in archive.infolist()}
        markup = sum(size for name, size in sizes.items() if name.endswith((".xml", ".rels")))
        if sum(sizes.values()) > MAX_FILE_BYTES or markup > MAX_XML_BYTES:
            raise InputError(
                f"It unpacks to more than the limit of 1 GB, or {MAX_XML_BYTES >> 20} MB of XML. Split it."
            )
        if "docProps/core.xml" not in sizes:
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
