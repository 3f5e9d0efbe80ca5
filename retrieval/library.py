"""A corpus during a compile: the recipes worth trying on it, each built when a candidate first needs it."""

import shutil
import threading
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import dspy

from honed.core.errors import BundleError, InputError
from honed.data.corpus import Corpus, read_corpus
from honed.data.documents import Document
from honed.models.embedded.encoders import Encoder
from honed.models.embedded.image_encoder import image_model
from honed.models.encoding import encoder_entry, open_encoder
from honed.models.entry import ModelEntry
from honed.retrieval.catalog import Catalog
from honed.retrieval.languages import language_of
from honed.retrieval.recipe import KNOBS, UNWRITTEN, IndexSettings, Recipe, is_written
from honed.retrieval.shelf import Shelf
from honed.retrieval.snapshot import Snapshot
from honed.retrieval.updating import followers, forget_tried, source_names, update_all

CHARACTERS_A_MINUTE = 1_000_000
"""How much may be indexed again for each minute of the budget. On two cores that takes about a fifth of it."""

_OTHERS: Sequence[tuple[str, Any]] = (
    ("chunk_tokens", 112),
    ("prefix", "title"),
    ("chunker", "sentence"),
    ("chunker", "fixed"),
    ("chunker", "recursive"),
    ("chunker", "semantic"),
    ("prefix", "none"),
)
"""Alternatives to the default recipe, the likeliest to matter first."""
_FOR_SEVERAL = (("graph", "names", 2), ("tree", "extractive", 3))
"""Alternatives that are tried only if some rows need at least so many documents. They embed no chunk again."""
_SOME_ROWS = 0.1
_FOREIGN = 0.2
_SAMPLE = 300


def encoders_for(documents: Sequence[Document]) -> list[ModelEntry]:
    """The default encoder reads only English. Where much of the text is not, the multilingual one is tried too."""
    sample = [each for each in documents[:: max(len(documents) // _SAMPLE, 1)] if each.text and not each.code]
    foreign = sum(language_of(each.text) != "english" for each in sample) / max(len(sample), 1)
    names = [Encoder.default, *[Encoder.multilingual] * (foreign >= _FOREIGN)]
    return [encoder_entry(name, Path()) for name in (names[::-1] if foreign > 0.5 else names)]


class Library:
    def __init__(
        self,
        name: str,
        corpus: Corpus,
        paths: Sequence[Path] = (),
        *,
        encoders: Sequence[ModelEntry] = (),
        given: IndexSettings | None = None,
        writer: ModelEntry | None = None,
        minutes: float = 0,
    ) -> None:
        """A setting that is not `given` has as many alternatives as can be indexed in a part of `minutes`."""
        self._paths, self._sources = paths, source_names(paths)
        self.name, self.corpus, self.writer = f"{name}:{', '.join(self._sources)}", corpus, writer
        self.encoders = {each.name.removeprefix("local/"): each for each in encoders or encoders_for(corpus.documents)}
        self.image_encoder = image_model(given.image_encoder if given else None)
        self.pictured = any(each.pictures for each in corpus.documents)
        self.characters = sum(len(each.text) for each in corpus.documents)
        fixed = {"encoder": list(self.encoders), **{key: values for key, values in given or () if values}}
        self.choices = {key: fixed.get(key) or [Recipe.model_fields[key].default] for key in KNOBS}
        # What a hosted encoder costs is spent only on what was asked for.
        free = all(each.embedded for each in self.encoders.values())
        room = int(free * minutes * CHARACTERS_A_MINUTE / self.characters)
        for key, value in [(key, value) for key, value in _OTHERS if key not in fixed][:room]:
            self.choices[key].append(value)
        self._open = [key for key in KNOBS if key not in fixed and room]
        self._built: dict[tuple[Any, ...], Snapshot] = {}
        self._lock = threading.RLock()

    def suit(self, gold: Sequence[Sequence[str]]) -> bool:
        """Offer a graph or a tree if the rows, whose documents these are, often need several. Says whether they do."""
        offered = {
            key: [self.choices[key][0], value]
            for key, value, fewest in _FOR_SEVERAL
            if key in self._open and sum(len(each) >= fewest for each in gold) > _SOME_ROWS * len(gold)
        }
        self.choices |= offered
        return bool(offered)

    @property
    def id(self) -> str:
        return self.corpus.id

    @cached_property
    def documents(self) -> dict[str, Document]:
        return {each.id: each for each in self.corpus.documents}

    @cached_property
    def catalog(self) -> Catalog:
        return Catalog.of(self.corpus.documents)

    @property
    def first(self) -> dict[str, Any]:
        return {name: values[0] for name, values in self.choices.items()}

    def calls_models(self, knobs: Mapping[str, Any]) -> bool:
        """Whether indexing with these settings takes anything that a budget counts."""
        return is_written(knobs) or not self.encoders[knobs["encoder"]].embedded

    def snapshot(self, knobs: Mapping[str, Any]) -> Snapshot:
        entry = self.encoders[knobs["encoder"]]
        if dspy.settings.get("honed_dry_run") and self.calls_models(knobs):
            # A dry run's scores are made up, so a snapshot that costs nothing will do.
            entry = entry if entry.embedded else encoder_entry(None, Path())
            free = {name: value for name, value in UNWRITTEN.items() if knobs[name] == "written"}
            knobs = {**knobs, **free, "encoder": entry.model, "questions": False}
        with self._lock:
            if (key := tuple(knobs.values())) not in self._built:
                made = {"encoder": entry, "revision": open_encoder(entry).revision, "image_encoder": self.image_encoder}
                writer = self.writer if is_written(knobs) else None
                recipe = Recipe(corpus=self.name, writer=writer, **{**knobs, **made})
                self._built[key] = self._build(recipe)
            return self._built[key]

    def secured(self, snapshot: Snapshot, scratch: Path) -> Snapshot:
        """A copy that no update deletes. If one already has, it is written again from what is still open."""
        try:
            return Snapshot(shutil.copytree(snapshot.folder, scratch / "copy"), snapshot.id)
        except (OSError, BundleError):
            return Shelf(scratch).add(self.corpus, self._sources, snapshot.recipe, [snapshot])[0]

    def publish(self, chosen: Snapshot) -> list[str]:
        """Have every version of the experiment search the documents as they are now. Returns notes on any that do not.

        They are read again, since a document may have been withdrawn while the compile ran.
        """
        shelf = Shelf.of(chosen.recipe)
        try:
            now = read_corpus(self._paths, self.corpus, photos=bool(self.image_encoder))
        except InputError:
            now = None
        if (unchanged := now is not None and now.id == self.id) or not shelf.watched.exists():
            shelf.adopt(chosen, self.corpus, self._sources)
        shutil.rmtree(Shelf.of(chosen.recipe, tried=True).folder, ignore_errors=True)
        if now:
            forget_tried(self._paths, now)
        behind = [
            (each, recipe)
            for each, recipe in followers(self._paths)
            if not (unchanged and (pointer := each.pointer()) and pointer.documents == self.id)
        ]
        own = [each for each in behind if each[1].experiment == chosen.recipe.experiment and not each[1].calls_models]
        others = sorted({recipe.experiment for each, recipe in behind if (each, recipe) not in own})
        stale = [
            f"An index of {name} may be behind these files. To update it, run honed index on them." for name in others
        ]
        return update_all(own)[1] + stale

    def _build(self, recipe: Recipe) -> Snapshot:
        live = Shelf.of(recipe).usable()
        if live and live[0].documents == self.id:
            return live[1]
        others = [*(live[1:] if live else ()), *self._built.values()]
        # An earlier version's other recipe may still have most of the vectors.
        others += [found[1] for each, _ in ([] if others else followers(self._paths)) if (found := each.usable())]
        return Shelf.of(recipe, tried=True).add(self.corpus, self._sources, recipe, others)[0]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self
