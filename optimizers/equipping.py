"""Giving a program its gateway for a compile, if the budget can be kept with those models."""

from collections import defaultdict
from collections.abc import Sequence

import dspy

from honed.bundles.spec import Spec
from honed.core.budget import BudgetSettings
from honed.core.errors import InputError
from honed.core.parts import predictors, walk
from honed.models.binding import Binding
from honed.models.entry import DEFAULT_CHAT, DEFAULT_READER, ModelEntry
from honed.models.gateway import Gateway
from honed.models.metered import Metered
from honed.models.strategies.settings import Strategies, hand_down
from honed.programs.acting.planner import Planner
from honed.programs.rag import Rag


def equip(
    program: dspy.Module,
    models: Sequence[ModelEntry],
    teacher: ModelEntry | None,
    budget: BudgetSettings,
    *,
    rules: str = "",
    needs_prices: bool = False,
    judge: ModelEntry | None = None,
    strategies: Strategies | None = None,
) -> tuple[Gateway, list[str]]:
    """The gateway, and notes on what its costs will leave out. With no models, an embedded one that suits is used."""
    for path, predictor in predictors(program).items():
        if predictor.lm is not None:
            raise InputError(f'The predictor "{path}" sets its own LM. Remove that, and list the model under models.')
    hand_down(program, strategies or Strategies())
    gateway = Gateway(models or _defaults(program), rules, teacher, judge=judge)
    return gateway, check_prices(gateway.everyone, budget, needs_prices)


def strategy_notes(program: dspy.Module, gateway: Gateway) -> list[str]:
    """A strategy that the user has set is the baseline's too, so no list of changes would name it."""
    paths = defaultdict(list)
    for path, each in Spec.of(program, next(iter(gateway.bindings), None)).predictors.items():
        if each.binding.strategy != "as written":
            paths[each.binding.strategy_in_words].append(path)
    return [f"The baseline has the strategy {name} for {', '.join(each)}." for name, each in paths.items()]


def _defaults(program: dspy.Module) -> list[ModelEntry]:
    """The chat model for a program that acts or converses, and the reader for any other, and for `rag` within it."""
    parts = [part for _, part in walk(program)]
    if not any(isinstance(part, Planner) or getattr(part, "converses", False) for part in parts):
        return [ModelEntry(name=DEFAULT_READER)] if predictors(program) else []
    readers = [each for part in parts if isinstance(part, Rag) for each in predictors(part).values()]
    for each in readers:
        each.binding = Binding(model=DEFAULT_READER, adapter="compact")
    return [ModelEntry(name=name) for name in (DEFAULT_CHAT, *[DEFAULT_READER] * bool(readers))]


def check_prices(models: Sequence[Metered], budget: BudgetSettings, needs_prices: bool = False) -> list[str]:
    notes = []
    for model in models:
        name = model.entry.name
        if model.entry.paid and not (budget.usd or budget.lm_calls):
            raise InputError(f"{name} may cost money. Set a limit, such as budget: {{usd: 5}} or {{lm_calls: 2000}}.")
        if (budget.usd or needs_prices) and model.price is None:
            raise InputError(
                f"The price of {name} is not known, so a usd limit cannot be kept. Add price: {{input: X, output: Y}} "
                "to its entry, in dollars for a million tokens."
            )
        if model.price is None:
            notes.append(f"The price of {name} is not known, so its calls are missing from every cost shown.")
        if budget.usd and model.entry.provider == "server" and not model.entry.price:
            notes.append(f"{name} is on this machine and counts as free. If it relays to a paid model, give its price.")
    return notes
