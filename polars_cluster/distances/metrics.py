"""The registry of metrics: what each accepts, and the laws that it obeys."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from polars_cluster.distances.formulas import ARC, HALF_SQUARE, ROOT, SQUARE
from polars_cluster.distances.reading import Reading

_Both: TypeAlias = Literal[
    "cosine",
    "correlation",
    "tanimoto",
    "exponential",
    "gower",
    "matching",
    "jaccard",
    "dice",
    "rogers_tanimoto",
    "sokal_sneath",
]
MetricName: TypeAlias = Literal[
    "euclidean",
    "sqeuclidean",
    "manhattan",
    "chebyshev",
    "minkowski",
    "canberra",
    "mahalanobis",
    "oblique",
    "hamming",
    "haversine",
    _Both,
    "precomputed",
]
SimilarityName: TypeAlias = Literal[_Both, "russell_rao", "kulczynski"]
# Weights on the flags that are true in both rows, in one only, and in neither.
FlagWeights: TypeAlias = tuple[int, int, int]
# What a metric takes from the fitted rows, beyond their scales. Each kind includes those before it.
Learns: TypeAlias = Literal["levels", "divisors", "matrix"] | None


@dataclass(frozen=True)
class Metric:
    reading: Reading = field(default_factory=Reading)
    weighable: bool = True  # whether it has a term per column, for `column_weights`
    scalable: bool = True  # whether `scale` means anything to it
    triangle: bool = True  # whether it obeys the triangle inequality
    degree: int = 0  # the power of the table's unit in a distance
    curve: int | None = None  # how it follows from squared Euclidean distance after a transform
    transforms: bool = False  # whether that transform changes anything
    learns: Learns = None
    flags: tuple[FlagWeights, FlagWeights] | None = None  # the similarity, as a ratio of sums

    @property
    def has_points(self) -> bool:
        """Whether rows can be averaged."""
        return self.curve is not None

    @property
    def learns_divisors(self) -> bool:
        return self.learns in ("divisors", "matrix")

    @property
    def is_fixed(self) -> bool:
        """Whether it is one formula of two encoded rows, whichever others were fitted."""
        return not (self.learns or self.transforms or self.reading.gaps)

    @property
    def is_euclidean(self) -> bool:
        return self.curve == ROOT

    @property
    def on_sphere(self) -> bool:
        return self.curve in (HALF_SQUARE, ARC)


_RAW = Reading(auto=None, zero_one="numbers", constants=True, origin=True)
_AS_IS = Reading(auto=None, zero_one="flags", constants=True, gaps=True, as_codes=True)
_ANGULAR = Metric(
    _RAW, weighable=False, triangle=False, curve=HALF_SQUARE, transforms=True, learns="levels"
)


def _flags(above: FlagWeights, below: FlagWeights, *, triangle: bool = True) -> Metric:
    reading = Reading(auto=None, zero_one="flags", constants=True, origin=True, gaps=True)
    return Metric(
        reading,
        weighable=False,
        scalable=False,
        triangle=triangle,
        learns="levels",
        flags=(above, below),
    )


METRICS: dict[str, Metric] = {
    "euclidean": Metric(degree=1, curve=ROOT),
    "sqeuclidean": Metric(triangle=False, degree=2, curve=SQUARE),
    "manhattan": Metric(degree=1),
    "chebyshev": Metric(degree=1),
    "minkowski": Metric(degree=1),
    "canberra": Metric(_RAW),
    "mahalanobis": Metric(
        Reading(auto=None, zero_one="numbers"),
        weighable=False,
        curve=ROOT,
        transforms=True,
        learns="matrix",
    ),
    "oblique": Metric(
        Reading(constants=True),
        weighable=False,
        degree=1,
        curve=ROOT,
        transforms=True,
        learns="matrix",
    ),
    "cosine": _ANGULAR,
    "correlation": _ANGULAR,
    "tanimoto": Metric(_RAW, weighable=False, triangle=False),
    "exponential": Metric(
        Reading(auto=None, zero_one="numbers"), triangle=False, learns="divisors"
    ),
    "hamming": Metric(_AS_IS, scalable=False, learns="levels"),
    "matching": Metric(_AS_IS, scalable=False, learns="levels"),
    "gower": Metric(Reading("range", "flags", constants=True, gaps=True), triangle=False),
    "haversine": Metric(_RAW, weighable=False, scalable=False, curve=ARC, transforms=True),
    "jaccard": _flags((1, 0, 0), (1, 1, 0)),
    "dice": _flags((2, 0, 0), (2, 1, 0), triangle=False),
    "rogers_tanimoto": _flags((1, 0, 1), (1, 2, 1)),
    "sokal_sneath": _flags((1, 0, 0), (1, 2, 0)),
    "russell_rao": _flags((1, 0, 0), (1, 1, 1)),
    "kulczynski": _flags((1, 0, 0), (0, 1, 0)),
    "precomputed": Metric(weighable=False, scalable=False, triangle=False, degree=1),
}
