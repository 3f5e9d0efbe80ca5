"""Where things stand in the page's drawings."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from honed.experiments.report.content import Trial
from honed.experiments.report.figures import duration

START, END, OTHERS = "(start)", "(end)", "(other tools)"
MOST_TOOLS = 14
ROW, LEFT, RIGHT, WIDTH = 54, 250, 450, 720
"""In the graph: the height of a tool's row, the sides of the tools' boxes, and the whole width."""


@dataclass(frozen=True)
class Axis:
    place: Callable[[float], float]
    """From 0 to 100, in percent of its length."""
    ticks: list[float]


def linear(low: float, high: float, top: float = math.inf) -> Axis:
    """From 0 or more to `top` or less, with round ends."""
    if math.isclose(low, high):
        low, high = 0, top if top < math.inf else high or 1
    span = high - low
    power = 10 ** math.floor(math.log10(span / 4))
    step = next(each * power for each in (1, 2, 5, 10, 20) if each * power >= span / 5)
    first = max(math.floor((low - span / 20) / step), 0)
    last = min(math.ceil((high + span / 20) / step), round(top / step) if top < math.inf else 10**18)
    ticks = [each * step for each in range(first, max(last, first + 1) + 1)]
    return Axis(lambda value: round(100 * (value - ticks[0]) / (ticks[-1] - ticks[0]), 2), ticks)


def logarithmic(low: float, high: float) -> Axis:
    first, last = math.log10(low) - 0.15, math.log10(high) + 0.15
    ticks = [each * 10.0**power for power in range(math.floor(first), math.ceil(last)) for each in (1, 3)]
    ticks = [each for each in ticks[:: 1 + (last - first > 2.5)] if first <= math.log10(each) <= last]
    return Axis(lambda value: round(100 * (math.log10(value) - first) / (last - first), 2), ticks)


@dataclass(frozen=True)
class Scatter:
    title: str
    dots: list[tuple[float, float, Trial]]
    """The chosen one last, so that it lies on top."""
    front: list[tuple[float, float]]
    across: list[tuple[float, str]]
    up: list[tuple[float, str]]


def scatter(trials: Sequence[Trial]) -> Scatter:
    """Cost is money, or time where every candidate is free."""
    paid = any(each.usd for each in trials)
    costs = [1000 * each.usd if paid else each.latency_ms for each in trials]
    # From zero, or the noise between two timings would look like a difference.
    wide = 0 < 20 * min(costs) < max(costs)
    x = logarithmic(min(costs), max(costs)) if wide else linear(0, max(costs))
    scores = [each.score for each in trials]
    y = linear(min(scores), max(scores), 100)
    dots = [(x.place(cost), 100 - y.place(each.score), each) for cost, each in zip(costs, trials, strict=True)]
    return Scatter(
        title=("cost of 1,000 rows" if paid else "mean latency") + ", on a log scale" * wide,
        dots=sorted(
            dots, key=lambda dot: (dot[2].standing == "chosen", dot[2].is_baseline, dot[2].standing == "front")
        ),
        front=sorted((left, top) for left, top, each in dots if each.standing != "beaten"),
        across=[(x.place(each), f"${each:.4g}" if paid else duration(each)) for each in x.ticks],
        up=[(100 - y.place(each), f"{each:g}") for each in y.ticks],
    )


@dataclass(frozen=True)
class Edge:
    source: str
    target: str
    count: int
    path: str
    width: float
    label_at: tuple[float, float]


@dataclass(frozen=True)
class Graph:
    tools: dict[str, float]
    """The height at which each stands."""
    edges: list[Edge]
    middle: float
    height: float


def graph(transitions: Mapping[str, int]) -> Graph:
    """The tools in a column between the start and the end. An arc at their side leads from one to the next."""
    steps = [(*pair.partition(" -> ")[::2], count) for pair, count in transitions.items()]
    calls = Counter[str]()
    for _, target, count in steps:
        calls[target] += count * (target != END)
    names = [name for name, _ in (+calls).most_common(MOST_TOOLS)]
    merged = Counter[tuple[str, str]]()
    for source, target, count in steps:
        a, b = (each if each in (START, END, *names) else OTHERS for each in (source, target))
        merged[a, b] += count
    names += [OTHERS] * (len(+calls) > len(names))
    heights = {name: ROW * (at + 0.5) for at, name in enumerate(names)}
    idle, most = ROW * (len(names) + 0.5), max(merged.values())
    height = ROW * (len(names) + ((START, END) in merged))
    edges = []
    for (source, target), count in merged.items():
        path, label_at = _curve(source, target, heights.get(source, idle), heights.get(target, idle), height / 2)
        edges.append(Edge(source, target, count, path, round(1.2 + 5 * count / most, 1), label_at))
    return Graph(
        heights, sorted(edges, key=lambda each: each.source != START and each.target != END), height / 2, height
    )


def _curve(source: str, target: str, a: float, b: float, middle: float) -> tuple[str, tuple[float, float]]:
    def enters(y: float) -> str:
        return f"M74 {middle}C150 {middle} 130 {y} {LEFT - 50} {y}H{LEFT}"

    def leaves(y: float) -> str:
        return f"H{RIGHT + 70}C{WIDTH - 130} {y} {WIDTH - 150} {middle} {WIDTH - 74} {middle}"

    if source == START:
        return enters(b) + leaves(b) * (target == END), (LEFT - 28, b - 8)
    if target == END:
        return f"M{RIGHT} {a}{leaves(a)}", (RIGHT + 78, a - 8)
    reach, (a, b) = 34 + min(abs(a - b) / 4, 46), (a + 9, b - 9) if a <= b else (a - 9, b + 9)
    return f"M{RIGHT} {a}C{RIGHT + reach} {a} {RIGHT + reach} {b} {RIGHT + 9} {b}", (
        RIGHT + 0.75 * reach + 2,
        (a + b) / 2 + 4,
    )
