"""What every fitted result can say about its input."""

from collections.abc import Mapping
from typing import NoReturn

import polars as pl

from polars_cluster.encoding.encoder import Encoded, Treatment
from polars_cluster.encoding.features import NumberFeature
from polars_cluster.messages import counted

_FEATURES_SCHEMA = {
    "column": pl.String,
    "used": pl.Boolean,
    "reason": pl.String,
    "kind": pl.String,
    "scale": pl.String,
    "weight": pl.Float64,
    "nulls": pl.Int64,
    "importance": pl.Float64,
}
_SUMMARY_SCHEMA = {
    "method": pl.String,
    "k": pl.Int64,
    "rows": pl.Int64,
    "objective": pl.Float64,
    "iterations": pl.Int64,
    "converged": pl.Boolean,
    "exact": pl.Boolean,
    "skipped": pl.Int64,
    "features": pl.Int64,
    "linkage": pl.String,
    "metric": pl.String,
}


class Immutable:
    """Each member is a new frame, so changing one changes nothing else."""

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} cannot be changed")


class Result(Immutable):
    _encoded: Encoded
    _name: str
    _facts: Mapping[str, object]

    def __init__(self, encoded: Encoded, name: str, facts: Mapping[str, object]) -> None:
        vars(self).update(_encoded=encoded, _name=name, _facts=facts)

    @property
    def summary(self) -> pl.DataFrame:
        """One row about the fit. A figure that the method does not have is null."""
        rows = self._labelled_count()
        facts = {
            "rows": rows,
            "skipped": self._encoded.frame.height - rows,
            "features": len(self._encoded.features),
            "metric": self._encoded.geometry.name,
            **self._facts,
            **self._measures(),
        }
        return pl.DataFrame({name: [facts.get(name)] for name in _SUMMARY_SCHEMA}, _SUMMARY_SCHEMA)

    @property
    def features(self) -> pl.DataFrame:
        """Per input column: whether and how it was used, and how much it separates clusters."""
        importance = self._importance()
        rows = [_describe(treatment, importance) for treatment in self._encoded.treatments]
        return pl.DataFrame(rows, _FEATURES_SCHEMA, orient="row")

    def _measures(self) -> Mapping[str, object]:
        """The summary's figures that take work."""
        return {}

    def _importance(self) -> Mapping[str, float]:
        return {}

    def _labelled_count(self) -> int:
        return sum(len(table) for table, _ in self._encoded.placed_tables())

    def _with_ids(self, columns: Mapping[str, pl.Series]) -> pl.DataFrame:
        frame = self._encoded.frame
        return pl.DataFrame({name: frame[name] for name in self._encoded.ids} | dict(columns))

    def _headline(self, *details: str) -> str:
        method = " ".join(
            str(self._facts[key]) for key in ("method", "linkage") if key in self._facts
        )
        rows, features = self._labelled_count(), len(self._encoded.features)
        parts = [*details, counted(rows, "row")]
        if features:
            parts.append(counted(features, "feature"))
        if (metric := self._encoded.geometry.name) != "euclidean":
            parts.append(metric)
        if skipped := self._encoded.frame.height - rows:
            parts.append(f"{counted(skipped, 'row')} skipped")
        if not self._facts["exact"]:
            parts.append("approximate")
        return f"{type(self).__name__}: {method}, {', '.join(parts)}"


def _describe(treatment: Treatment, importance: Mapping[str, float]) -> tuple[object, ...]:
    name, feature = treatment.column.name, treatment.feature
    if feature is None:
        return name, False, treatment.reason, None, None, None, treatment.nulls, None
    idle = "constant, so it adds no distance" if feature.weight else "weight 0"
    reason = None if feature.varies else idle
    scale = feature.scale if isinstance(feature, NumberFeature) else None
    share = importance.get(name)
    return name, True, reason, feature.kind, scale, feature.weight, treatment.nulls, share
