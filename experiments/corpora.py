"""An experiment's corpus: reading it, and what it may cost to index."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from honed.core.errors import InputError
from honed.data.corpus import Corpus
from honed.experiments.experiment import Experiment
from honed.models.entry import DEFAULT_READER, ModelEntry
from honed.models.metered import Metered
from honed.models.mimic import CHARACTERS_A_TOKEN
from honed.optimizers.equipping import check_prices
from honed.retrieval.library import Library, read
from honed.retrieval.recipe import IndexSettings
from honed.retrieval.shelf import Shelf

_NAMED = 10


def library_for(written: Experiment, experiment: Experiment) -> tuple[Library | None, list[str]]:
    """The corpus, and notes on it. `experiment` is the written one with its paths made absolute."""
    if not experiment.corpus:
        if experiment.index != IndexSettings() or len(experiment.encoder) > 1:
            raise InputError("index, and a list of encoders, are for a corpus. Add corpus: FOLDER, or remove them.")
        if experiment.encoder and not experiment.embedded_encoder:
            raise InputError("A hosted encoder serves only a corpus. Name a sentence-transformers model instead.")
        return None, []
    corpus = read(experiment.corpus, list(Shelf.in_project()))
    _refuse_labels_inside(experiment, corpus)
    writer = (experiment.teacher, *experiment.models, ModelEntry(name=DEFAULT_READER))
    library = Library(
        f"{written.name}:{', '.join(map(str, written.corpus))}",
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
        notes.append(f"On top of this, {library.writer.name} is called about {calls:,} times to index, or twice that.")
    return notes


def _refuse_labels_inside(experiment: Experiment, corpus: Corpus) -> None:
    labelled: Sequence[Path | None] = [*dict(experiment.data).values(), experiment.must_pass]
    sources = {each.source for each in corpus.documents}
    for path in filter(None, labelled):
        for root in (each.resolve() for each in experiment.corpus if path.resolve().is_relative_to(each.resolve())):
            inside = path.resolve().relative_to(root).as_posix()
            if sources & {inside, f"{root.name}/{inside}"}:
                raise InputError(f"{path} lies inside the corpus, so its answers would be searched. Move it out.")
