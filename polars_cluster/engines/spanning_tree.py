"""Exact single linkage in linear memory, from a minimum spanning tree (Borůvka, 1926).

In each round every component but the largest takes its shortest edge out. Most of those are in
the rows' lists of neighbours. A row whose list has run out searches again only if its last
neighbour is nearer than its component's best edge. Time is O(n log n) where a k-d tree serves the
metric, and else O(n^2) for each of a few rounds. Ties go by the numbers of the rows.
"""

from typing import NamedTuple

import numpy as np

from polars_cluster.distances.finder import Finder
from polars_cluster.distances.nearest_point import NOWHERE, Nearest
from polars_cluster.distances.table import Table
from polars_cluster.distances.ties import ascending, clearly_below
from polars_cluster.engines.merges import Links, Merges, add_link, empty_links, find_root, unite
from polars_cluster.runtime.arrays import Codes, take_rows
from polars_cluster.runtime.compilation import brief_kernel, inlined, kernel
from polars_cluster.runtime.progress import Progress
from polars_cluster.runtime.scalars import as_index, item, put
from polars_cluster.runtime.threads import run_ranges

# One in this many of the rows that have no edge to beat searches first, to give the rest one.
_SCOUTS = 64


class _Forest(NamedTuple):
    """By the finder's places."""

    names: Codes  # each place's row
    groups: Codes  # each place's component; they are numbered anew in each round
    # The last cost of a list that has run out is a floor: no other component is nearer.
    lists: Nearest
    cursors: Codes  # the first entry of each list that may still lead out
    exits: Links  # per component, its best edge so far


def single_linkage(finder: Finder, table: Table, progress: Progress) -> Merges:
    """Of the finder's table, which has at least two rows."""
    count = len(table)
    # Longer lists spare searches, which are dear in many dimensions.
    lists = finder.nearest(min(5 if table.axes <= 4 else 8, count - 1), progress)
    groups, cursors = np.arange(count, dtype=np.int32), np.zeros(count, np.int32)
    forest = _Forest(finder.rows, groups, lists, cursors, empty_links(count + 1))
    edges, done, largest = empty_links(count), 0, NOWHERE
    doubtful, sizes = np.empty(count, np.int32), np.ones(count, np.int32)
    progress.stage("single linkage", count - 1)
    while done < count - 1:
        left = count - done
        forest.exits.heights[:left] = np.inf
        _advance_cursors(forest, largest)
        spent = doubtful[: _read_lists(forest, largest, doubtful)]
        _search_further(finder, forest, spent, progress)
        parents, numbers = np.full(left, -1, np.int32), np.empty(left, np.int32)
        before, done = done, _take_exits(forest, largest, parents, numbers, sizes, edges, done)
        largest = int(sizes[: count - done].argmax())
        progress.advance(done - before)

    edges = Links(take_rows(finder.rows, edges.rows), finder.as_distances(edges.heights))
    ones, others = edges.rows.T
    keys = (ones ^ others).astype(np.int64) << 31 | np.minimum(ones, others)
    edges = edges.take(ascending(edges.heights, keys))
    np.maximum.accumulate(edges.heights, out=edges.heights)
    return edges.merges()


def _advance_cursors(forest: _Forest, largest: int) -> None:
    count = len(forest.groups)
    run_ranges(lambda start, stop, _: _skip_own(forest, largest, start, stop), count, 5 * count)


def _search_further(finder: Finder, forest: _Forest, spent: Codes, progress: Progress) -> None:
    """Make the best edges certain, by searching from rows whose lists have run out."""
    for scouting in (True, False):
        spent = spent[: _keep_doubtful(forest, spent)]
        asked, ceilings = spent, forest.exits.heights.take(forest.groups.take(spent))
        if scouting:
            asked = spent[ceilings == np.inf][::_SCOUTS].copy()
            ceilings = np.full(len(asked), np.inf)
        if len(asked):
            _note_found(
                forest, asked, finder.nearest_outside(forest.groups, asked, ceilings, progress)
            )


@inlined
def _propose(forest: _Forest, one: int, other: int, cost: float) -> None:
    exits, names, group = forest.exits, forest.names, as_index(item(forest.groups, one))
    best = item(exits.heights, group)
    if clearly_below(best, cost):
        return
    if not clearly_below(cost, best):
        rival = item(names, item(exits.rows, (group, 0))) ^ item(
            names, item(exits.rows, (group, 1))
        )
        if rival <= item(names, one) ^ item(names, other):
            return
    add_link(exits, group, one, other, cost)


@kernel
def _skip_own(forest: _Forest, largest: int, start: int, stop: int) -> None:
    """Move each cursor past the neighbours that are in the row's own component."""
    places, groups, length = forest.lists.places, forest.groups, forest.lists.places.shape[1]
    for one in range(start, stop):
        group, cursor = item(groups, one), length
        if group != largest and item(forest.cursors, one) < length:
            # From the end and without a branch, which would be hard to predict.
            for rank in range(length - 1, -1, -1):
                cursor = rank if item(groups, item(places, (one, rank))) != group else cursor
            put(forest.cursors, one, cursor)


@brief_kernel
def _read_lists(forest: _Forest, largest: int, spent: Codes) -> int:
    """Propose each list's first edge out. Overwrite `spent` with the rest; gives their number."""
    (places, costs), groups, count = forest.lists, forest.groups, 0
    for one in range(groups.shape[0]):
        group, cursor = item(groups, one), as_index(item(forest.cursors, one))
        if group == largest:
            continue
        if cursor < places.shape[1]:
            _propose(forest, one, as_index(item(places, (one, cursor))), item(costs, (one, cursor)))
        else:
            put(spent, count, one)
            count += 1
    return count


@brief_kernel
def _keep_doubtful(forest: _Forest, spent: Codes) -> int:
    """Move to the front the rows that could beat their component's edge. Gives their number."""
    costs, count = forest.lists.costs, 0
    for at in range(spent.shape[0]):
        one = item(spent, at)
        best = item(forest.exits.heights, item(forest.groups, one))
        put(spent, count, one)
        count += clearly_below(item(costs, (one, costs.shape[1] - 1)), best)
    return count


@brief_kernel
def _note_found(forest: _Forest, asked: Codes, found: Nearest) -> None:
    last = forest.lists.costs.shape[1] - 1
    for at in range(asked.shape[0]):
        one, other = as_index(item(asked, at)), as_index(item(found.places, (at, 0)))
        put(forest.lists.costs, (one, last), item(found.costs, (at, 0)))
        if other != NOWHERE:
            put(forest.lists.places, (one, last), other)
            put(forest.cursors, one, last)
            _propose(forest, one, other, item(found.costs, (at, 0)))


@brief_kernel
def _take_exits(
    forest: _Forest,
    largest: int,
    parents: Codes,
    numbers: Codes,
    sizes: Codes,
    edges: Links,
    done: int,
) -> int:
    """Add the best edges that close no cycle, and renumber the components. Gives `done`."""
    exits, groups, count = forest.exits, forest.groups, 0
    for group in range(parents.shape[0]):
        if group != largest:
            one, other = (
                as_index(item(exits.rows, (group, 0))),
                as_index(item(exits.rows, (group, 1))),
            )
            ours, theirs = (
                find_root(parents, group),
                find_root(parents, as_index(item(groups, other))),
            )
            if ours != theirs:
                unite(parents, ours, theirs)
                add_link(edges, done, one, other, item(exits.heights, group))
                done += 1
    for group in range(parents.shape[0]):
        put(numbers, group, count)
        count += item(parents, group) < 0
    for group in range(parents.shape[0]):
        put(numbers, group, item(numbers, find_root(parents, group)))
        put(sizes, group, 0)
    for one in range(groups.shape[0]):
        number = item(numbers, item(groups, one))
        put(groups, one, number)
        put(sizes, number, item(sizes, number) + 1)
    return done
