"""Figures and traits in plain words."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import polars as pl

from polars_cluster.results.centers import in_own_units

# The effect from which a trait is worth a mention, and how many a description has.
NOTABLE = 0.1
_MOST_TRAITS = 3
_LONGEST_TEXT = 60
_ALL = 1 - 1e-12
_YES, _NO = ("true", "yes", "y"), ("false", "no", "n")


def percent(share: float) -> str:
    """Never 0% or 100% unless it is so."""
    if 0 < share < 0.0005 or 0.9995 <= share < _ALL:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}" if 0 < min(share, _ALL - share) < 0.01 else f"{share:.0%}"


def figure(value: float, digits: int = 3) -> str:
    """With so many digits, or all of a whole number's."""
    if abs(value) >= 1e15 or 0 < abs(value) < 1e-4:
        return f"{value:.{digits}g}"
    rounded = float(f"{value:.{digits}g}")
    return f"{value:,.0f}" if abs(rounded) >= 10 ** (digits - 1) else f"{rounded + 0.0:,.15g}"


def figures(dtype: pl.DataType, origin: int, ones: Any, others: Any) -> list[tuple[str, str]]:
    """Pairs of a column's numbers as text, with enough digits to tell unequal ones apart."""
    if dtype.is_temporal():
        texts = (in_own_units(each, origin, dtype).to_list() for each in (ones, others))
        return [_apart(_moment, *pair) for pair in zip(*texts, strict=True)]
    pairs = zip((ones + float(origin)).tolist(), (others + float(origin)).tolist(), strict=True)
    return [_apart(figure, *pair) for pair in pairs]


def shortened(text: str, longest: int = _LONGEST_TEXT) -> str:
    """On one line."""
    if not text.isprintable():
        text = "".join(each if each.isprintable() else " " for each in text)
    return text if len(text) <= longest else text[: longest - 1] + "…"


def level_text(level: str | None) -> str:
    return "missing" if level is None else shortened(level) if level.strip() else "blank"


def number_trait(
    column: str, dtype: pl.DataType, effect: float, measure: str, texts: tuple[str, str]
) -> str:
    words = ("low", "high")
    if dtype.is_temporal():
        words = ("short", "long") if dtype == pl.Duration else ("early", "late")
    word = words[effect > 0] if abs(effect) >= NOTABLE else "typical"
    return f"{word} {shortened(column)} ({measure} {texts[0]} against {texts[1]})"


def yes_among(levels: Sequence[str | None]) -> int | None:
    """The place of the yes, if the levels are just a yes and a no."""
    folded = [(level or "").strip().lower() for level in levels]
    if len(folded) == 2 and folded[0] in _NO and folded[1] in _YES:
        return 1
    return None


def level_trait(column: str, level: str | None, share: float, overall: float) -> str:
    shares = f" ({percent(share)} against {percent(overall)})"
    if share > 0.5 >= overall:
        word, shares = ("always", "") if share > _ALL else ("mostly", f" ({percent(share)})")
    elif percent(share) == percent(overall):
        word = "as often"
    elif share > overall:
        word = "always" if share > _ALL else "mostly" if share > 0.8 else "more often"
    else:
        word = (
            "never" if not share else "rarely" if share < min(overall / 2, 0.15) else "less often"
        )
    column, folded = shortened(column), (level or "").strip().lower()
    if level is None or folded in _YES or (folded in _NO and share >= overall):
        return f"{word} {'missing ' if level is None else 'no ' * (folded in _NO)}{column}{shares}"
    if level.isalpha() and level.islower() and folded not in _NO:
        return f"{word} {shortened(level)} {column}{shares}"
    return f"{column} {word} '{shortened(level)}'{shares}"


def description(share: float, traits: Sequence[tuple[str | None, float | None, str | None]]) -> str:
    """From each trait by falling effect, with that effect and the figure that it is about."""
    firsts, echoes, known = dict[object, str](), list[str](), False
    for trait, effect, shown in traits:
        known |= effect is not None
        if not trait or effect is None or abs(effect) < NOTABLE:
            continue
        # Columns that repeat each other, to the last figure, give way to others.
        if firsts.setdefault((round(effect, 9), shown), trait) is not trait:
            echoes.append(trait)
    text = (
        ", ".join([*firsts.values(), *echoes][:_MOST_TRAITS]) or "no column sets it apart" * known
    )
    return f"{percent(share)} of rows{text and ': '}{text}"


def _apart(show: Callable[[Any, int], str], one: Any, other: Any) -> tuple[str, str]:
    """A value that is None or NaN gives no text."""
    if one is None or one != one:
        return "", "" if other is None or other != other else show(other, 3)
    for digits in (3, 4, 5, 7, 10, 15):
        if (texts := (show(one, digits), show(other, digits)))[0] != texts[1] or one == other:
            break
    return texts


def _moment(value: Any, digits: int) -> str:
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
        units = {"days": 86400, "h": 3600, "min": 60, "s": 1}
        unit = next((name for name, size in units.items() if abs(seconds) >= 2 * size), "s")
        return f"{figure(seconds / units[unit], digits)} {unit}"
    text = str(value.replace(tzinfo=None) if hasattr(value, "tzinfo") else value)
    minutes = text.find(":") + 3 if ":" in text else len(text)
    return text[: {3: minutes, 4: minutes + 3}.get(digits)]
