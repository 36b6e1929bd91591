"""The lowest merges of average, weighted and complete linkage, from each row's few neighbours.

A row that is not in another's list is at least as far as that list's last entry. So a cluster has
a radius, within which its members' lists show every other cluster. A nearest cluster found there
is certain, and two that are each other's nearest merge, as in Ward's rounds. This leaves a
fraction of the clusters for the matrix.
"""

from typing import NamedTuple

import numpy as np

from polars_cluster.distances.finder import nearest_others
from polars_cluster.distances.geometry import Geometry
from polars_cluster.distances.nearest_point import NOWHERE, Nearest
from polars_cluster.distances.space import BLOCK, Space, scratch_for
from polars_cluster.distances.table import Table
from polars_cluster.distances.ties import clearly_below
from polars_cluster.engines.members import Members, Rule, add_distances, members_of, share_in_union
from polars_cluster.engines.merges import Links
from polars_cluster.runtime.arrays import Codes, Floats, Indices, Mask
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.progress import Progress
from polars_cluster.runtime.scalars import add_to, as_index, item, put
from polars_cluster.runtime.threads import run_ranges

_LISTED = 32
_STALE = -2


class Clusters(NamedTuple):
    labels: Codes  # (n,), numbered from 0
    shares: Floats  # (n,), of each row in its cluster
    weights: Floats  # (m,)
    rows: Indices  # (m,), the first of each


class _Scratch(NamedTuple):
    listed: Indices  # (m,), the clusters in one cluster's lists
    counts: Indices  # (m,), zero but for those: how often
    savings: Floats  # (m,), how far within the radius each may lie
    distances: Floats  # (m,)
    block: Floats


def merge_neighbours(
    geometry: Geometry,
    table: Table,
    space: Space,
    rule: Rule,
    clusters: Clusters,
    links: Links,
    progress: Progress,
) -> Clusters:
    """From clusters of one row each. Writes the first of `links`."""
    count = len(space)
    lists = nearest_others(geometry, table, min(_LISTED, count - 1), progress)
    partners, heights = np.full(count, _STALE), np.empty(count)
    while True:
        _find_partners(space, rule, clusters, lists, partners, heights)
        here = np.arange(len(partners))
        ones = np.flatnonzero((here < partners) & (partners[partners] == here))
        if len(ones) <= len(here) // 100:
            return clusters
        others, span = partners[ones], slice(count - len(here), count - len(here) + len(ones))
        links.rows[span, 0], links.rows[span, 1] = clusters.rows[ones], clusters.rows[others]
        links.heights[span] = heights[ones]
        clusters, kept, numbers = _unite(clusters, rule, ones, others)
        changed = ~kept
        changed[ones] = True
        stale = changed | (changed[partners] & (partners != NOWHERE))
        partners = np.where(
            stale, _STALE, np.where(partners == NOWHERE, NOWHERE, numbers[partners])
        )
        partners, heights = partners[kept], heights[kept]
        if len(partners) == 1:
            return clusters


def _unite(
    clusters: Clusters, rule: Rule, ones: Indices, others: Indices
) -> tuple[Clusters, Mask, Indices]:
    """Also gives which of the old clusters stay, and the new number of each."""
    labels, shares, weights, rows = clusters
    factors, kept, weights = np.ones(len(rows)), np.ones(len(rows), np.bool_), weights.copy()
    factors[ones] = share_in_union(rule, weights[ones], weights[others])
    factors[others] = share_in_union(rule, weights[others], weights[ones])
    weights[ones] += weights[others]
    kept[others] = False
    numbers = np.cumsum(kept) - 1
    numbers[others] = numbers[ones]
    united = Clusters(
        numbers[labels].astype(np.int32), shares * factors[labels], weights[kept], rows[kept]
    )
    return united, kept, numbers


def _find_partners(
    space: Space, rule: Rule, clusters: Clusters, lists: Nearest, partners: Indices, heights: Floats
) -> None:
    """Overwrite the stale partners with the nearest cluster, or NOWHERE if that is not certain."""
    members, rows = members_of(space, clusters.labels, clusters.shares)
    stale, count = np.flatnonzero(partners == _STALE), len(partners)

    def search(start: int, stop: int, worker: int) -> None:
        integers, floats = np.zeros((2, count), np.int64), np.empty((2, count))
        scratch = _Scratch(integers[0], integers[1], floats[0], floats[1], scratch_for(2 * BLOCK))
        known = members, rows, rule.farthest, clusters, lists
        _search(*known, stale[start:stop], scratch, partners, heights)

    run_ranges(search, len(stale), len(stale) * len(space) / count * (200 + 100 * space.pair_cost))


@kernel
def _search(
    members: Members,
    rows: Indices,
    farthest: bool,
    clusters: Clusters,
    lists: Nearest,
    asked: Indices,
    scratch: _Scratch,
    partners: Indices,
    heights: Floats,
) -> None:
    starts, (listed, counts, savings, distances, block) = members.starts, scratch
    for at in range(asked.shape[0]):
        one = item(asked, at)
        own = rows[item(starts, one) : item(starts, one + 1)]
        radius, waiting = _read_lists(own, farthest, clusters, lists, scratch)
        best, partner = radius, NOWHERE
        while waiting:
            pick = 0
            for rival in range(1, waiting):
                if item(savings, item(listed, rival)) > item(savings, item(listed, pick)):
                    pick = rival
            other, waiting = item(listed, pick), waiting - 1
            put(listed, pick, item(listed, waiting))
            start, stop = item(starts, other), item(starts, other + 1)
            # Under complete linkage, one row beyond the radius puts its cluster there too.
            beyond = farthest and item(counts, other) < stop - start
            put(counts, other, 0)
            if clearly_below(best, radius * (1.0 - 2.0**-44) - item(savings, other)):
                break
            if other != one and not beyond:
                put(distances, other, 0.0)
                add_distances(members, farthest, one, start, stop, block, distances)
                distance = item(distances, other)
                wins_tie = partner == NOWHERE or one ^ other < one ^ partner
                if clearly_below(distance, best) or (
                    wins_tie and not clearly_below(best, distance)
                ):
                    best, partner = distance, other
        for rest in range(waiting):
            put(counts, item(listed, rest), 0)
        put(partners, one, partner)
        put(heights, one, best)


@inlined
def _read_lists(
    own: Indices, farthest: bool, clusters: Clusters, lists: Nearest, scratch: _Scratch
) -> tuple[float, int]:
    """Fill the scratch space for one cluster's rows. Gives its radius and the number listed."""
    last, radius, waiting = lists.costs.shape[1] - 1, 0.0, 0
    first, end = 0, own.shape[0]
    if farthest:
        # The member with the widest list bounds the others.
        for at in range(end):
            if item(lists.costs, (item(own, at), last)) > item(
                lists.costs, (item(own, first), last)
            ):
                first = at
        end = first + 1
    for at in range(first, end):
        row = item(own, at)
        reach, share = (
            item(lists.costs, (row, last)),
            1.0 if farthest else item(clusters.shares, row),
        )
        radius += share * reach
        for rank in range(last + 1):
            neighbour = item(lists.places, (row, rank))
            other, saving = (
                as_index(item(clusters.labels, neighbour)),
                reach - item(lists.costs, (row, rank)),
            )
            known = item(scratch.counts, other)
            put(scratch.counts, other, known + 1)
            if not known:
                put(scratch.listed, waiting, other)
                put(scratch.savings, other, 0.0)
                waiting += 1
            if farthest:
                put(scratch.savings, other, saving)
            else:
                add_to(scratch.savings, other, share * item(clusters.shares, neighbour) * saving)
    return radius, waiting
