"""The linkages, and the engine that builds each one's tree."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from polars_cluster.distances.finder import Finder
from polars_cluster.distances.formulas import SQUARE
from polars_cluster.distances.geometry import Geometry
from polars_cluster.distances.packing import points_space
from polars_cluster.distances.table import Table
from polars_cluster.engines.centroid import centroid_linkage
from polars_cluster.engines.first_merges import Clusters, merge_neighbours
from polars_cluster.engines.long_matrix import merge_by_matrix
from polars_cluster.engines.medoid import medoid_linkage
from polars_cluster.engines.members import Rule
from polars_cluster.engines.merges import Links, Merges, empty_links
from polars_cluster.engines.short_matrix import short_matrix
from polars_cluster.engines.spanning_tree import single_linkage
from polars_cluster.engines.ward import ward
from polars_cluster.runtime.arrays import Floats, spans_of, starts_of
from polars_cluster.runtime.memory import memory_limit, require_memory
from polars_cluster.runtime.progress import Progress
from polars_cluster.runtime.threads import map_groups, run_ranges

EuclideanLinkage: TypeAlias = Literal["ward", "centroid", "median"]
FlexibleLinkage: TypeAlias = Literal["flexible", "flexible_average"]
GeneralLinkage: TypeAlias = Literal[
    "single", "complete", "average", "weighted", FlexibleLinkage, "medoid", "median_medoid"
]
Linkage: TypeAlias = Literal[EuclideanLinkage, GeneralLinkage]

DEFAULT_BETA = -0.25
# The most bytes of distances between clusters that average, weighted and complete linkage hold.
MATRIX_BUDGET = 2.75e9
# With fewer rows, the whole matrix is quicker than finding neighbours first.
FEW_ROWS = 1500
_MATRIX_ROWS_PER_AXIS = 100
_WARD_MATRIX_ROWS_PER_AXIS, _MOST_WARD_MATRIX_ROWS = 20, 5000
# Up to so many pairs times axes, one thread has merged a table before others would have started.
SHORT_WORK = 4e6
_RULES: dict[Linkage, Rule] = {
    "ward": Rule(ward=True),
    "single": Rule(nearest=True),
    "complete": Rule(farthest=True),
    "average": Rule(by_weight=True),
    "weighted": Rule(),
    "centroid": Rule(by_weight=True, of_centres=True),
    "median": Rule(of_centres=True),
}


def agglomerate(
    linkage: Linkage, beta: float, geometry: Geometry, tables: Sequence[Table], progress: Progress
) -> list[Merges]:
    """Merge each table's rows, which should be distinct. Heights are in the tables' unit."""
    short = [at for at, table in enumerate(tables) if _is_short(linkage, table)]
    found = _merge_short(linkage, geometry, [tables[at] for at in short]) if short else []
    done = dict(zip(short, found, strict=True))
    long = [table for at, table in enumerate(tables) if at not in done]
    rest = iter(map_tables(partial(_merge_long, linkage, beta, geometry, progress), long))
    return [done.get(at) or next(rest) for at in range(len(tables))]


def map_tables(task: Callable[[Table], Merges], tables: Sequence[Table]) -> list[Merges]:
    costs = {at: 3.0 * len(table) ** 2 for at, table in enumerate(tables)}
    return map_groups(lambda at: task(tables[at]), costs)


def _is_short(linkage: Linkage, table: Table) -> bool:
    axes = table.width + table.codes_per_row
    return linkage in _RULES and len(table) ** 2 * (axes + 10) <= SHORT_WORK


def _merge_short(linkage: Linkage, geometry: Geometry, tables: list[Table]) -> list[Merges]:
    table, starts = tables[0], starts_of([len(each) for each in tables])
    table = table.followed_by(*tables[1:], weighted=True) if tables[1:] else table
    rule, links = _RULES[linkage], empty_links(len(table) + 1)
    squared = rule.of_centres or rule.ward
    space = points_space(table, SQUARE) if squared else geometry.space(table)
    merge = partial(short_matrix, space, rule, table.row_weights())
    cost = 4.0 * sum(len(each) ** 2 for each in tables)
    run_ranges(lambda start, stop, _: merge(starts[start : stop + 1], links), len(tables), cost)

    def finish(heights: Floats) -> Floats:
        # The other linkages never fall, but by rounding.
        heights = heights if rule.of_centres else np.maximum.accumulate(heights)
        return np.sqrt(heights) if squared else heights

    return [
        Links(links.rows[span][:-1], finish(links.heights[span][:-1])).merges()
        for span in spans_of(starts)
    ]


def _merge_long(
    linkage: Linkage, beta: float, geometry: Geometry, progress: Progress, table: Table
) -> Merges:
    if len(table) == 1:
        return empty_links(1).merges()
    match linkage:
        case "ward" if _suits_ward_matrix(table):
            return _by_squares(_RULES[linkage], table, progress).by_height()
        case "ward":
            return ward(table, progress)
        case "centroid" | "median" if _suits_matrix(table):
            return _by_squares(_RULES[linkage], table, progress)
        case "centroid" | "median":
            return centroid_linkage(table, progress, median=linkage == "median")
        case "single":
            return single_linkage(Finder(geometry, table), table, progress)
        case "medoid" | "median_medoid":
            return medoid_linkage(geometry, table, progress, median=linkage == "median_medoid")
        case "flexible" | "flexible_average":
            rule = Rule(by_weight=linkage == "flexible_average", beta=beta)
            return _flexible(rule, geometry, table, progress)
    return _by_members(_RULES[linkage], geometry, table, progress)


def singletons(table: Table, shares: Floats) -> Clusters:
    rows = np.arange(len(table))
    return Clusters(rows.astype(np.int32), shares, table.row_weights(), rows)


def _budget(count: int) -> float:
    return min(MATRIX_BUDGET, memory_limit() / 3) if count > FEW_ROWS else MATRIX_BUDGET


def _matrix_bytes(count: int) -> int:
    return 8 * count * (count + 200)


def matrix_fits(count: int) -> bool:
    return _matrix_bytes(count) <= _budget(count)


def _suits_matrix(table: Table) -> bool:
    """In many dimensions, a search of the tree costs as much as measuring a whole row."""
    count, axes = len(table), table.width + table.codes_per_row
    return count <= _MATRIX_ROWS_PER_AXIS * axes and matrix_fits(count)


def _suits_ward_matrix(table: Table) -> bool:
    """Ward's rounds search on all threads, and so pay much sooner."""
    most = max(FEW_ROWS, _WARD_MATRIX_ROWS_PER_AXIS * (table.width + table.codes_per_row))
    return len(table) <= min(most, _MOST_WARD_MATRIX_ROWS) and matrix_fits(len(table))


def _by_squares(rule: Rule, table: Table, progress: Progress) -> Merges:
    links, space = empty_links(len(table)), points_space(table, SQUARE)
    merge_by_matrix(space, rule, singletons(table, np.ones(len(table))), np.inf, links, progress)
    np.sqrt(links.heights, out=links.heights)
    return links.merges()


def _by_members(rule: Rule, geometry: Geometry, table: Table, progress: Progress) -> Merges:
    count = len(table)
    budget = _budget(count)
    require_memory(
        min(8 * count * count, budget) + 1500 * count,
        f"this linkage, on {count:,} distinct rows,",
        "pass `summarize`, or use linkage='ward'.",
    )
    space, links, clusters = (
        geometry.space(table),
        empty_links(count),
        singletons(table, np.ones(count)),
    )
    if count > FEW_ROWS and not _suits_matrix(table):
        clusters = merge_neighbours(geometry, table, space, rule, clusters, links, progress)
    merge_by_matrix(space, rule, clusters, budget, links, progress)
    return links.merges().by_height()


def _flexible(rule: Rule, geometry: Geometry, table: Table, progress: Progress) -> Merges:
    """The weights count equal rows."""
    count = len(table)
    require_memory(
        _matrix_bytes(count),
        f"a flexible linkage holds the distances of all pairs, so on {count:,} distinct rows it",
        "pass `summarize`, or use linkage='average', which needs no such matrix.",
    )
    # Equal rows merge at height 0 in a balanced tree, and each level stretches their distances.
    copies = table.row_weights()
    depths = np.frexp(copies)[1] - 1
    deeper = 2 * (copies - 2.0**depths) / (copies if rule.by_weight else 2.0 ** (depths + 1))
    stretches = (1 - rule.beta) ** depths * (1 - rule.beta * deeper)
    links = empty_links(count)
    merge_by_matrix(
        geometry.space(table), rule, singletons(table, stretches), np.inf, links, progress
    )
    return links.merges().by_height()
