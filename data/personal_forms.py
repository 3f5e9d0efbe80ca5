"""How each kind of personal data is written. Every repeat is bounded, so a search takes linear time."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from honed.data import personal_checks as checks


@dataclass(frozen=True)
class Form:
    kind: str
    needs: str
    """A cheap pattern that the text, in lower case, has to hold. Most texts stop here."""
    pattern: str
    """Its group `value`, if it has one, is the data, and the rest is the cue."""
    length: Callable[[str], int] = len
    """How much of a match is really of this kind. 0 rejects it."""
    bare: bool = False
    """It is known by its digits alone, so "order" or "version" before it says that it is something else."""

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return re.compile(self.pattern)

    @cached_property
    def needed(self) -> re.Pattern[str]:
        return re.compile(self.needs)


_PARTICLES = r"(?:(?:van|von|der|den|de|la|del|da|di|bin|al) ){0,2}"
_CAPITAL, _LETTER = "[A-ZÀ-ÖØ-ÞĀ-ŽА-Я]", r"[^\W\d_]"
_NOT_A_NAME = (
    r"(?!(?i:i|a|an|and|the|my|not|no|on|in|at|as|is|but|so|to|too|for|from|with|now|still|also|very|please|when|if|"
    r"can|could|how|what|why|here|there|you|all|again|team|support|everyone|wrong|incorrect|correct|different|spelt|"
    r"president|speaker|(?:misspel|spel|miss|show|chang|list|writ|print|display|appear)\w{0,4}|\w{2,12}ctly)\b(?!-))"
)
_WORD = rf"{_NOT_A_NAME}{_CAPITAL}(?:['’]{_CAPITAL})?{_LETTER}{{1,24}}(?:-{_LETTER}{{2,24}})?\b"
_MORE = rf"(?: (?:[A-Z]\. )?{_PARTICLES}{_WORD})"
_NAME = rf"{_WORD}{_MORE}{{0,3}}"
_IS = r"""["']?(?:\s{0,3}[:=#]|,? (?:is|was|ist|es|est|lautet)(?: now)?:?)?\s{0,3}["']?"""
_NUMBER = r"(?:[ _-]?(?:number|num|no\.?|nr\.?|id))"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_DATE = rf"\d{{1,4}}[./-]\d\d?[./-]\d{{2,4}}|(?:{_DAY} (?:of )?{_MONTH}|{_MONTH} {_DAY})(?:,? \d{{4}})?"
_ROAD = r"(?:Street|Road|Avenue|Lane|Drive|Boulevard|Terrace|Crescent|Parkway|St|Rd|Ave|Ln|Blvd)\b"
_ANY_ROAD = rf"(?:{_ROAD}|(?:Way|Court|Place|Close|Square|Gardens|Circle|Dr|Ct)\b)"
_POSTCODE = r"(?:(?:[A-Z]{2},? )?\d{5}(?:-\d{4})?|[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2})\b"
_UNIT = r"(?:\.?,? (?i:apt\.?|apartment|suite|unit|flat|#) ?\d{1,5}[A-Za-z]?\b)?"
_TOWN = rf"{_UNIT}(?:\.?,?(?: {_CAPITAL}[a-zà-ÿ]{{1,20}},?){{0,4}} {_POSTCODE})?"
_START, _END = r"(?<![A-Za-z\d_#$€£=])(?<![A-Za-z\d][-./])(?<!\d,)", r"(?![A-Za-z\d_]|[-./,]\d)"
_DIALLED = r"\(?\d{1,12}\)?(?:[ ./\xa0-]{0,2}\(?\d{1,10}\)?){0,6}+"
_LOCAL = r"[A-Za-z\dÀ-ɏ_%+-]"
_PASSWORD = r"(?:pass(?:word|code|phrase|wd|wort)|(?<![a-z])pwd?|kennwort|contraseña|mot de passe)"
_KEY = r"(?:(?:api|secret|access|private|licen[sc]e)[ _-]?key|token|secret)"
_SECRET_CUE = r"pass|pw|kennwort|contraseña|key|token|secret"
_MARK = r"(?![\[<{]+[A-Z_]{2})"

FORMS = (
    Form(
        "secret",
        "-----begin",
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\w\s+/=\\]{0,8000}+(?:-----END [A-Z ]{0,20}KEY-----)?",
    ),
    Form(
        "secret",
        r"[\w-]{16}",
        r"(?<![\w-])(?:(?:[sr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|hf_|AIza)(?=[\w-]{0,60}\d)[\w-]{16,300}"
        r"|A[KS]IA[A-Z\d]{16}\b|eyJ[\w-]{8,500}+\.[\w-]{8,4000}+\.[\w-]{8,1000})",
    ),
    Form(
        "secret",
        _SECRET_CUE,
        rf'(?i)(?:secret|api_?key|(?:access|auth|refresh)_?token)" ?: ? ?"{_MARK}(?P<value>[^"\n\\]{{3,500}}+)"',
    ),
    Form("secret", "bearer", r"(?i)\bbearer (?P<value>[\w.~+/-]{15,1000}[\w=]={0,2})", checks.with_digits),
    Form("secret", "://", rf"://[^/\s:@]{{0,100}}+:{_MARK}(?P<value>[^/\s@]{{1,200}}+)@"),
    Form(
        "secret",
        _SECRET_CUE,
        rf"""(?i:{_PASSWORD})["']?(?: ?[:=]| is:?) ? ?["'“\u2018`]{_MARK}(?P<value>[^"'”’`\n\\]{{3,100}}+)["'”’`]""",
    ),
    Form(
        "secret",
        _SECRET_CUE,
        rf"""(?i:{_PASSWORD}(?: (?:for|on|of) [\w@. -]{{1,40}}?(?= is |:)| to(?= ))?){_IS}(?<=[\s:="']){_MARK}"""
        rf"""(?P<value>[^\s"'\\]{{4,100}})""",
        checks.password,
    ),
    Form(
        "secret",
        _SECRET_CUE,
        rf"""(?i:(?<!page)(?<!page_)(?<!next)(?<!next_){_KEY}){_IS}(?<=[\s:="'])"""
        rf"""(?P<value>[\w+/-][\w.+/-]{{10,500}}[\w=])""",
        checks.with_digits,
    ),
    Form(
        "secret",
        r"pin|cv|otp|code",
        rf"(?i)\b(?:pin|cv[vc]2?|otp|(?:security|verification|one.time|2fa) code)(?: code| number)?{_IS}"
        r"(?P<value>\d{3,8})(?![\w-]|[.,]\d| times)",
    ),
    Form(
        "email",
        " dot ",
        r"(?i)\b\w{1,30}+(?:(?: dot |\.)\w{1,30}+){0,2} at [\w-]{2,40}+ dot (?:com|org|net|edu|co dot uk)\b",
    ),
    Form(
        "email",
        "@",
        rf"(?<!{_LOCAL})(?!git@){_LOCAL}{{1,64}}+(?:[.']{_LOCAL}{{1,64}}+){{0,5}}@(?:[A-Za-z\dÀ-ɏ-]{{1,63}}+\.){{1,6}}"
        r"(?!png|jpe?g|svg|webp)[A-Za-z]{2,24}",
    ),
    Form(
        "email",
        r"[\[(]at[\])]",
        r"(?i)\b[\w.+-]{1,64}+ ?[\[(]at[\])] ?[\w-]{1,63}+(?:(?:\.| ?[\[(]dot[\])] ?)\w{2,24}){1,3}",
    ),
    Form(
        "iban", r"[a-z]{2}\d\d", r"(?a)\b[A-Za-z]{2}\d\d(?: ?[A-Za-z\d]{4}){2,7}(?: ?[A-Za-z\d]{1,3})?\b", checks.iban
    ),
    Form(
        "card",
        r"\d{4}",
        rf"{_START}\d{{4}}(?:\d{{10,15}}|(?:[ .\xa0-]\d{{4}}){{3}}(?: \d{{3}})?|[ -]\d{{6}}[ -]\d{{4,5}}){_END}",
        checks.card,
        bare=True,
    ),
    # A mistyped number fails its checksum, and still gives nearly all of the card away.
    Form("card", r"\d{4}", rf"(?i)(?<!gift )card{_NUMBER}?{_IS}(?P<value>\d{{4}}(?:[ -]?\d){{9,12}})(?!\d)"),
    Form(
        "bank_account",
        "account|sort|routing",
        rf"(?i)(?:(?:bank|checking|savings)[ _]account|my account(?= n)|sort[ _]code|routing){_NUMBER}?{_IS}"
        rf"(?P<value>\d(?:[ -]?\d){{5,17}})(?!\d)",
    ),
    Form("national_id", r"\d{3}-\d\d-", rf"{_START}(?!000|666|9)\d{{3}}-(?!00)\d\d-(?!0000)\d{{4}}{_END}", bare=True),
    Form("national_id", r"\d{8}[a-z]", rf"{_START}\d{{8}}[A-Z]{_END}", checks.dni, bare=True),
    Form(
        "national_id",
        r"ssn|social|passport|national|licen|tax|nino|dni|aadhaar",
        r"(?i:\b(?:ssn|social[ _]security|passport|national[ _](?:insurance|id)|driv(?:er['’]?s?|ing)[ _]licen[sc]e|"
        rf"tax[ _]id|nino|dni|aadhaar){_NUMBER}?){_IS}(?P<value>(?i:[a-z]{{0,5}}) ?(?=(?:\D{{0,2}}\d){{5}})\d"
        rf"(?:[ -]?\d|[A-Z]){{4,17}}(?: [A-D])?)\b",
    ),
    Form("ip", r"\d\.\d{1,3}\.\d", rf"{_START}\d{{1,3}}(?:\.\d{{1,3}}){{3}}(?![\w]|\.\d)", checks.ip, bare=True),
    Form("ip", r"[\da-f]{4}:", r"(?i)(?<![\w:])[\da-f]{4}(?::[\da-f]{0,4}){2,7}(?![\w:])", checks.ip),
    Form("phone", r"\+\(?\d", rf"(?<![A-Za-z\d_+])\+(?=\(?[1-9]){_DIALLED}(?<!\))", checks.phone(9)),
    Form(
        "phone", r"\d{4}", rf"{_START}(?:1[ .-])?(?:\([2-9]\d\d\) ?|[2-9]\d\d[ .-])\d{{3}}[ .-]\d{{4}}{_END}", bare=True
    ),
    Form(
        "phone",
        r"0\d",
        rf"{_START}(?<!\d )(?<!\d:)\(?0[1-9]\d{{0,3}}\)?(?:[ /-]\d{{2,8}}){{1,4}}{_END}",
        checks.phone(10),
        bare=True,
    ),
    Form(
        "phone",
        r"phone|mobile|cell|tel|fax|call|text|reach|ring|contact|whatsapp|my number",
        rf"(?i)(?<![a-z])(?:(?:(?:tele|cell)?phone|mobile|cell|tel(?:[eé]fono?)?\.?|fax|whatsapp){_NUMBER}?(?: to)?|"
        rf"my number|"
        rf"(?:call|text|reach|ring|contact) (?:me|us|him|her|them)(?: back)?(?: (?:at|on))?){_IS}"
        rf"(?P<value>\+?{_DIALLED})(?<!\))",
        checks.phone(7),
    ),
    Form(
        "phone",
        r"is my",
        rf"(?i){_START}(?P<value>\d(?:[ -]?\d){{6,14}}) is my (?:\w{{1,8}} )?(?:number|mobile|phone|cell)",
    ),
    Form(
        "birth_date",
        r"birth|born|dob|d\.o\.b",
        rf"(?i)(?:\b(?:date[ _]of[ _]birth|birth[ _]?date|d\.?o\.?b\.?|(?:my|your) birthday){_IS}|\bI was born )"
        r"(?:on )?"
        rf"(?:the )?(?P<value>{_DATE})\b",
    ),
    Form(
        "address",
        r"address|live|ship|deliver|send|sent|mov|mail",
        r"(?i:address(?: to)?|(?:lives?|living) at|(?:ship|deliver|sen[dt]|mov|mail)\w{0,4}(?: \w{1,10}){0,2} to)"
        rf"{_IS}(?P<value>\d{{1,5}}[A-Za-z]?,?(?: [\w'.]{{1,20}}){{1,3}} (?i:{_ANY_ROAD}){_TOWN})",
    ),
    Form(
        "address",
        r"\d[a-z]? ",
        rf"{_START}(?<![Ii]n )(?<![Tt]he )\d{{1,5}}[A-Za-z]?(?: (?:[A-Z][a-z']{{0,20}}\.?|\d{{1,3}}(?:st|nd|rd|"
        rf"th))){{1,3}} {_ROAD}{_TOWN}",
        bare=True,
    ),
    Form("address", r"box \d", rf"(?i:\bP\.? ?O\.? Box) \d{{1,6}}{_TOWN}"),
    Form(
        "address",
        r"(?:e|\.|g|z) \d",
        r"\b[A-ZÄÖÜ][a-zäöüß]{2,24}(?:stra(?:ß|ss)e|str\.|weg|gasse|allee|platz) \d{1,3}[a-z]?\b"
        r"(?:,? \d{5} [A-ZÄÖÜ]\w{1,24})?",
    ),
    Form(
        "name",
        r"name|llamo|heiße|appelle",
        r"(?i:\b(?:my|your) (?:(?:full|first|last) |sur)?name(?: is|['’]s|:)|\bmein name ist|\bich heiße|\bme llamo|"
        r"\bje m['’]appelle) "
        rf"(?P<value>{_NAME}|{_NOT_A_NAME}{_LETTER}{{2,24}}\b(?: {_NOT_A_NAME}{_LETTER}{{2,24}}\b(?=[,.!\n]| and | i |"
        rf"$))?)",
    ),
    Form(
        "name",
        "name",
        rf"(?i:\b(?:first|last|full|given|family|customer|holder|sur)[ _]?name)"
        rf"[\"']? ?[:=] ? ?[\"']?(?P<value>{_NAME})",
    ),
    Form(
        "name",
        r"\bm(?:rs?|s|x)\b",
        rf"\b(?:Mrs?|Ms|Mx)\.? (?P<value>(?:[A-Z]\. )?{_PARTICLES}{_NAME})",
    ),
    Form(
        "name",
        r"i am|i['’]m|this is",
        rf"(?:\bI(?: am|['’]m)|(?i:\b(?:hi|hello|hey)[,.!]? this is)) (?=\w[a-zà-ÿ])(?P<value>{_WORD}{_MORE}{{1,2}})"
        rf"(?=[,.!\n]| and | from | here|$)",
    ),
    Form(
        "name",
        r"regards|sincerely|thank|cheers|best|yours",
        r"(?i:\b(?:regards|sincerely|thanks|thank you|cheers|best(?: wishes)?|yours(?: truly| faithfully)?))"
        rf"(?:,\s{{1,4}}|[.!]?\r?\n\s{{0,3}})(?P<value>{_NAME})(?=\.?[ \r]{{0,3}}(?:\n|$))",
    ),
)
"""Where two overlap, the earlier one wins."""

LIKELY_FORMS = (
    Form("card", r"\d{4}", rf"{_START}\d{{4}}(?:[ -]\d{{4}}){{3}}{_END}", bare=True),
    Form(
        "card",
        "ending|last",
        r"(?i)(?:\bending(?: in| with)?|\blast (?:4|four)(?: digits)?(?: are|:)?) (?P<value>\d{4})\b"
        r"(?<!19\d\d)(?<!20\d\d)",
    ),
    Form("phone", r"0\d{9}", rf"{_START}0[1-9]\d{{8,9}}{_END}", bare=True),
    Form("phone", r"\d{4}", rf"{_START}(?:\(\d{{3}}\) ?|\d{{3}}[.-])\d{{3}}[ .-]\d{{4}}{_END}", bare=True),
    Form(
        "phone",
        r"\d{3}",
        r"(?i)\b(?:call|ring|phon|text|sms|dial|reach|mobile|cell|whatsapp|(?:my|your|new|his|her) number|"
        r"(?<=[,.] )number)\w{0,3}\b"
        rf"[^\d\n.?!]{{1,30}}{_START}(?P<value>{_DIALLED})(?<!\)){_END}",
        checks.phone(7),
        bare=True,
    ),
)
"""For labelled rows only. A wrong guess there costs little, while in a live answer it would hide a fact."""

OTHER_NUMBER = re.compile(
    r"(?i)(?<![a-z])(?:order|ticket|invoice|case|ref(?:erence)?|tracking|serial|error|code|sku|isbn|imei|part|item|"
    r"product|model|"
    rf"transaction|version|ver\.?|firmware|build|release|section|chrome|driver){_NUMBER}?{_IS}$"
)
