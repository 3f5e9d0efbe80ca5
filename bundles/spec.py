"""A candidate: everything that the compiler can change about a program, as JSON."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import dspy
from pydantic import BaseModel, ConfigDict, JsonValue

from honed.core.files import digest, jsonable
from honed.core.knob import Threshold
from honed.core.parts import knobs, predictors
from honed.data.image_inputs import takes_images
from honed.models.binding import REASONING, Binding
from honed.models.embedded.encoders import Encoder
from honed.models.gateway import Shows
from honed.models.strategies.settings import strategy_of


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Demo(Frozen):
    fields: dict[str, JsonValue]
    documents: list[str] = []
    quotes: list[str] = []
    """The documents and sentences that it quotes. It is dropped when one of them is deleted or restricted."""

    @property
    def quoted(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        return tuple(self.documents), tuple(self.quotes)

    @classmethod
    def of(cls, values: Any, signature: type[dspy.Signature]) -> Self:
        """Keep the signature's fields, and nothing else that came with the row."""
        return cls(fields={name: jsonable(values[name]) for name in (*signature.fields, REASONING) if name in values})


class Prompting(Frozen):
    binding: Binding
    instructions: str
    demos: list[Demo] = []
    nearest: int = 0
    """If above 0, each call is shown only this many of the demos: those most like its inputs."""
    encoder: str | None = None
    """The one that finds them. None is the default."""


class Spec(Frozen):
    knobs: dict[str, JsonValue]
    predictors: dict[str, Prompting]

    @classmethod
    def of(cls, module: dspy.Module, binding: Binding | None) -> Self:
        """The module as its author wrote it, with every predictor that has no binding bound to one model."""
        prompting = {
            path: Prompting(
                binding=strategy_of(each).imposed_on(bound, each.demos),
                nearest=getattr(each, "nearest", 0),
                encoder=getattr(getattr(each, "nearest_by", None), "name", None),
                instructions=each.signature.instructions,
                demos=[Demo.of(demo, each.signature) for demo in each.demos if not takes_images(each.signature)],
            )
            for path, each in predictors(module).items()
            if (bound := getattr(each, "binding", binding))
        }
        return cls(knobs={path: knob.value for path, knob in knobs(module).items()}, predictors=prompting)

    def apply(self, module: dspy.Module) -> dspy.Module:
        """Set the module's knobs and prompts. A knob that this spec does not know keeps its default."""
        for path, knob in knobs(module).items():
            knob.value = self.knobs.get(path, knob.value)
            if isinstance(knob, Threshold):
                knob.path = path
        for path, each in predictors(module).items():
            wanted = self.predictors[path]
            each.binding, each.nearest, each.path = wanted.binding, wanted.nearest, path
            each.nearest_by = Encoder(wanted.encoder) if wanted.nearest else None
            each.signature = each.signature.with_instructions(wanted.instructions)
            each.demos = [dspy.Example(demo.fields) for demo in wanted.demos]
            for example, demo in zip(each.demos, wanted.demos, strict=True):
                # An attribute with an underscore is no field, so no prompt shows it.
                example._quoted = demo.quoted
        return module

    def with_knobs(self, values: Mapping[str, Any]) -> "Spec":
        return Spec(knobs={**self.knobs, **values}, predictors=self.predictors)

    def with_prompting(self, paths: Collection[str], **changes: Any) -> "Spec":
        changed = {path: self.predictors[path].model_copy(update=changes) for path in paths}
        return Spec(knobs=self.knobs, predictors=self.predictors | changed)

    def adopting(self, other: "Spec", under: str = "") -> "Spec":
        """With the other's settings wherever this has a place for them. `under` is the path of the other's module."""

        def place(path: str) -> str:
            return path if not under else under if path == "self" else f"{under}.{path}"

        knobs = {place(path): value for path, value in other.knobs.items() if place(path) in self.knobs}
        prompts = {place(path): each for path, each in other.predictors.items() if place(path) in self.predictors}
        return Spec(knobs=self.knobs | knobs, predictors=self.predictors | prompts)

    def quoting_only(self, shows: Shows) -> "Spec":
        """Without the demos that quote what is deleted or restricted."""
        spec = self
        for path, each in self.predictors.items():
            kept = [demo for demo in each.demos if shows(*demo.quoted)]
            spec = spec.with_prompting([path], demos=kept)
        return spec

    @cached_property
    def id(self) -> str:
        return digest(self.model_dump(mode="json"))

    def settings(self) -> dict[str, JsonValue]:
        """Every choice under one flat name."""
        flat = dict(self.knobs)
        for path, each in self.predictors.items():
            flat[f"{path}.model"], flat[f"{path}.adapter"] = each.binding.model, each.binding.adapter
            flat[f"{path}.instructions"] = each.instructions
            flat[f"{path}.demos"] = [demo.fields for demo in each.demos]
            behind = each.binding.fallback
            unusual = {
                "nearest": each.nearest,
                "strategy": each.binding.strategy != "as written" and each.binding.strategy_in_words,
                "rubric": each.binding.strategy != "vote" and each.binding.effort.rubric,
                "fallback": behind and f"{behind.model} below {each.binding.threshold:.3g}",
            }
            flat |= {f"{path}.{name}": value for name, value in unusual.items() if value}
        return flat

    @property
    def most_calls(self) -> int:
        """That one prediction of its dearest predictor takes."""
        return max((each.binding.most_calls for each in self.predictors.values()), default=1)

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.predictors.values() for name in each.binding.models))


@dataclass(frozen=True)
class Change:
    setting: str
    before: Any
    after: Any

    def __str__(self) -> str:
        return f"{self.setting}: {brief(self.before)} -> {brief(self.after)}"


def changes(before: dict[str, Any], after: dict[str, Any]) -> Iterator[Change]:
    for name in {**before, **after}:
        if before.get(name) != after.get(name):
            yield Change(name, before.get(name), after.get(name))


def brief(value: Any) -> str:
    """A setting's value for one line. A list of demos is counted."""
    return str(len(value) if isinstance(value, list) else "none" if value is None else value)
