"""Figures and traits in plain words."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import polars as pl

from polars_cluster.results.centers import in_own_units
from polars_cluster.runtime.arrays import Floats

Key = TypeVar("Key")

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


def figures(dtype: pl.DataType, origin: int, ones: Floats, others: Floats) -> list[tuple[str, str]]:
    """Pairs of a column's numbers as text, with enough digits to tell unequal ones apart."""
    if dtype.is_temporal() and dtype != pl.Duration:
        form = (
            "%F" * (dtype != pl.Time) + " " * (dtype == pl.Datetime) + "%T%.f" * (dtype != pl.Date)
        )
        texts = (in_own_units(each, origin, dtype).dt.to_string(form) for each in (ones, others))
        return [_apart(_moment, *pair) for pair in zip(*texts, strict=True)]
    pairs = zip((ones + float(origin)).tolist(), (others + float(origin)).tolist(), strict=True)
    return [_apart(_duration if dtype == pl.Duration else figure, *pair) for pair in pairs]


def time_unit(seconds: float) -> tuple[str, int]:
    """The name and the length of a unit that suits so long a time."""
    units = {"days": 86400, "h": 3600, "min": 60, "s": 1}
    return next((each for each in units.items() if abs(seconds) >= 2 * each[1]), ("s", 1))


def shortened(text: str, longest: int = _LONGEST_TEXT) -> str:
    """On one line. Long names often differ only at the end, so the middle gives way."""
    if not text.isprintable():
        text = "".join(each if each.isprintable() else " " for each in text)
    end = (longest - 1) // 2
    return text if len(text) <= longest else f"{text[: longest - 1 - end]}…{text[-end:]}"


def told_apart(texts: Mapping[Key, str]) -> dict[Key, str]:
    """A chart would take equal texts for one thing, so later ones get a number."""
    found, taken = dict[Key, str](), set[str]()
    for key, text in texts.items():
        choices = (f"{text} ({n})" if n > 1 else text for n in itertools.count(1))
        found[key] = next(each for each in choices if each not in taken)
        taken.add(found[key])
    return found


def level_text(level: str | None) -> str:
    return "missing" if level is None else shortened(level) if level.strip() else "blank"


def number_trait(
    column: str, dtype: pl.DataType, effect: float, measure: str | None, texts: tuple[str, str]
) -> str:
    """With no `measure`, neither the median nor the mean bears the effect out."""
    words = ("low", "high")
    if dtype.is_temporal():
        words = ("short", "long") if dtype == pl.Duration else ("early", "late")
    word = words[effect > 0] if abs(effect) >= NOTABLE else "typical"
    if word != "typical" and (measure is None or texts[0] == texts[1]):
        return f"more often {word} {shortened(column)}"
    return f"{word} {shortened(column)} ({measure or 'median'} {texts[0]} against {texts[1]})"


def answers_among(levels: Sequence[str | None]) -> dict[int, bool]:
    """By place, the levels that say yes or no. Without both, as in N and S, they are just codes."""
    folded = enumerate((level or "").strip().lower() for level in levels)
    answers = {place: text in _YES for place, text in folded if text in (*_YES, *_NO)}
    return answers if sorted(answers.values()) == [False, True] else {}


def level_trait(
    column: str, level: str | None, share: float, overall: float, answer: bool | None = None
) -> str:
    shares = f" ({percent(share)} against {percent(overall)})"
    if share > 0.5 >= overall and share > overall + 0.25:
        word, shares = ("always", "") if share > _ALL else ("mostly", f" ({percent(share)})")
    elif percent(share) == percent(overall):
        word = "as often"
    elif share > overall:
        word = "always" if share > _ALL else "mostly" if share > 0.8 else "more often"
    else:
        word = (
            "never" if not share else "rarely" if share < min(overall / 2, 0.15) else "less often"
        )
    column = shortened(column)
    if level is None or answer or (answer is False and share >= overall):
        return f"{word} {'missing ' if level is None else '' if answer else 'no '}{column}{shares}"
    if level.isalpha() and level.islower() and level not in (*_YES, *_NO):
        return f"{word} {shortened(level)} {column}{shares}"
    return f"{column} {word} '{shortened(level)}'{shares}"


def description(
    share: float,
    weight: float | None,
    traits: Sequence[tuple[str | None, float | None, str | None]],
) -> str:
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
    weighted = "" if weight is None else f" and {percent(weight)} of the weight"
    return f"{percent(share)} of rows{weighted}{text and ': '}{text}"


def _apart(show: Callable[[Any, int], str], one: Any, other: Any) -> tuple[str, str]:
    """A value that is None or NaN gives no text."""
    if one is None or one != one:
        return "", "" if other is None or other != other else show(other, 3)
    for digits in (3, 4, 5, 7, 10, 15):
        if (texts := (show(one, digits), show(other, digits)))[0] != texts[1] or one == other:
            break
    return texts


def _duration(seconds: float, digits: int) -> str:
    name, size = time_unit(seconds)
    return f"{figure(seconds / size, digits)} {name}"


def _moment(text: str, digits: int) -> str:
    minutes = text.find(":") + 3 if ":" in text else len(text)
    return text[: {3: minutes, 4: minutes + 3}.get(digits)]
