"""What a metric asks of the encoder, and what the encoder tells it about the table."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from polars_cluster.runtime.arrays import Floats

LevelKind: TypeAlias = Literal["nominal", "flag", "asymmetric", "tags"]
# Places among a level column's axes. A flag's are null, unseen, false and true; those of tags
# are null, unseen, listed, and then the tags.
NULL_AXIS, TRUE_AXIS, FIRST_TAG_AXIS = 0, 3, 3


@dataclass(frozen=True)
class Reading:
    """How columns are to be read. The default suits Euclidean distance."""

    auto: Literal["auto", "range"] | None = "auto"  # what `scale="auto"` stands for
    # Unless `kinds` says so, Booleans and columns of 0 and 1 are both flags or both numbers.
    # By default the latter are flags under `scale="auto"` only.
    zero_one: Literal["flags", "numbers"] | None = None
    constants: bool = False  # whether a constant column takes a place in the table
    origin: bool = False  # whether the numbers' zero matters
    gaps: bool = False  # whether a missing number is MISSING, not the mean
    as_codes: bool = False  # whether numbers are only compared for equality


@dataclass(frozen=True)
class Axes:
    """The columns behind a table's numbers and levels."""

    weights: Floats  # (p,), of each number's column; the table holds their roots as factors
    dimensions: Floats  # (p,), how many numbers that column has
    means: Floats  # (p,), in the table's units
    level_kinds: tuple[LevelKind, ...]
    level_weights: Floats  # per level column
