"""Who may see a document: access lists, how several combine, and the `access.yaml` files that give them to folders."""

import difflib
import fnmatch
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from honed.core.errors import InputError, suggest
from honed.core.run import Caller
from honed.data.text import CURLY_QUOTES, read_text
from honed.data.yaml_text import yaml_in

RULE_FILES = ("access.yaml", "access.yml", ".access.yaml", ".access.yml")

AND = "&"
"""Stands between the lists of a document that has several, each of which must admit the caller."""

_EXAMPLE = 'such as [hr, "user:ann", "tenant:acme"]'
# Left on, a curly quote would make a tenant into one more role.
_AROUND = " \t\xa0[]\"'" + CURLY_QUOTES
_PATH_OF_A_RULE = re.compile(r"""^["']?([^\s"':][^\n"':]*?)["']? *:""", re.MULTILINE)


def allows(access: Sequence[str], caller: Caller) -> bool:
    """Whether the caller has one of the tenants, if any are listed, and is one of the roles or users, if any are."""
    # A role that is spelled like a user's entry must not pass for that user.
    held = {role for role in caller.roles if not role.startswith(("user:", "tenant:"))}
    held |= {f"{kind}:{name}" for kind, name in (("user", caller.user), ("tenant", caller.tenant)) if name}
    return all(not held.isdisjoint(part) for parts in _parted(access) for part in parts if part)


def combined(lists: Iterable[Sequence[str]]) -> tuple[str, ...]:
    """The entries that admit only those whom every list admits."""
    parts = [part for access in lists for part in _parted(access)]
    restrictions = [tenants for tenants, _ in parts if tenants]
    access = [tenant for first in restrictions[:1] for tenant in first if all(tenant in each for each in restrictions)]
    if restrictions and not access:
        raise InputError("its access lists have no tenant in common, so nobody could see it. Mend one of them.")
    groups = {frozenset(people): people for _, people in parts if people}
    narrowest = [people for group, people in groups.items() if not any(other < group for other in groups)]
    for number, people in enumerate(narrowest):
        access += [AND, *people] if number else people
    return tuple(access)


def _parted(access: Sequence[str]) -> list[tuple[list[str], list[str]]]:
    """For each list, its tenants and its roles and users."""
    parts: list[tuple[list[str], list[str]]] = [([], [])]
    for entry in access:
        if entry == AND:
            parts.append(([], []))
        else:
            parts[-1][0 if entry.startswith("tenant:") else 1].append(entry)
    return parts


def entries_in(value: Any) -> tuple[str, ...]:
    """A list as someone wrote it. One that is empty or unclear is refused, since it may have been meant to restrict."""
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str | int) and not isinstance(item, bool) for item in items):
        raise InputError(f"the access list must be a list of names, {_EXAMPLE}.")
    names = [name for item in items for part in re.split(r"[,;|\n]", str(item)) if (name := part.strip(_AROUND))]
    if not names:
        raise InputError("the access list is empty. Name who may see it, or delete the list to let everyone.")
    return tuple(dict.fromkeys(map(_entry, names)))


def _entry(name: str) -> str:
    parts = re.fullmatch(r"(\w+)\s*([:=])\s*(.*)", name)
    # A misspelt tenant would count as one more role, and the other roles would then do for any tenant.
    kind = difflib.get_close_matches(parts[1].lower(), ("user", "tenant"), n=1, cutoff=0.8) if parts else []
    if parts and kind and kind[0] == parts[1].lower() and parts[2] == ":" and parts[3]:
        return f"{kind[0]}:{parts[3]}"
    if kind or name == AND:
        raise InputError(f'the access entry "{name[:60]}" is unclear. Write a role, user:NAME or tenant:NAME.')
    return name


@dataclass(frozen=True)
class _Rule:
    pattern: str
    entries: tuple[str, ...]

    def expression(self) -> str:
        """Matches the path itself, and all that is below it."""
        path = unicodedata.normalize("NFC", self.pattern).replace("\\", "/").removeprefix("./").strip("/")
        glob = "*" if path in ("", ".") else path
        globs = {glob, glob.replace("**/", ""), glob.replace("[", "[[]")}
        return "|".join(fnmatch.translate(each + below) for each in sorted(globs) for below in ("", "/*"))


def lists_by_file(root: Path, files: Sequence[str], rule_files: Iterable[str]) -> dict[str, list[tuple[str, ...]]]:
    """The lists that the rule files give to each file. All are named by their paths inside `root`."""
    lists: dict[str, list[tuple[str, ...]]] = {}
    for rule_file in sorted(rule_files, key=lambda name: (name.count("/"), name)):
        folder = rule_file[: rule_file.rfind("/") + 1]
        below = {file: unicodedata.normalize("NFC", file[len(folder) :]) for file in files if file.startswith(folder)}
        for rule in _rules(root / rule_file):
            # `*.pdf` also restricts `PAY.PDF`, but a rule that fits nothing as written is taken for a slip.
            exact, loose = re.compile(rule.expression()), re.compile(rule.expression(), re.IGNORECASE)
            matched = [file for file, inside in below.items() if loose.match(inside)]
            if not any(exact.match(below[file]) for file in matched):
                tops = sorted({"".join(inside.partition("/")[:2]) for inside in below.values()})
                hint = suggest(rule.pattern, tops[:30]) if tops else "Delete it."
                raise InputError(f'{root / rule_file}: the rule "{rule.pattern}" matches no file. {hint}')
            for file in matched:
                lists.setdefault(file, []).append(rule.entries)
    return lists


def refuse_rules_above(path: Path, files: Sequence[str]) -> None:
    """A part of a corpus that is indexed alone must not lose the lists that the whole gives it."""
    try:
        rules = _rules(path)
    except InputError:
        # So far above, it may be another program's file. It is taken for ours only if a line names these documents.
        rules = []
        with suppress(InputError, OSError):
            rules = [_Rule(pattern, ()) for pattern in _PATH_OF_A_RULE.findall(read_text(path))]
    names = [unicodedata.normalize("NFC", file) for file in files]
    for rule in (each for each in rules if any(map(re.compile(each.expression(), re.IGNORECASE).match, names))):
        raise InputError(
            f'The rule "{rule.pattern}" in {path} covers these documents, and lies above the corpus. '
            f"Index {path.parent}, or give the corpus its own access.yaml in place of that rule."
        )


def _rules(path: Path) -> list[_Rule]:
    form = 'Each line is a path and who may see it: "hr/": [hr, "user:ann"]'
    try:
        text = read_text(path)
    except OSError as error:
        raise InputError(f"{path} cannot be opened ({error.strerror}). Check its permissions.") from None
    try:
        written = yaml_in(text)
    except InputError as error:
        raise InputError(f"{path}, {error} {form}") from None
    if not isinstance(written, dict) or not written:
        raise InputError(f"{path} holds no rules. {form}")
    rules = []
    for pattern, entries in written.items():
        try:
            rules.append(_Rule(pattern, entries_in(entries)))
        except InputError as error:
            raise InputError(f'{path}, rule "{pattern}": {error}') from None
    return rules
