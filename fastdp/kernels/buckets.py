"""A ring of buckets, each a stack of bids held in chunks of one pool."""

from typing import NamedTuple

import numpy as np

from fastdp.kernels.jit import inline
from fastdp.kernels.lanes import lowest_bit
from fastdp.kernels.tables import ONE, Index

RING = np.uint64(64)  # Buckets, at a bit each.
CHUNK = np.uint64(64)  # Bids. They are taken together, so that their cache misses overlap.


class Buckets(NamedTuple):
    """Chunk 0 is never used, so that place 0 can mean none."""

    bids: np.ndarray
    states: np.ndarray
    tops: np.ndarray  # Of each bucket, the place after its last bid. Zeros at first.
    # Of a chunk in use, its bucket's top before it. Of a free one, the next, or 0 for the one
    # after it. Chunk 0 counts as free. Zeros at first.
    links: np.ndarray


@inline
def push(buckets: Buckets, bucket: Index, bid: float, state: Index) -> bool:
    """Add a bid, if there is room."""
    place, links = np.uint64(buckets.tops[bucket]), buckets.links
    if place % CHUNK == 0:
        chunk = max(np.uint64(links[0]), ONE)
        if chunk == len(links):
            return False
        links[0] = links[chunk] if links[chunk] else chunk + ONE
        links[chunk], place = place, chunk * CHUNK
    buckets.bids[place], buckets.states[place], buckets.tops[bucket] = bid, state, place + ONE
    return True


@inline
def pop_chunk(buckets: Buckets, bucket: Index) -> range:
    """The places of the bucket's last few bids, which hold them until the next `push`."""
    top, links = np.uint64(buckets.tops[bucket]), buckets.links
    chunk = (top - ONE) // CHUNK
    buckets.tops[bucket] = links[chunk]
    links[chunk], links[0] = links[0], chunk
    return range(chunk * CHUNK, top)


@inline
def gap(filled: Index, bucket: Index) -> Index:
    """How far round the ring the next of the `filled` buckets is."""
    return lowest_bit((filled >> bucket) | (filled << ((RING - bucket) % RING)))
