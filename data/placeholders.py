"""Replacing the personal data of a labelled row with placeholders that are consistent within the row."""

import re
from collections.abc import Iterable, Sequence
from itertools import count

from honed.data.personal import find

PLACEHOLDER = re.compile(r"\[([A-Z][A-Z_]*)_(\d+)\]")
_GREETED = re.compile(r"(?:^|\n)(?i:hi|hello|hey|dear) (?!Team|Support|Customer|Sir|All|There)([A-Z][a-z]+)(?=[,.!\n])")


class Anonymiser:
    def __init__(self, known: Iterable[str] = ()) -> None:
        """Whatever stands in the `known` texts is knowledge, and is left."""
        self._known = "\n".join(known).casefold()

    def texts(self, texts: Sequence[str], names: Iterable[str] = ()) -> list[str]:
        """One row's texts with placeholders. The `names` are known to be personal."""
        found = [(text[start:end], kind) for text in texts for start, end, kind in find(text)]
        found += [(name, "name") for text in texts for name in _GREETED.findall(text)]
        found = [each for each in found if each[0].casefold() not in self._known and not PLACEHOLDER.search(each[0])]
        found += [(name, "name") for name in names if name.strip() and not PLACEHOLDER.search(name)]
        taken = {each[0] for text in texts for each in PLACEHOLDER.finditer(text)}
        marks: dict[str, str] = {}
        for value, kind in sorted(found, key=lambda each: -len(each[0])):
            if value.casefold() not in marks:
                taken.add(mark := next(each for n in count(1) if (each := f"[{kind.upper()}_{n}]") not in taken))
                for part in [value, *(value.split() if kind == "name" else ())]:
                    marks.setdefault(part.casefold(), mark)
        if not marks:
            return list(texts)
        values = "|".join(map(re.escape, sorted(marks, key=len, reverse=True)))
        pattern = re.compile(rf"(?<![\w\[])(?:{values})(?!\w)", re.IGNORECASE)
        return [pattern.sub(lambda each: marks.get(each[0].casefold(), each[0]), text) for text in texts]
