"""The frame of indices for a division, whoever made it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal, TypeAlias, cast, get_args

import numpy as np
import polars as pl

from polars_cluster.encoding.groups import Groups
from polars_cluster.encoding.options import check_choice, check_whole
from polars_cluster.exceptions import ClusterValueError
from polars_cluster.runtime.arrays import Floats, Indices, Mask, ratio, sum_by
from polars_cluster.runtime.progress import Progress
from polars_cluster.validity.agreement import Crossing, agreement
from polars_cluster.validity.chance import can_imitate, expected_spread, log_spread
from polars_cluster.validity.division import Division, Refit
from polars_cluster.validity.indices import Scores, dunn, internal_indices, is_divided
from polars_cluster.validity.survey import Survey

CostlyIndex: TypeAlias = Literal["dunn", "gap", "cophenetic_correlation"]
Costly: TypeAlias = CostlyIndex | Sequence[CostlyIndex]
_LEAST_SAMPLE = 1000


def check_sample(sample: object) -> int | None:
    return None if sample is None else check_whole("`sample`", sample, least=_LEAST_SAMPLE)


def check_include(include: object, *, is_tree: bool) -> list[str]:
    one = isinstance(include, str) or not isinstance(include, Collection)
    names: list[Any] = [include] if one else list(cast(Any, include))
    for name in names:
        check_choice("a name in `include`", name, get_args(CostlyIndex))
    if "cophenetic_correlation" in names and not is_tree:
        raise ClusterValueError(
            "`include` names 'cophenetic_correlation', but these clusters come from no tree"
        )
    return names


def scores_frame(
    survey: Survey,
    labelled: Indices,
    noise: Indices,
    truth: pl.Series | None,
    include: Collection[str],
    refit: Refit,
    own: Mapping[str, Callable[[], Floats]],
) -> pl.DataFrame:
    """A row per `group`. `labelled` and `noise` count its rows, and `truth` is of the division's.

    `own` has the method's further indices.
    """
    division = survey.division
    values, reasons = internal_indices(survey)
    parts = [_dunn(survey)] if "dunn" in include else []
    parts += [_gap(survey, refit)] if "gap" in include else []
    for name, compute in own.items():
        if name in include or name not in get_args(CostlyIndex):
            parts.append(Scores({name: (found := compute())}, {_FLAT_TREE: np.isnan(found)}))
    parts += [] if truth is None else [_against(truth, division)]
    for part in parts:
        values |= part.values
        reasons |= {text: reasons.get(text, False) | mask for text, mask in part.reasons.items()}
    columns = {
        "group": pl.Series(np.arange(len(labelled))),
        "k": pl.Series(division.counts),
        "rows": pl.Series(labelled),
        "noise_share": pl.Series(ratio(noise, labelled + noise), nan_to_null=True),
        **{name: pl.Series(each, nan_to_null=True) for name, each in values.items()},
        "exact": pl.Series(survey.exact),
    }
    return pl.DataFrame(columns | {"reason": joined_reasons(reasons, len(labelled))})


def joined_reasons(reasons: Mapping[str, Mask], count: int) -> pl.Series:
    texts = [list[str]() for _ in range(count)]
    for text, mask in reasons.items():
        for group in np.flatnonzero(mask).tolist():
            texts[group].append(text)
    return pl.Series(["; ".join(each) or None for each in texts], dtype=pl.String)


_FLAT_TREE = "the tree has too few different heights or distances"


def _dunn(survey: Survey) -> Scores:
    values = dunn(survey)
    undefined = np.isnan(values) & is_divided(survey.division)
    return Scores({"dunn": values}, {"the rows of each cluster are equal": undefined})


def _gap(survey: Survey, refit: Refit) -> Scores:
    division, progress = survey.division, survey.progress or Progress()
    (expected,), (error,) = expected_spread(
        division, refit, division.counts[None], survey.seed, progress
    )
    gaps, held = expected - (observed := log_spread(survey)), division.counts > 0
    reasons = {
        "a gap needs columns to imitate": held & (not can_imitate(division)),
        "a gap needs clusters with some spread": held
        & (np.isnan(gaps) if can_imitate(division) else np.isnan(observed)),
    }
    return Scores({"gap": gaps, "gap_error": np.where(np.isnan(gaps), np.nan, error)}, reasons)


def _against(truth: pl.Series, division: Division) -> Scores:
    count, known = division.points.count, truth.is_not_null().to_numpy()
    classes = Groups.of(truth.to_frame(), [truth.name])
    assert classes.numbers is not None
    kinds, labels = max(classes.count, 1), division.labels.astype(np.int64)
    cells, places = np.unique((labels * kinds + classes.numbers)[known], return_inverse=True)
    clusters, classes_held = np.divmod(cells, kinds)
    groups = division.groups[clusters]
    rows = sum_by(places, division.weights[known], len(cells)) / division.row_worth[groups]
    left = np.unique(groups * kinds + classes_held, return_inverse=True)[1]
    values = agreement(Crossing(groups, left, clusters, rows), count)
    unknown = sum_by(division.groups[labels], 1.0 - known, count)
    values = {"truth_null_share": ratio(unknown, division.points.sizes)} | values
    lacking = (division.counts > 0) & np.isnan(values["rand"])
    return Scores(values, {"`truth` is null in every row that has a cluster": lacking})
