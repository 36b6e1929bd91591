"""Why a column is left out when the caller has not named it."""

import re
from collections.abc import Sequence

import numpy as np

from polars_cluster.encoding.levels import USUAL_LEVELS
from polars_cluster.encoding.moments import Moments
from polars_cluster.runtime.arrays import Floats

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
_KEY_WORDS = {"id", "uuid", "guid"}
_KEY_NAME = re.compile(
    r"index|idx|index level \d+|unnamed \d+|row (nr|no|num|number|index|idx)|.+ key"
    r"|(account|client|cust|customer|invoice|item|member|order|product|row|session|user)id"
)

_FEW_LEVELS = 20
_FEW_CODES = 12
_BLANKS = {
    "",
    "-",
    "--",
    "?",
    ".",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "null",
    "none",
    "missing",
    "unknown",
}
_SIGN = "[-+\N{MINUS SIGN}]?"
_CURRENCY = r"(?:[$€£¥₹]|USD|EUR|GBP|CHF)"
_NUMBER = re.compile(
    rf"{_SIGN}{_CURRENCY}?\s?\(?{_SIGN}{_CURRENCY}?"
    r"(?P<digits>(?:\d{1,3}(?:[,.'\s]\d{2,3})*[,.'\s]\d{3}|\d+)(?:[.,]\d+)?|[.,]\d+)"
    rf"(?:[eE][-+]?\d+)?\s?(?:%|{_CURRENCY})?\)?-?"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(?:(?P<iso>\d{{4}}([-/.])\d\d?\2\d\d?)|\d\d?([-/.])\d\d?\3(?:\d{{4}}|\d\d)"
    rf"|\d\d?[- ]{_MONTH}[- ,]+\d{{2,4}}|{_MONTH} \d\d?(?:st|nd|rd|th)?,? \d{{4}})"
    r"(?P<time>[T ,]+\d\d?:\d\d.*)?",
    re.IGNORECASE,
)

KEY = "named like a key; pass it as `id`"
ROW_NUMBERS = "just numbers the rows; pass it as `id`"


def is_named_like_a_key(name: str) -> bool:
    words = [word.lower() for word in _WORD.findall(name)]
    if not words or words[0] in ("has", "is"):
        return False
    return bool({words[0], words[-1]} & _KEY_WORDS or _KEY_NAME.fullmatch(" ".join(words)))


def is_whole(values: Floats) -> bool:
    return not (np.floor(values) < values).any()


def numbers_the_rows(values: Floats, moments: Moments) -> bool:
    """Whether the values, in any order, are a run of consecutive whole numbers."""
    if len(values) < 100 or moments.missing or moments.high - moments.low != len(values) - 1:
        return False
    return is_whole(values) and bool(np.bincount((values - moments.low).astype(np.int64)).all())


def too_many_levels(levels: int, values: int) -> str | None:
    if levels > USUAL_LEVELS:
        return f"text with over {USUAL_LEVELS:,} levels"
    if levels > _FEW_LEVELS and levels > values / 2:
        return f"text with {levels} levels in {values} values"
    return None


def disguised_text(name: str, texts: Sequence[str]) -> str | None:
    """Says so, with the cast that mends it, if these levels are really numbers or dates."""
    filled = [text for text in map(str.strip, texts) if text.lower() not in _BLANKS]
    column = f"pl.col({name!r}).cast(pl.String)"
    if dates := _mostly(_DATE, filled):
        parse = "to_datetime" if any(date["time"] for date in dates) else "to_date"
        # Only the caller knows whether 01/02/2024 is in January.
        layout = "" if all(date["iso"] for date in dates) else "format=..., "
        cast = f"{column}.str.{parse}({layout}strict=False)"
        return f"looks like dates, so parse with {cast} and name it in `columns`"
    if not (numbers := _mostly(_NUMBER, filled)):
        return None
    if all(number[0].isdigit() for number in numbers):
        padded = any(len(number[0]) > 1 and number[0][0] == "0" for number in numbers)
        if padded or len(numbers) <= _FEW_CODES:
            return None
    return f"looks like numbers, so convert with {column}{_number_cast(numbers)}"


def _mostly(pattern: re.Pattern[str], texts: Sequence[str]) -> list[re.Match[str]]:
    """The matches, if nine in ten texts match."""
    matches, spare = [], len(texts) // 10
    for text in texts:
        if match := pattern.fullmatch(text):
            matches.append(match)
        elif (spare := spare - 1) < 0:
            return []
    return matches


def _number_cast(numbers: Sequence[re.Match[str]]) -> str:
    digits = [number["digits"] for number in numbers]
    decimal_comma = any(
        re.search(r",(\d\d?|\d{4,})$|[.'\s].*,|^(0|\d{4,}),|\..*\.", text) for text in digits
    )
    steps = ""
    if any(re.search("[(\N{MINUS SIGN}]|-$", number[0]) for number in numbers):
        steps += ".str.replace(r'^(.*)(?:[(\N{MINUS SIGN}]|-$)', '-$1')"
    if not all(re.fullmatch(r"[-+\d.eE]+", number[0]) for number in numbers) or decimal_comma:
        exponents = any(re.search(r"\d[eE][-+\d]", number[0]) for number in numbers)
        kept = ("," if decimal_comma else ".") + ("eE" if exponents else "")
        steps += f".str.replace_all('[^-0-9{kept}]', '')"
    else:
        steps += ".str.strip_chars()"
    if decimal_comma:
        steps += ".str.replace(',', '.')"
    steps += ".cast(pl.Float64, strict=False)"
    if not decimal_comma and any("," in text for text in digits):
        steps += " if its commas separate thousands"
    return steps
