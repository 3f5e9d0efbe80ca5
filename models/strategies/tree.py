"""Working a task out before answering: in one call, or by a bounded best-first search over steps."""

from functools import partial

from honed.models.binding import Effort
from honed.models.strategies.agreeing import normal
from honed.models.strategies.asking import Asker, Reply, attempted
from honed.signatures.deliberating import JudgeSteps, NextStep, Think

_WORTH = {"wrong": 0, "unsure": 1, "right": 2, "solved": 3}

Path = tuple[str, ...]


def think_first(asker: Asker, effort: Effort) -> Reply:
    """Chain of thought for a reply that has no room for it, such as a tool call."""
    thought = attempted(partial(asker.about, Think))
    return _answer(asker, "" if isinstance(thought, Exception) else thought["thinking"])


def search(asker: Asker, effort: Effort) -> Reply:
    """Branch from the best path that has not been, which is an earlier one if the newest steps are judged worse."""
    worth: dict[Path, int] = {(): _WORTH["unsure"]}
    branched: set[Path] = set()

    def rank(path: Path) -> tuple[int, int]:
        return worth[path], len(path)

    for _ in range(effort.depth):
        path = max((each for each in worth if worth[each] and each not in branched), key=rank, default=None)
        if path is None or worth[path] == _WORTH["solved"]:
            break
        branched.add(path)
        worth |= _branches(asker, effort, path)
    return _answer(asker, _listed(max(worth, key=rank)))


def _branches(asker: Asker, effort: Effort, path: Path) -> dict[Path, int]:
    proposals = [partial(asker.about, NextStep, at, steps_so_far=_listed(path) or None) for at in range(effort.width)]
    seen, paths = [normal(each) for each in ("", *path)], []
    for step in (each["next_step"].strip() for each in asker.together(proposals) if isinstance(each, dict)):
        if normal(step) not in seen:
            seen.append(normal(step))
            paths.append((*path, step))
    verdicts = asker.together(
        [partial(asker.about, JudgeSteps, rubric=effort.rubric or None, steps_so_far=_listed(each)) for each in paths]
    )
    return {
        each: _WORTH[said["verdict"] if isinstance(said, dict) else "unsure"]
        for each, said in zip(paths, verdicts, strict=True)
    }


def _listed(path: Path) -> str:
    return "\n".join(f"{number}. {step}" for number, step in enumerate(path, start=1))


def _answer(asker: Asker, notes: str) -> Reply:
    """Without the notes if the call fails with them, as it does when they make the prompt too long."""
    noted = attempted(partial(asker.answer, notes)) if notes else None
    return noted if isinstance(noted, Reply) else asker.answer()
