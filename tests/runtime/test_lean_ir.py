import itertools

import numpy as np

from polars_cluster.runtime.compilation import inlined, kernel


@inlined
def _swapped(pair):
    return pair[1], pair[0]


def _wander(values, start, stop, step):
    total, pair, last = 0.0, (1.0, 2.0), -1
    for at in range(start, stop, step):
        if at % 4 == 3:
            continue
        if at > 5:
            seen = values[at % len(values), 0]
        for last in range(at) if at % 2 else range(1, values.shape[1]):
            if last == 4:
                break
            pair = _swapped((pair[0] + last, pair[1]))
        if at > 5:
            total += seen
        total = 0.5 * total + pair[0] - values[-1, -1]
    return total, pair, last


def test_compiled_loops_branches_and_tuples_agree_with_python():
    compiled, values = kernel(_wander), np.arange(15.0).reshape(5, 3)
    for bounds in itertools.product((-3, 0, 9), (-4, 0, 1, 12), (-2, -1, 1, 3)):
        assert compiled(values, *bounds) == _wander(values, *bounds)
