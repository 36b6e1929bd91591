"""Linkages by a whole matrix for short tables, many in one compiled call."""

import numpy as np

from polars_cluster.distances.space import Space, Targets, measure, scratch_for
from polars_cluster.engines.closest_pair import STEP, Queue, empty_queue, opened
from polars_cluster.engines.lance_williams import Matrix, empty_matrix, finish_row, merge_closest
from polars_cluster.engines.members import Rule
from polars_cluster.engines.merges import Links
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Floats, Indices
from polars_cluster.runtime.compilation import kernel
from polars_cluster.runtime.scalars import as_index, item, put


def short_matrix(space: Space, rule: Rule, weights: Floats, starts: Indices, links: Links) -> None:
    """Merge each run of distinct rows into one cluster. Its links begin at its start."""
    longest = int(np.diff(starts).max())
    matrix = empty_matrix(weights[:longest])
    matrix.slots[:] = np.arange(longest)
    room, scratch = empty_queue(longest), scratch_for(longest + STEP)
    _merge_runs(space.targets, space.words, rule, weights, starts, matrix, room, scratch, links)


@kernel
def _merge_runs(
    targets: Targets,
    words: Floats,
    rule: Rule,
    weights: Floats,
    starts: Indices,
    whole: Matrix,
    room: Queue,
    scratch: Floats,
    links: Links,
) -> None:
    rows, blank, slots, owners, stamps, pairs, terms, own_weights = whole
    for run in range(starts.shape[0] - 1):
        first, last = item(starts, run), item(starts, run + 1)
        count, width = last - first, (last - first + STEP - 1) // STEP * STEP
        matrix = Matrix(rows, blank[:width], slots, owners, stamps, pairs, terms, own_weights)
        for one in range(count):
            put(owners, one, one)
            put(stamps, one, 0)
            put(own_weights, one, item(weights, first + one))
        for one in range(count):
            source = measure(targets, words, first + one, first, last, scratch)
            for at in range(0, width, STEP):
                vec.store(rows, (one, at), vec.load(scratch, source + at, STEP))
            room.partners[one], room.costs[one] = finish_row(rule, matrix, one, count)
        own_links = Links(links.rows[first : last - 1], links.heights[first : last - 1])
        queue, done = opened(room, count), as_index(0)
        while done < count - 1:
            done = merge_closest(rule, slots, matrix, queue, own_links, done)
