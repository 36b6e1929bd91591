"""The cheapest way to put rows into clusters of limited sizes: a flow of least cost.

Each cluster has a price, and each row is where its cost plus the price is least. Rows move along
shortest paths between clusters, which keeps that true, until the sizes fit. Prices that suited the
last costs leave little to move. For each two clusters, a heap holds the rows by the move's cost.
"""

from typing import NamedTuple

import numpy as np

from polars_cluster.runtime.arrays import Codes, Floats, Indices, starts_of
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.scalars import as_index, item, put


class _Network(NamedTuple):
    """The nodes are the clusters, and last a sink that takes from each what its limits allow."""

    prices: Floats  # (k + 1,)
    excess: Indices  # (k + 1,), what comes in less what goes out
    flows: Indices  # (k,), to the sink
    distances: Floats  # (k + 1,)
    sources: Indices  # (k + 1,), the node before; -1 for none
    visited: Indices  # (k + 1,)


class _Heaps(NamedTuple):
    keys: Floats  # (k, room), by the cluster that a row would move to
    rows: Codes  # (k, room); an entry is stale once its row has left
    starts: Indices  # (k + 1,), by the cluster that it is in
    lengths: Indices  # (k, k), from and to


class Transport:
    def __init__(self, count: int, k: int, least: int, most: int) -> None:
        self._least, self._most, self._slack = least, most, count // k + 64
        self._prices, room = np.zeros(k + 1), count + k * self._slack
        self._keys, self._rows = np.empty((k, room)), np.empty((k, room), np.int32)

    @staticmethod
    def memory(count: int, k: int) -> float:
        return 32.0 * k * (count + 64 * k)

    def assign(self, costs: Floats) -> Codes:
        """From costs (k, n)."""
        (k, count), prices = costs.shape, self._prices
        prices -= prices[-1]
        labels = np.empty(count, np.int32)
        _cheapest(costs, prices, labels)
        sizes = np.bincount(labels, minlength=k)
        flows = np.where(prices[:k], np.where(prices[:k] > 0, self._most, self._least), sizes)
        flows = flows.clip(self._least, self._most)
        excess = np.append(sizes - flows, flows.sum() - count)
        network = _Network(prices, excess, flows, np.empty(k + 1), *np.empty((2, k + 1), np.int64))
        while excess.any():
            starts = starts_of(flows + excess[:k] + self._slack)
            heaps = _Heaps(self._keys, self._rows, starts, np.zeros((k, k), np.int64))
            moves = min(self._slack, 10**8 // k**2 + 1)
            _balance(costs, labels, network, heaps, self._least, self._most, moves)
        return labels


@kernel
def _cheapest(costs: Floats, prices: Floats, labels: Codes) -> None:
    for row in range(labels.shape[0]):
        least, label = np.inf, 0
        for cluster in range(costs.shape[0]):
            cost = item(costs, (cluster, row)) + item(prices, cluster)
            least, label = (cost, cluster) if cost < least else (least, label)
        put(labels, row, label)


@kernel
def _balance(
    costs: Floats,
    labels: Codes,
    network: _Network,
    heaps: _Heaps,
    least: int,
    most: int,
    moves: int,
) -> None:
    """Fill the heaps, and send up to so many units from excess to lack."""
    k = costs.shape[0]
    for target in range(k):
        for row in range(labels.shape[0]):
            own = as_index(item(labels, row))
            place = item(heaps.starts, own) + item(heaps.lengths, (own, target))
            put(heaps.keys, (target, place), item(costs, (target, row)) - item(costs, (own, row)))
            put(heaps.rows, (target, place), row)
            put(heaps.lengths, (own, target), item(heaps.lengths, (own, target)) + 1)
        for own in range(k):
            for at in range(item(heaps.lengths, (own, target)) // 2 * (own != target) - 1, -1, -1):
                _sift_down(heaps, own, target, at)
    for _ in range(moves):
        node = _shortest_path(labels, network, heaps, least, most)
        if node < 0:
            return
        network.excess[node] += 1
        while network.sources[node] >= 0:
            source = item(network.sources, node)
            if node == k:
                network.flows[source] += 1
            elif source == k:
                network.flows[node] -= 1
            else:
                row = as_index(item(heaps.rows, (node, item(heaps.starts, source))))
                put(labels, row, node)
                for target in range(k):
                    if target != node:
                        key = item(costs, (target, row)) - item(costs, (node, row))
                        _push(heaps, node, target, key, row)
            node = source
        network.excess[node] -= 1


@inlined
def _shortest_path(labels: Codes, network: _Network, heaps: _Heaps, least: int, most: int) -> int:
    """By Dijkstra's search, the nearest node that lacks, or -1. The prices follow."""
    prices, excess, flows, distances, sources, visited = network
    k = flows.shape[0]
    for node in range(k + 1):
        distances[node], sources[node], visited[node] = 0.0 if excess[node] > 0 else np.inf, -1, 0
    while True:
        node, reach = -1, np.inf
        for other in range(k + 1):
            if item(distances, other) < reach and not item(visited, other):
                node, reach = other, item(distances, other)
        if node < 0 or item(excess, node) < 0:
            break
        put(visited, node, 1)
        for other in range(k + 1):
            if item(visited, other):
                continue
            if other == k:
                step = 0.0 if item(flows, node) < most else np.inf
            elif node == k:
                step = 0.0 if item(flows, other) > least else np.inf
            else:
                step = _cheapest_move(labels, heaps, node, other)
            step = reach + step + item(prices, other) - item(prices, node)
            if step < item(distances, other):
                put(distances, other, step)
                put(sources, other, node)
    for other in range(k + 1):
        if item(visited, other):
            prices[other] += reach - item(distances, other)
    return node


@inlined
def _cheapest_move(labels: Codes, heaps: _Heaps, own: int, target: int) -> float:
    start, length = item(heaps.starts, own), item(heaps.lengths, (own, target))
    while length and item(labels, item(heaps.rows, (target, start))) != own:
        length -= 1
        put(heaps.lengths, (own, target), length)
        _copy(heaps, target, start + length, start)
        _sift_down(heaps, own, target, as_index(0))
    key: float = item(heaps.keys, (target, start)) if length else np.inf
    return key


@inlined
def _copy(heaps: _Heaps, target: int, source: int, place: int) -> None:
    put(heaps.keys, (target, place), item(heaps.keys, (target, source)))
    put(heaps.rows, (target, place), item(heaps.rows, (target, source)))


@inlined
def _sift_down(heaps: _Heaps, own: int, target: int, at: int) -> None:
    start, length = item(heaps.starts, own), item(heaps.lengths, (own, target))
    key, row = item(heaps.keys, (target, start + at)), item(heaps.rows, (target, start + at))
    while 2 * at + 1 < length:
        child = start + 2 * at + 1
        if 2 * at + 2 < length:
            child += item(heaps.keys, (target, child + 1)) < item(heaps.keys, (target, child))
        if key <= item(heaps.keys, (target, child)):
            break
        _copy(heaps, target, child, start + at)
        at = child - start
    put(heaps.keys, (target, start + at), key)
    put(heaps.rows, (target, start + at), row)


@inlined
def _push(heaps: _Heaps, own: int, target: int, key: float, row: int) -> None:
    start, at = item(heaps.starts, own), item(heaps.lengths, (own, target))
    put(heaps.lengths, (own, target), at + 1)
    while at and key < item(heaps.keys, (target, start + (at - 1) // 2)):
        _copy(heaps, target, start + (at - 1) // 2, start + at)
        at = (at - 1) // 2
    put(heaps.keys, (target, start + at), key)
    put(heaps.rows, (target, start + at), row)
