"""Text, flags and tags as codes. Levels are known by their text, never by a physical code."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from polars_cluster.encoding.arrow import NULL, number_texts, read_floats
from polars_cluster.runtime.arrays import Codes, Floats, Indices

# Codes beside NULL and the positions in `texts`. A row that has a list of tags is LISTED.
UNSEEN, LISTED = -2, -3
FLAG_TEXTS = ("false", "true")
USUAL_LEVELS = 1000

_TRUTHS = dict.fromkeys(["false", "f", "no", "n", "0"], 0) | dict.fromkeys(
    ["true", "t", "yes", "y", "1"], 1
)


@dataclass(frozen=True)
class Coded:
    codes: Codes  # (n,)
    texts: tuple[str, ...]
    # The row and the code of each tag, in the order of the rows and then of the tags' text.
    tag_rows: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    tags: Codes = field(default_factory=lambda: np.empty(0, np.int32))

    def holdings(self) -> tuple[Indices, Codes]:
        """Each row with its code, then each with each of its tags."""
        return np.append(np.arange(len(self.codes)), self.tag_rows), np.append(
            self.codes, self.tags
        )


def is_text(dtype: pl.DataType | None) -> bool:
    return dtype is not None and dtype.base_type() in (pl.String, pl.Categorical, pl.Enum)


def as_shown(series: pl.Series) -> pl.Series:
    """Like `as_text`, but Booleans read as words."""
    return series.cast(pl.String) if series.dtype == pl.Boolean else as_text(series)


def as_text(series: pl.Series) -> pl.Series:
    """Values as their text, in which equal values of different dtypes, such as 1 and 1.0, agree."""
    if series.dtype.is_float():
        text = series.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        if (long := text.str.contains(r"e\+?\d")).any():
            digits = series.cast(pl.Int128, strict=False).cast(pl.String)
            text = digits.zip_with(long & digits.is_not_null(), text)
        return text.replace("-0", "0")
    if series.dtype == pl.Boolean:
        series = series.cast(pl.UInt8)
    if isinstance(series.dtype, pl.Decimal) and series.dtype.scale:
        return series.cast(pl.String).str.strip_chars_end("0").str.strip_suffix(".")
    if isinstance(series.dtype, pl.Datetime):
        utc = series.dt.convert_time_zone("UTC") if series.dtype.time_zone else series
        return utc.dt.to_string("%F %T%.f")
    if series.dtype == pl.Time:
        return series.dt.to_string("%T%.f")
    if series.dtype == pl.Duration:
        return series.dt.to_string("iso")
    if series.dtype == pl.Binary:
        return series.bin.encode("hex")
    return series.cast(pl.String)


def read_few_levels(series: pl.Series, most: int) -> Coded | None:
    """None if there are more than `most` levels."""
    found = number_texts(as_text(series), min(most, len(series)))
    return found and Coded(found[0], tuple(found[1]))


def read_levels(series: pl.Series) -> Coded:
    most = USUAL_LEVELS
    while (coded := read_few_levels(series, most)) is None:
        most *= 32
    return coded


def read_booleans(series: pl.Series) -> Coded:
    return flags_of(read_floats(series))


def flags_of(values: Floats, cutoff: float | None = None) -> Coded:
    """True above `cutoff`; with none, 1 is true, 0 is false and other numbers are unseen."""
    codes = (values == 1 if cutoff is None else values > cutoff).astype(np.int32)
    if cutoff is None:
        codes[codes != values] = UNSEEN
    codes[np.isnan(values)] = NULL
    return Coded(codes, FLAG_TEXTS)


def truths_of(coded: Coded) -> Coded:
    """Words such as "yes" and "N" as a flag; other words are unseen."""
    truths = [_TRUTHS.get(text.strip().lower(), UNSEEN) for text in coded.texts]
    return Coded(np.array([*truths, NULL], np.int32)[coded.codes], FLAG_TEXTS)


def flatten_lists(series: pl.Series) -> pl.Series:
    return series.explode(empty_as_null=False, keep_nulls=False)


def read_tags(series: pl.Series) -> Coded:
    """Each row's distinct tags in the order of their text. Nulls within a list are no tags."""
    if isinstance(series.dtype, pl.Array):
        series = series.arr.to_list()
    flat = read_levels(flatten_lists(series))
    texts = sorted(flat.texts)
    positions = {text: position for position, text in enumerate(texts)}
    tags = np.array([*(positions[text] for text in flat.texts), NULL])[flat.codes]
    owners = np.repeat(np.arange(len(series)), series.list.len().fill_null(0).to_numpy())
    pairs = np.sort((owners * len(texts) + tags)[tags != NULL])
    owners, tags = np.divmod(pairs[np.diff(pairs, prepend=-1) != 0], max(len(texts), 1))
    codes = np.where(series.is_null().to_numpy(), NULL, LISTED).astype(np.int32)
    return Coded(codes, tuple(texts), owners, tags.astype(np.int32))
