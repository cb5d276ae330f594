"""Draws each row's ratio against its goal, as an SVG with no background, in tones that suit light and dark pages."""

from collections.abc import Callable
from math import log
from xml.sax.saxutils import escape

from benchmarks.report import Outcome, ratio_text

_INK, _MET, _SHORT, _BEHIND = "#757d87", "#2a9160", "#b07d10", "#d9544d"
_WIDTH, _LEFT, _RIGHT, _TOP, _ROW_HEIGHT = 760, 290, 745, 44, 22
_RATIO_COLUMN = _LEFT - 14
_TICKS = [step * 10.0**power for power in range(-4, 5) for step in (1, 2, 5)]

Scale = Callable[[float], float]


def chart(outcomes: list[Outcome]) -> str:
    """Every outcome must have a ratio."""
    ticks = _ticks_around([1, *(value for each in outcomes for value in (each.ratio, each.row.goal))])

    def scale(ratio: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * log(ratio / ticks[0]) / log(ticks[-1] / ticks[0]), 1)

    bottom = _TOP + _ROW_HEIGHT * len(outcomes)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{bottom + 48}" '
        f'viewBox="0 0 {_WIDTH} {bottom + 48}" font-family="sans-serif" font-size="13" fill="{_INK}" role="img">',
        "<title>The ratio of each row of the benchmark, and its goal</title>",
        *_legend(),
        *(_gridline(scale(tick), tick, bottom) for tick in ticks),
        *(_row(each, _TOP + _ROW_HEIGHT * index + _ROW_HEIGHT // 2, scale) for index, each in enumerate(outcomes)),
        _text((_LEFT + _RIGHT) / 2, bottom + 36, "Ratio, on a log scale. Above 1, kop is better", "middle"),
        "</svg>",
    ]
    return "\n".join(parts) + "\n"


def _ticks_around(values: list[float]) -> list[float]:
    lowest = max((tick for tick in _TICKS if tick < min(values)), default=_TICKS[0])
    highest = min((tick for tick in _TICKS if tick > max(values)), default=_TICKS[-1])
    return [tick for tick in _TICKS if lowest <= tick <= highest]


def _legend() -> list[str]:
    parts = [_goal(_LEFT + 5, 18), _text(_LEFT + 16, 18, "Goal")]
    for x, colour, meaning in (
        (80, _MET, "Goal met"),
        (190, _SHORT, "Short of it"),
        (305, _BEHIND, "Short, and below 1"),
    ):
        parts += [_dot(_LEFT + x, 18, colour), _text(_LEFT + x + 11, 18, meaning)]
    return parts


def _gridline(x: float, tick: float, bottom: int) -> str:
    line = f'<path d="M{x} {_TOP - 4}V{bottom + 4}" stroke="{_INK}" stroke-opacity="{1 if tick == 1 else 0.25}"/>'
    return line + _text(x, bottom + 15, f"{tick:g}", "middle")


def _row(outcome: Outcome, y: int, scale: Scale) -> str:
    ratio = outcome.ratio
    colour = _MET if outcome.meets_goal else _SHORT if ratio >= 1 else _BEHIND
    return "".join(
        [
            _text(_RATIO_COLUMN - 44, y, outcome.row.label, "end"),
            f'<g fill="{colour}" font-weight="bold">{_text(_RATIO_COLUMN, y, ratio_text(ratio), "end")}</g>',
            f'<path d="M{scale(1)} {y}H{scale(ratio)}" stroke="{colour}" stroke-width="3"/>',
            _dot(scale(ratio), y, colour),
            _goal(scale(outcome.row.goal), y),
        ]
    )


def _dot(x: float, y: int, colour: str) -> str:
    return f'<circle cx="{x}" cy="{y}" r="5" fill="{colour}"/>'


def _goal(x: float, y: int) -> str:
    return f'<path d="M{x} {y - 8}v16" stroke="{_INK}" stroke-width="3"/>'


def _text(x: float, y: int, text: str, anchor: str = "start") -> str:
    """`y` is the middle of the line."""
    return f'<text x="{x}" y="{y + 4.5}" text-anchor="{anchor}">{escape(text)}</text>'
