"""Checksums and other tests of a candidate for personal data. Each returns how much of it is real, or 0."""

import ipaddress
import re
from collections.abc import Callable


def card(text: str) -> int:
    for end in (len(text), 19):
        digits = "".join(str(int(each)) for each in text[:end] if each.isdecimal())
        total = sum(sum(divmod(int(each) * (1 + at % 2), 10)) for at, each in enumerate(reversed(digits)))
        if total % 10 == 0 and re.fullmatch(r"[2-6]\d{15}|3[47]\d{13}|3[0689]\d{12}|[46]\d{18}", digits):
            return min(end, len(text))
    return 0


def iban(text: str) -> int:
    """The words that follow one can look like further groups, so they are dropped until the checksum holds."""
    while len(compact := text.replace(" ", "")) >= 15:
        if int("".join(str(int(each, 36)) for each in compact[4:] + compact[:4])) % 97 == 1:
            return len(text) if sum(map(str.isdigit, compact)) >= 10 else 0
        text = text.rpartition(" ")[0]
    return 0


def phone(fewest: int) -> Callable[[str], int]:
    def length(text: str) -> int:
        while sum(map(str.isdecimal, text)) > 15:
            text = text.rpartition(" ")[0]
        dated = re.match(r"\d{4}-\d\d-\d\d(?![\d-])|\d\d?[./-]\d\d?[./-]\d{4}\b|\+?\d{1,3}\.\d+$", text)
        return len(text) if sum(map(str.isdecimal, text)) >= fewest and not dated else 0

    return length


_SHARED_NETWORKS = ("0.0.0.0/8", "10.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.168.0.0/16")
_NOBODYS = [ipaddress.ip_network(each) for each in (*_SHARED_NETWORKS, "224.0.0.0/3", "::/3", "f000::/4")]


def ip(text: str) -> int:
    """A home router's address, or a netmask, is in every manual and identifies nobody. 1.2.3.4 is a version."""
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return 0
    return 0 if len(text) < 9 or any(address in each for each in _NOBODYS) else len(text)


def dni(text: str) -> int:
    return len(text) if "TRWAGMYFPDXBNJZSQVHLCKE"[int(text[:8]) % 23] == text[-1] else 0


def password(text: str) -> int:
    """It takes a digit, a symbol or a capital inside the word, since "my password is wrong" gives none away."""
    text = text.rstrip(".,;:?)]}")
    odd = re.search(r"\d|[@#$%^&*+=~_!]\w|[@#$%^&*+=~]|[a-z][A-Z]", text)
    told = re.match(r"\d+\+?-?(?:char|digit|letter|day|bit|hour|min)|https?:|[*xX•]+$|\$[A-Z_]+$|[A-Z_]+$", text)
    return len(text) if odd and not told and len(text) >= 4 else 0


def with_digits(text: str) -> int:
    return len(text) if sum(map(str.isdecimal, text)) >= 3 else 0
