"""First labels for a corpus that has none: questions that a model drafts, for a person to review."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import dspy
import yaml
from pydantic import ValidationError

from honed.core import progress
from honed.core.errors import InputError
from honed.core.files import write_bytes
from honed.core.validation import explain
from honed.data.corpus import Skipped, read_corpus
from honed.data.documents import Document
from honed.data.rows import letters
from honed.data.shapes import LABELLED_BY
from honed.data.writing import write_table
from honed.evaluation.grounding import holds
from honed.evaluation.records import in_order
from honed.experiments.scaffold import check_project, name_for, paths_from
from honed.models.entry import DEFAULT_READER, ModelEntry
from honed.models.errors import PromptTooLong
from honed.models.gateway import Gateway
from honed.programs.base import serve
from honed.retrieval.sentences import sentences
from honed.retrieval.terms import stems
from honed.signatures.prompts import AnswerFromEvidence, AskAboutPassage

TRIES = 4
"""Sentences tried for each question that is wanted."""

_WORDS = range(8, 60)
_VAGUE = re.compile(r"\b(passage|article|text|author|speaker|narrator|purpose of (this|the) document)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Drafted:
    experiment: Path
    questions_file: Path
    questions: int
    documents: int
    skipped: list[Skipped]


class Drafter(dspy.Module):
    """A question is kept only if the same model, asked it, answers with words from the sentence."""

    def __init__(self) -> None:
        self.ask, self.answer = dspy.Predict(AskAboutPassage), dspy.Predict(AnswerFromEvidence)

    def forward(self, title: str, quote: str) -> tuple[str, str] | None:
        try:
            question = self.ask(passage=f"{title}: {quote}").question.strip()
            if not question.endswith(("?", "？")) or len(set(stems(question))) < 3 or _VAGUE.search(question):
                return None
            answer = self.answer(context=quote, question=question).answer.strip().rstrip(".")
        except (PromptTooLong, dspy.AdapterParseError):
            return None
        return (question, answer) if letters(answer) and holds(quote, answer) and not holds(question, answer) else None


def draft(paths: Sequence[Path], project: Path, wanted: int, model: str | None) -> Drafted:
    """Write a sheet of questions and an experiment file. Nothing that is already there is overwritten."""
    name = name_for(paths[0], "answers")
    experiment, sheet = project / f"{name}.yaml", project / f"{name}-questions.csv"
    check_project(project, [experiment, sheet], paths)
    try:
        entry = ModelEntry.model_validate(model or DEFAULT_READER).found_from(Path())
    except ValidationError as error:
        raise InputError(f"--model: {explain(error)}") from None
    corpus, drafter, rows = read_corpus(paths), serve(Drafter(), Gateway([entry])), dict[str, list[str]]()
    places = islice(_places(corpus.documents), TRIES * wanted)
    with progress.task("Drafting questions", wanted) as advance, dspy.context(honed_batched=True):
        for (document, quote), pair in in_order(lambda each: (each, drafter(each[0].title, each[1])), places, drafter):
            if pair and letters(pair[0]) not in rows:
                rows[letters(pair[0])] = [*pair, document.id, quote, "model"]
                advance(1)
            if len(rows) == wanted:
                break
    if not rows:
        raise InputError(
            "No question could be drafted. That takes sentences of prose in documents with no access list."
        )
    columns = ["question", "answer", "gold_ids", "gold_quotes", LABELLED_BY]
    write_table(sheet, columns, [dict(zip(columns, each, strict=True)) for each in rows.values()])
    keys = {"name": name, "program": "rag", "corpus": paths_from(project, paths), "data": sheet.name}
    write_bytes(experiment, yaml.safe_dump(keys, sort_keys=False, allow_unicode=True).encode())
    return Drafted(experiment, sheet, len(rows), len(corpus.documents), corpus.skipped)


def _places(documents: Sequence[Document]) -> Iterator[tuple[Document, str]]:
    """A sentence from each public document in turn, so that the questions are spread over the corpus."""
    chance = random.Random(0)

    def quotes(document: Document) -> Iterator[tuple[Document, str]]:
        spans = sentences(document.text)
        for start, end in chance.sample(spans, len(spans)):
            quote = " ".join(document.text[start:end].split()).lstrip("-*+=@> ")
            if len(quote.split()) in _WORDS and not quote.startswith(("#", "|", "[")):
                yield document, quote

    queues = [quotes(each) for each in documents if not each.access and not each.code]
    chance.shuffle(queues)
    while queues:
        left = []
        for queue in queues:
            if found := next(queue, None):
                left.append(queue)
                yield found
        queues = left
