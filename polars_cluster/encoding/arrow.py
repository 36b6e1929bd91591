"""Reading a Series' Arrow buffers in place, chunk by chunk."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from polars_cluster.runtime.arrays import Codes, Floats, Indices, Words
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.scalars import as_index, byte_at, item, put, stir, word_at

NULL = -1
# A visit costs microseconds, so polars first joins chunks that average fewer rows than this.
_SHORT_CHUNK = 4096
_STORED: dict[pl.DataType, str] = {
    pl.Float64(): "f8",
    pl.Float32(): "f4",
    pl.Int64(): "i8",
    pl.Int32(): "i4",
}
_INLINE_BYTES = 12
_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_LOW_HALF = np.uint64(0xFFFFFFFF)
# What is kept of each text seen: its view's first word, the second or else its address, its row.
_HEAD, _TAIL, _ROW = range(3)


def read_floats(series: pl.Series) -> Floats:
    """Contiguous float64 values, NaN for null: the buffer itself where it is just that."""
    if series.dtype not in _STORED:
        series = series.cast(pl.Float64)
    if series.n_chunks() == 1 and not series.null_count():
        return series.to_numpy().astype(np.float64, copy=False)
    stored = np.dtype(_STORED[series.dtype])
    out = np.empty(len(series))
    for start, chunk in _chunks(series):
        validity, values = chunk.buffers()
        part = out[start : start + len(chunk)]
        part[:] = np.frombuffer(values, stored, len(chunk), chunk.offset * stored.itemsize)
        if chunk.null_count:
            _blank_nulls(validity.address, chunk.offset, part)
    return out


def number_texts(series: pl.Series, most: int) -> tuple[Codes, list[str]] | None:
    """A code per row, NULL for null, and the text of each code; None past `most` texts."""
    codes = np.empty(len(series), np.int32)
    slots = np.full(1 << (4 * most).bit_length(), NULL, np.int32)
    seen = np.empty((most, 3), np.uint64)
    count = 0
    # `seen` points into the chunks, so all of them stay alive to the end.
    chunks = list(_chunks(series))
    for start, chunk in chunks:
        validity, views, *data = chunk.buffers()
        count = _code_views(
            views.address,
            validity.address if chunk.null_count else 0,
            np.array([buffer.address if buffer else 0 for buffer in data], np.int64),
            chunk.offset,
            slots,
            seen,
            # Four words each, for a view and its code. No view has all of its bits set.
            np.full(4 << min(len(chunk).bit_length() // 2 + 2, 12), ~np.uint64(0)),
            count,
            codes,
            start,
            start + len(chunk),
        )
        if count > most:
            return None
    return codes, [series.item(row) for row in seen[:count, _ROW].tolist()]


def _chunks(series: pl.Series) -> Iterator[tuple[int, Any]]:
    """Each chunk that has rows, with the position of its first."""
    if series.n_chunks() > 1 + len(series) // _SHORT_CHUNK:
        series = series.rechunk()
    start = 0
    for chunk in pa.chunked_array(series).chunks:
        if len(chunk):
            yield start, chunk
            start += len(chunk)


@inlined
def _is_valid(validity: int, position: int) -> bool:
    return as_index(byte_at(validity + (position >> 3))) >> (position & 7) & 1 != 0


@kernel
def _blank_nulls(validity: int, offset: int, values: Floats) -> None:
    for row in range(values.shape[0]):
        put(values, row, item(values, row) if _is_valid(validity, offset + row) else np.nan)


@kernel
def _code_views(
    views: int,
    validity: int,
    buffers: Indices,
    offset: int,
    slots: Codes,
    seen: Words,
    recent: Words,
    count: int,
    codes: Codes,
    start: int,
    stop: int,
) -> int:
    """Code a chunk of string views through a hash table. Gives the new count of texts."""
    wrap, row = slots.shape[0] - 1, start
    while row < stop:
        row = _code_recent(
            views + 16 * (offset - start), validity, offset - start, recent, codes, row, stop
        )
        if row == stop:
            break
        # A view is the length and 12 bytes of text, or else 4 bytes and where the rest is.
        position = offset + row - start
        head, tail = word_at(views + 16 * position), word_at(views + 16 * position + 8)
        length = as_index(head & _LOW_HALF)
        text = 0
        if length <= _INLINE_BYTES:
            hashed = stir(head, tail)
        else:
            text = item(buffers, as_index(tail & _LOW_HALF)) + (as_index(tail) >> 32)
            hashed = stir(head, word_at(text + length - 8))
            for at in range(4, length - 8, 8):
                hashed = stir(hashed, word_at(text + at))
        slot = as_index(stir(hashed, head)) & wrap
        while item(slots, slot) != NULL:
            code = item(slots, slot)
            if item(seen, (code, _HEAD)) == head:
                known = item(seen, (code, _TAIL))
                same = _same_bytes(text, as_index(known), length) if text else known == tail
                if same:
                    break
            slot = (slot + 1) & wrap
        if item(slots, slot) == NULL:
            if count == seen.shape[0]:
                return count + 1
            put(seen, (count, _HEAD), head)
            put(seen, (count, _TAIL), np.uint64(text) if text else tail)
            put(seen, (count, _ROW), row)
            put(slots, slot, count)
            count += 1
        put(codes, row, item(slots, slot))
        place = _place_in(recent, head, tail)
        put(recent, place, head)
        put(recent, place + 1, tail)
        put(recent, place + 2, item(slots, slot))
        row += 1
    return count


@inlined
def _place_in(recent: Words, head: int, tail: int) -> int:
    mixed = (head * _SPREAD + tail) * _SPREAD
    return as_index(mixed >> np.uint64(50)) & as_index(recent.shape[0] - 4)


@inlined
def _code_recent(
    views: int, validity: int, offset: int, recent: Words, codes: Codes, start: int, stop: int
) -> int:
    """Code rows for as long as they are null, or their very view was met lately."""
    for row in range(start, stop):
        head, tail = word_at(views + 16 * row), word_at(views + 16 * row + 8)
        place = _place_in(recent, head, tail)
        if validity and not _is_valid(validity, offset + row):
            put(codes, row, NULL)
        elif item(recent, place) == head and item(recent, place + 1) == tail:
            put(codes, row, item(recent, place + 2))
        else:
            return row
    return stop


@inlined
def _same_bytes(one: int, other: int, length: int) -> bool:
    differences = word_at(one + length - 8) ^ word_at(other + length - 8)
    for at in range(4, length - 8, 8):
        differences |= word_at(one + at) ^ word_at(other + at)
    return not differences
