"""What the writer of an email wrote, without its markup, greeting, signature and quoted thread. Mostly English."""

import html
import re
from collections.abc import Collection
from dataclasses import dataclass

from honed.data.names import is_name
from honed.data.parsers.html import blocks_of, looks_like_html, remove, tree_of
from honed.data.stand_ins import PLACEHOLDER

_QUOTES = "blockquote, .gmail_quote, .yahoo_quoted, .moz-cite-prefix"
_ENTITY = re.compile(r"&(?:#\d{1,6}|#x[0-9a-f]{1,5}|nbsp|amp|lt|gt|quot|apos|[lr][sd]quo);", re.I)
_THREAD = re.compile(
    r"^[ >]*(?:(?:On|Am|Le|El|Op|Il) (?=[^\n]*\d)[^\n]{4,200}?(?:\n[^\n]{0,120}?)?"
    r"\b(?:(?:wrote|a écrit|escribió|ha scritto) ?|(?:schrieb|schreef)[^\n]{0,120}):[ ]*(?=$|>)"
    r"|-{2,} ?(?:Original|Forwarded|Ursprüngliche) (?:message|Nachricht).*|Begin forwarded message:"
    r"|[#-]{2,} ?(?:Please )?(?:type your reply|reply|write) above this line.*"
    r"|(?:From|Von|De):[^\n]+(?:\n{1,2}(?:Sent|Date|To|Cc|Subject|Gesendet|An|Betreff|Envoyé|Enviado)\s?:[^\n]*){2,6})",
    re.I | re.M,
)
_HEADER = re.compile(r"\A(?:\s*(?:From|Sent|Date|To|Cc|Subject):[^\n]*)+", re.I)
_FOOTER = re.compile(
    r"^(?:--|_{5,}|(?<=\n\n)={5,})$|^(?:confidentiality notice|disclaimer:|please consider the environment"
    r"|(?:this|the information in this) (?:e-?mail|message|communication)\b[^\n]{0,100}"
    r"(?:confidential|privileged|intended (?:solely|only)))",
    re.I | re.M,
)
_DEVICE = re.compile(
    r"(?:^|(?<=[.!?] ))(?:Sent (?:from|via|with|using) (?:my |Mail |Yahoo |Outlook )[\w ]{1,30}|Get Outlook for \w+"
    r"|Von meinem \w+ gesendet|Envoyé de mon \w+|Enviado desde mi \w+)(?:[.,] .{0,30}(?:typos|brevity))?\.?$",
    re.I | re.M,
)
_WORD = rf"(?:[A-ZÀ-Þ][^\W\d_]*(?:['’-][^\W\d_]+)*|{PLACEHOLDER.pattern})"
_NAME = rf"{_WORD}\.?(?: (?:(?:van|von|de|der|den|da|di|bin|al) ){{0,2}}{_WORD}\.?){{0,3}}"
_EVERYONE = r"(?i:(?:support |it )?team|all|there|everyone|folks|guys|both|again|support|customer|sir(?: or |/)madam)"
_GREETING = re.compile(
    r"(?i:hi|hiya|hello|hey|dear|greetings|hallo|hola|bonjour|good day|(?:good )?(?:morning|afternoon|evening)(?!:))"
    rf"(?:,? (?:{_EVERYONE}|(?:there,? )?(?P<name>{_NAME})(?: and {_NAME})?))? ?(?:[,!.:]+|[-\u2013\u2014] |\n)\s*"
    rf"|(?P<bare>{_NAME}),(?:\n|(?<=\],))\s*"
)
_CLOSING = (
    r"(?i:(?:(?:thanks|thank you) (?:and|&) )?(?:(?:with )?(?:best|kind|kindest|warm|warmest) )?(?:regards|wishes)"
    r"|(?:all the )?best|cheers|warmly|(?:yours )?(?:sincerely|faithfully|truly)|yours|br|rgds|thx|take care"
    r"|(?:many )?(?:thanks|thank you)(?: again| in advance| so much| a lot)?|talk soon"
    r"|(?:mit freundlichen|viele|beste) grü(?:ß|ss)en?|cordialement|saludos|atentamente)"
)
_SIGN_OFF = re.compile(
    rf"(?:^|(?<=[.!?] )|(?<= )(?=(?:Thanks|Cheers|Regards), )){_CLOSING}[,.!]*"
    rf"(?: (?:[-\u2013] ?)?(?P<name>{_NAME})(?:,[^\n]{{1,40}}| (?:from|at) {_NAME})?| the \w+ team)?$",
    re.M,
)
_SIGNED = re.compile(rf"(?P<dash>[-~\u2013\u2014] ?)?(?P<name>{_NAME})(?: ?[|,(\u2013] ?[^\n]{{1,60}})?")
_CONTACT = re.compile(r"@|\d{3}[ .-]?\d{4}|www\.|https?:|\|")
_POSTSCRIPT = re.compile(r"^P\.? ?S\b", re.M)
_NO_PERSON = re.compile(
    r"\b(?:team|support|services?|(?:help)?desk|help|customer|care|success|it|sales|billing|admin|sir|madam|agent|bot"
    r"|department|office|bank|system|unknown|unassigned|anonymous|none|the|i|yes|no|ok|okay|please|urgent|thanks"
    r"|sorry)\b",
    re.I,
)
_TITLE = re.compile(r"^(?:Mr|Mrs|Ms|Mx|Miss|Dr|Prof)\b\.? ?")
_AUTOMATIC_SUBJECT = re.compile(
    r"\W*(?:auto(?:matic|mated)?[ -]?(?:reply|response)|out of (?:the )?office(?: auto\w*| reply)?\W*(?::|$)"
    r"|undeliver(?:able|ed)(?::| mail)|delivery status notification|mail delivery failed|automatische antwort)",
    re.I,
)
_ABSENT = re.compile(
    r"\bI(?:['’]m| am| will be) (?:currently |now )?(?:out of (?:the )?office|on (?:\w+ )?(?:leave|vacation|holiday))\b"
    r".{0,160}\b(?:(?:limited|no) access|(?:reply|respond|get back)\b.{0,40}\b(?:return|back)|urgent\b.{0,40}\bplease)"
    r"|\bdelivery (?:has failed|to the following recipient)",
    re.I | re.S,
)
_MACHINE = re.compile(
    r"\bthis is an auto(?:mated|matic|-generated|-?reply)\b"
    r"|\b(?:request|ticket|message|enquiry)(?: \S+)? has been received"
    r"|\bwe(?:['’]ve| have)? received your (?:request|ticket|message|email|[ei]nquiry)\b",
    re.I,
)
_LINE_WORDS, _SIGNATURE_LINES, _NOTICE_WORDS = 10, 8, 70


@dataclass(frozen=True)
class Body:
    text: str
    names: tuple[str, ...]
    """Of the people who were greeted, and who signed."""


def body_of(mail: str, people: Collection[str] = ()) -> Body:
    """`people` may have signed it. Whatever would leave no text, such as a lone "Thanks!", is not taken away."""
    # The first part is empty in a mail that was forwarded with no note, or answered below the quote.
    parts = (
        _HEADER.sub("", each).strip() if at else each.strip() for at, each in enumerate(_THREAD.split(_plain(mail)))
    )
    text = next(filter(None, parts), "")
    text = re.sub(r"(?m)^>.*\n?", "", text).strip() or text
    text, names = _DEVICE.sub("", text).strip() or text, list[str | None]()
    if footer := _FOOTER.search(text, 1):
        below = _SIGNED.fullmatch(text[footer.end() :].strip().partition("\n")[0]) if footer[0] == "--" else None
        text, names = text[: footer.start()].strip(), [below and below["name"]]
    if (greeting := _greeting(text)) and text[greeting.end() :]:
        text, names = text[greeting.end() :], [*names, greeting["name"] or greeting["bare"]]
    text, signer = _unsigned(text, {word.casefold() for each in people for word in each.split()})
    persons = filter(None, (person_in(each) for each in (*names, signer) if each))
    return Body(re.sub(r"\n{3,}", "\n\n", text).strip(), tuple(dict.fromkeys(persons)))


def is_greeting(text: str) -> bool:
    return bool((found := _greeting(f"{text}\n")) and not text[found.end() :])


def person_in(text: str) -> str | None:
    """The name in "Dr Ann Lee", "Lee, Ann" or "Ann Lee <ann@example.com>". "Support Team" has none."""
    name = " ".join(_TITLE.sub("", text.partition("<")[0].strip(' "')).replace(",", " ").split()).rstrip(".")
    is_name = len(name) > 1 and re.fullmatch(_NAME, name.title()) and not _NO_PERSON.search(name)
    return name if is_name else None


def is_automatic(text: str, subject: str = "") -> bool:
    """Whether it is a notice of absence or a bounce."""
    return bool(_AUTOMATIC_SUBJECT.match(subject) or ("?" not in text and _ABSENT.search(text)))


def is_receipt(reply: str) -> bool:
    """Whether it only says that the message has arrived."""
    waits = re.search(r"automat|in touch|get back|will (?:reply|respond)|being reviewed|shortly", reply, re.I)
    return bool(waits and _MACHINE.search(reply) and len(reply.split()) < _NOTICE_WORDS)


def _plain(mail: str) -> str:
    if looks_like_html(mail):
        tree = tree_of(mail)
        remove(tree.root, _QUOTES)
        blocks = blocks_of(tree.root) or blocks_of(tree_of(mail).root)
        mail = "\n\n".join(
            "\n".join(map(" ".join, each.rows)) or "- " * (each.kind == "item") + each.text for each in blocks
        )
    else:
        mail = _ENTITY.sub(lambda found: html.unescape(found[0]), mail.replace("_x000D_", ""))
    return "\n".join(" ".join(line.split()) for line in mail.splitlines())


def _greeting(text: str) -> re.Match[str] | None:
    found = _GREETING.match(text)
    return found if found and (not found["bare"] or _is_someone(found["bare"])) else None


def _is_someone(name: str) -> bool:
    """Unlike "Express Delivery", which has capitals too."""
    return bool(PLACEHOLDER.search(name)) or is_name(name, expected=True)


def _unsigned(text: str, people: set[str]) -> tuple[str, str | None]:
    """The text without its closing words and signature, and who signed it."""
    if postscript := _POSTSCRIPT.search(text, 1):
        above, signer = _unsigned(text[: postscript.start()].strip(), people)
        return f"{above}\n\n{text[postscript.start() :]}", signer
    lines = [*re.finditer(r".+", text)][-_SIGNATURE_LINES:]
    for at, line in enumerate(lines):
        below = [each[0] for each in lines[at + 1 :]]
        if not all(map(_fits_signature, below)):
            continue
        closing = _SIGN_OFF.search(text, line.start(), line.end())
        if closing and closing.start():
            signed = _SIGNED.fullmatch(below[0]) if below else None
            return text[: closing.start()], closing["name"] or (signed["name"] if signed else None)
        if line.start() and (signed := _SIGNED.fullmatch(line[0])) and _signs(signed, text[: line.start()], people):
            return text[: line.start()], signed["name"]
    return text, None


def _fits_signature(line: str) -> bool:
    words = line.split()
    if _CONTACT.search(line):
        return len(words) <= 2 * _LINE_WORDS and not line.endswith("?")
    is_sentence = line.endswith((".", "?", "!")) and len(words) > 3
    return len(words) <= _LINE_WORDS and not is_sentence


def _signs(signed: re.Match[str], above: str, people: set[str]) -> bool:
    """With no closing words, a line of capitalised words could as well be an item of a list."""
    if people.issuperset(signed["name"].casefold().split()):
        return True
    last = above.rstrip().rpartition("\n")[2]
    listed = last.endswith(":") or (signed["dash"] and last.startswith("-"))
    ended = above.endswith("\n\n") or last.endswith((".", "?", "!"))
    name = signed["name"]
    someone = bool(signed["dash"] or _NO_PERSON.search(name)) or _is_someone(name)
    return ended and someone and not listed and not name.endswith(".") and not PLACEHOLDER.sub("", name)[1:].isupper()
