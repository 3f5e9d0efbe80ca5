"""Replacing the personal data of a labelled row with placeholders that are consistent within the row."""

from collections.abc import Collection, Iterable, Sequence

from honed.data.details import Detail, Details
from honed.data.disguise import Disguise
from honed.data.names import words_of
from honed.data.personal import KINDS


class Anonymiser:
    def __init__(self, known: Iterable[str] = (), kinds: Collection[str] = KINDS) -> None:
        """Whatever stands in the `known` texts is knowledge, and is left."""
        self.details = Details(known, kinds)

    def note(self, cells: Iterable[tuple[str, str]]) -> list[Detail]:
        """The details in a row's texts, each with its heading. Full names and numbers are then found in any row."""
        self.details.remember(found := [each for text, key in cells for each in self.details.of(text, key)])
        return found

    def texts(self, texts: Sequence[str], names: Iterable[str] = (), noted: Iterable[Detail] = ()) -> list[str]:
        """One row's texts with placeholders. The `names` are people's, and `noted` is from the rest of the row."""
        found = [*noted, *(each for text in texts for each in self.details.anywhere(text))]
        people = (words for words in map(words_of, names) if words and not self.details.known.has_name(words, True))
        found += [Detail("name", " ".join(words)) for words in people]
        disguise = Disguise(self.details.known)
        disguise.learn(found, texts)
        return [disguise.hide(text) for text in texts] if found else list(texts)
