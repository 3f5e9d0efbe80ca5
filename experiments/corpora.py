"""An experiment's corpus: reading it, and what it may cost to index."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from honed.core.errors import InputError
from honed.core.run import Caller
from honed.core.words import count
from honed.data.corpus import Corpus
from honed.data.rows import Row, letters
from honed.evaluation.grounding import SUPPORTED, accepted
from honed.evaluation.records import circumstances
from honed.experiments.experiment import Experiment
from honed.models.entry import DEFAULT_READER, ModelEntry
from honed.models.metered import Metered
from honed.models.mimic import CHARACTERS_A_TOKEN
from honed.optimizers.equipping import check_prices
from honed.retrieval.library import Library
from honed.retrieval.recipe import IndexSettings
from honed.retrieval.shelf import Shelf
from honed.retrieval.terms import stems
from honed.retrieval.updating import read

_NAMED = 10


def library_for(experiment: Experiment) -> tuple[Library | None, list[str]]:
    """The corpus, and notes on it."""
    if not experiment.corpus:
        routes = experiment.program in ("router", "assistant")
        if experiment.index != IndexSettings() or (len(experiment.encoder) > 1 and not routes):
            raise InputError("index, and a list of encoders, are for a corpus. Add corpus: FOLDER, or remove them.")
        if not all(each.embedded for each in experiment.encoder):
            raise InputError("A hosted encoder serves only a corpus. Name a sentence-transformers model instead.")
        return None, []
    shelves = [*Shelf.in_project(), *Shelf.in_project(tried=True)]
    corpus = read(experiment.corpus, shelves, photos=bool(experiment.index.image_encoder))
    _refuse_labels_inside(experiment, corpus)
    writer = (experiment.teacher, *experiment.models, ModelEntry(name=DEFAULT_READER))
    library = Library(
        experiment.name,
        corpus,
        experiment.corpus,
        encoders=experiment.encoder,
        given=experiment.index,
        writer=next(filter(None, writer)) if experiment.index.written else None,
        # An agent's rows say nothing of where its answers stand.
        minutes=experiment.budget.minutes * (experiment.tools is None),
    )
    paid = [*experiment.encoder, *filter(None, [library.writer])]
    if not experiment.budget.usd and (entry := next((each for each in experiment.encoder if each.paid), None)):
        raise InputError(f"{entry.name} may cost money. Set a limit, such as budget: {{usd: 5}}.")
    return library, skipped_notes(corpus) + check_prices([Metered(each) for each in paid], experiment.budget)


def marked(rows: Sequence[Row], library: Library) -> list[Row]:
    """With `private` set on each row whose labels may come from a restricted document. Those teach no prompt."""
    catalog = library.catalog
    if not catalog.restricted.any():
        return list(rows)
    closed, public = (
        "\n".join(letters(each.text) for each in library.corpus.documents if bool(each.access) == side)
        for side in (True, False)
    )
    reworded = _reworded(
        {answer for row in rows if not row.labels.get("gold_ids") for answer in accepted(row.labels)}, library
    )

    def is_private(row: Row) -> bool:
        if gold := row.labels.get("gold_ids"):
            return not all(map(catalog.is_public, gold))
        return "caller" in circumstances(row) or any(
            each in reworded or (letters(each) in closed and letters(each) not in public)
            for each in accepted(row.labels)
        )

    return [replace(row, setting=row.setting | {"private": True}) if is_private(row) else row for row in rows]


def _reworded(answers: set[str], library: Library) -> set[str]:
    """Those of which a restricted document has most words, and more than any public one has."""
    wording, places = {each: set(stems(each)) for each in answers}, defaultdict[str, list[int]](list)
    wanted, restricted = set[str]().union(*wording.values()), library.catalog.restricted
    for number, document in enumerate(library.corpus.documents if wanted else ()):
        for word in wanted.intersection(stems(document.text)):
            places[word].append(number)
    found = set()
    for answer, words in wording.items():
        counts = np.bincount([number for word in words for number in places[word]], minlength=len(restricted))
        if (most := counts[restricted].max()) >= SUPPORTED * len(words) and most > counts[~restricted].max(initial=0):
            found.add(answer)
    return found


def unseen_notes(rows: Sequence[Row], library: Library) -> list[str]:
    catalog, barred = library.catalog, []
    for row in rows if catalog.restricted.any() else ():
        visible = catalog.visible(circumstances(row).get("caller", Caller()))
        barred += [row] * (not all(visible[catalog.numbers[each]] for each in row.labels.get("gold_ids") or ()))
    mend = "Give them a user, roles or tenant."
    naming = count(len(barred), "row names", "rows name")
    return [f"{naming} a document that their caller may not see (first: {row.origin}). {mend}" for row in barred[:1]]


def skipped_notes(corpus: Corpus) -> list[str]:
    notes = [f"Skipped {each.file}: {each.reason}" for each in corpus.skipped[:_NAMED]]
    if (more := len(corpus.skipped) - _NAMED) > 0:
        notes.append(f"{more} more files were skipped. honed index lists them all.")
    if corpus.ignored:
        kinds = ", ".join(f"{count} {suffix}" for suffix, count in Counter(corpus.ignored).most_common(_NAMED))
        notes.append(f"Left out of the corpus, as they are not documents: {kinds}.")
    return notes


def indexing_notes(library: Library | None) -> list[str]:
    """What a quote leaves out."""
    if library is None:
        return []
    tokens, notes = library.characters // CHARACTERS_A_TOKEN, []
    for entry in (each for each in library.encoders.values() if not each.embedded):
        price = Metered(entry).price
        cost = f", for ${price.of(tokens, 0):.2g}" if price else ""
        notes.append(f"On top of this, {entry.name} embeds about {tokens:,} tokens for each index{cost}.")
    if library.writer:
        calls = max(tokens // min(library.choices["chunk_tokens"]), len(library.documents))
        notes.append(f"On top of this, {library.writer.name} is called about {calls:,} times for each written part.")
    return notes


def _refuse_labels_inside(experiment: Experiment, corpus: Corpus) -> None:
    data, sources = experiment.data, {each.source for each in corpus.documents}
    for path in filter(None, [data.train, data.dev, data.test, *data.extra, experiment.must_pass]):
        for root in (each.resolve() for each in experiment.corpus if path.resolve().is_relative_to(each.resolve())):
            inside = path.resolve().relative_to(root).as_posix()
            if path.resolve() == root or sources & {inside, f"{root.name}/{inside}"}:
                raise InputError(f"{path} lies inside the corpus, so its answers would be searched. Move it out.")
