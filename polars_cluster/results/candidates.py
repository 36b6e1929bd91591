"""A `k` that may be a range: its checks, the table of candidates, and notes on the pick."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias, get_args

import numpy as np
import polars as pl

from polars_cluster.encoding.options import check_choice, check_whole
from polars_cluster.exceptions import ClusterValueError, warn
from polars_cluster.messages import counted
from polars_cluster.runtime.arrays import Mask
from polars_cluster.validity.choice import Choice, Criterion

K: TypeAlias = int | Sequence[int]

_NO_STRUCTURE = "the rows show no cluster structure beyond what slices of one cloud would"
_AT_LOWEST = "the pick is the lowest k that was tried"
_AT_HIGHEST = "the pick is the highest k that was tried, and more clusters may be better"


@dataclass(frozen=True)
class Wanted:
    counts: Sequence[int]  # ascending
    criterion: Criterion
    is_range: bool

    @classmethod
    def of(cls, k: object, criterion: Criterion, default: Criterion = "silhouette") -> Self:
        check_choice("`criterion`", criterion, get_args(Criterion))
        if not isinstance(k, range | list | tuple) and getattr(k, "ndim", 0) != 1:
            check_no_criterion(criterion, default)
            return cls([check_whole("`k`", k, least=1)], criterion, False)
        counts: Sequence[int]
        if isinstance(k, range):
            counts = k if k.step > 0 else k[::-1]
        else:
            counts = sorted({check_whole("a value in `k`", each, least=1) for each in k})  # type: ignore[attr-defined]
        if not counts:
            raise ClusterValueError(f"`k` is {k!r}, which is empty", "try range(2, 11).")
        check_whole("the lowest `k`", counts[0], least=1)
        return cls(counts, criterion, True)

    @property
    def lowest(self) -> int:
        return self.counts[0]

    @property
    def highest(self) -> int:
        return self.counts[-1]

    def reaching(self, most: int) -> Sequence[int]:
        """The counts up to `most`, or else the lowest alone."""
        return self.counts[: max(bisect.bisect_right(self.counts[:most], most), 1)]


def check_no_criterion(criterion: object, default: Criterion = "silhouette") -> None:
    if criterion != default:
        raise ClusterValueError(
            f"`criterion` is {criterion!r}, but there is no range of `k` to choose from",
            "pass one, such as k=range(2, 11).",
        )


def candidates_frame(choice: Choice) -> pl.DataFrame:
    """It begins with the place of each `group`."""
    groups, places = np.nonzero(choice.offered.T)
    picked = places == choice.picks[groups]
    figures = {n: pl.Series(v[places, groups], nan_to_null=True) for n, v in choice.figures.items()}
    notes = pl.Series(notes_on(choice), dtype=pl.String).gather(groups)
    return pl.DataFrame(
        {
            "group": groups,
            "k": choice.counts[places, groups],
            **figures,
            "set_aside": choice.set_aside[places, groups],
            "picked": picked,
            "note": notes.set(pl.Series(~picked), None),
        }
    )


def notes_on(choice: Choice) -> list[str | None]:
    """Per group."""
    notes = np.full(len(choice.picks), None, object)
    for note, groups in _findings(choice).items():
        notes[groups] = note
    return list(notes)


def summed_notes(choice: Choice, *, actionable: bool = False) -> list[str]:
    """Nothing can be done about a pick of 2 at the low end, so that is not `actionable`."""
    findings, count = _findings(choice), len(choice.picks)
    if actionable:
        findings[_AT_LOWEST] = findings[_AT_LOWEST] & (choice.picked_counts > 2)
    return [
        note if count == 1 else f"in {groups.sum():,} of {counted(count, 'group')}, {note}"
        for note, groups in findings.items()
        if groups.any()
    ]


def warn_of(choice: Choice) -> None:
    if notes := summed_notes(choice, actionable=True):
        lead = f"k = {choice.picked_counts[0]}: " * (len(choice.picks) == 1)
        warn(f"{lead}{'; '.join(notes)}. See `candidates`.")


def _findings(choice: Choice) -> dict[str, Mask]:
    return {
        _NO_STRUCTURE: choice.unstructured,
        _AT_LOWEST: choice.at_lowest,
        _AT_HIGHEST: choice.at_highest,
    }
