"""One step of a wavefront that crosses ranks: read the news, admit a layer, sweep, write the news.

The search for layers runs along with the sweeps, so both need only one message a step.
A message is its own length, then pairs of a ghost's place among the sender's and its new value.
"""

from typing import NamedTuple

import numpy as np

from fastdp.kernels.bellman import EPSILON
from fastdp.kernels.graph import Graph
from fastdp.kernels.jit import inline, kernel
from fastdp.kernels.lanes import prefetch
from fastdp.kernels.stencils import Stencils
from fastdp.kernels.tables import Index, span, target
from fastdp.kernels.wavefront import BACKUPS, HEAD, LAG, TAIL, advance

# The cursor goes on with the start of the last layer, and counts of layers, doors and links.
LAYER, CLOCK, DOORS, LINKS = range(BACKUPS + 1, BACKUPS + 5)
BORDER = 2**32 - 1


class Front(NamedTuple):
    order: np.ndarray
    opens: np.ndarray
    places: np.ndarray  # 1 + a state's position; until then 0, or BORDER if other ranks read it.
    doors: np.ndarray
    due: np.ndarray  # The layer at which each door opens, if the front has not come by; rising.
    cursor: np.ndarray


class Post(NamedTuple):
    """A link is a state of this rank and a peer that reads it."""

    states: np.ndarray  # Of each link; rising.
    addresses: np.ndarray  # Of each link: where its peer's message starts, and its place there.
    told: np.ndarray  # What each link last sent.
    opened: np.ndarray  # The links of admitted states, in order.
    peers: np.ndarray  # Of each: the start of its message out and in, and of its ghosts.
    ghosts: np.ndarray
    outbox: np.ndarray
    inbox: np.ndarray


@inline
def _admit(front: Front, post: Post, state: Index, count: int) -> int:
    """Put `state` after the first `count` in the order, if it is new. Returns the new count."""
    if 0 < front.places[state] < BORDER:
        return count
    if front.places[state] == BORDER:
        link, beyond = 0, len(post.states)
        while link < beyond:
            middle = (link + beyond) // 2
            link, beyond = (middle + 1, beyond) if post.states[middle] < state else (link, middle)
        while link < len(post.states) and post.states[link] == state:
            post.opened[front.cursor[LINKS]] = link
            front.cursor[LINKS] += 1
            link += 1
    front.order[count], front.places[state] = state, count + 1
    return count + 1


@inline
def _admit_readers(predecessors: Graph, front: Front, post: Post, state: Index, count: int) -> int:
    first, last, base = span(predecessors.pointers, predecessors.patterns, state)
    for edge in range(first, last):
        count = _admit(front, post, target(predecessors.targets, edge, base), count)
    return count


@inline
def _read(predecessors: Graph, front: Front, post: Post, settled: float, values: np.ndarray) -> int:
    """Take in the ghosts' values, and move the tail back to the states that they unsettle."""
    cursor, inbox = front.cursor, post.inbox
    count = cursor[HEAD]
    for peer in range(len(post.peers)):
        start = post.peers[peer, 1]
        for at in range(start + 1, start + int(inbox[start]), 2):
            ghost, value = post.ghosts[post.peers[peer, 2] + int(inbox[at])], inbox[at + 1]
            if not abs(value - values[ghost]) <= settled + EPSILON * abs(value):
                first, last, base = span(predecessors.pointers, predecessors.patterns, ghost)
                for edge in range(first, last):
                    reader = target(predecessors.targets, edge, base)
                    count = _admit(front, post, reader, count)
                    if front.places[reader] <= cursor[TAIL]:
                        cursor[TAIL] = front.places[reader] - 1
            values[ghost] = value
    return count


@inline
def _write(front: Front, post: Post, settled: float, values: np.ndarray, tail: int) -> None:
    """Tell the peers of the values from position `tail` on that have moved."""
    outbox = post.outbox
    for peer in range(len(post.peers)):
        outbox[post.peers[peer, 0]] = 1
    for place in range(front.cursor[LINKS] - 1, -1, -1):
        link = post.opened[place]
        state, start = post.states[link], post.addresses[link, 0]
        if front.places[state] <= tail:
            break
        if not abs(values[state] - post.told[link]) <= settled / 4:
            at = start + int(outbox[start])
            outbox[at], outbox[at + 1] = post.addresses[link, 1], values[state]
            post.told[link] = values[state]
            outbox[start] += 2


@kernel
def step(
    stencils: Stencils,
    predecessors: Graph,
    front: Front,
    post: Post,
    gamma: float,
    values: np.ndarray,
    settled: float,
    reach: int,
    layers: int,
) -> int:
    """Go on by `layers`, and return the number of backups. `settled` and `reach` are `advance`'s."""
    cursor = front.cursor
    count = _read(predecessors, front, post, settled, values)
    before, earliest, lag = cursor[BACKUPS], cursor[TAIL], cursor[LAG]
    for _ in range(layers):
        head = cursor[HEAD]
        for position in range(np.uint64(cursor[LAYER]), np.uint64(head)):
            count = _admit_readers(predecessors, front, post, front.order[position], count)
        while cursor[DOORS] < len(front.doors) and front.due[cursor[DOORS]] <= cursor[CLOCK]:
            count = _admit(front, post, front.doors[cursor[DOORS]], count)
            cursor[DOORS] += 1
        if count > head > 0:
            front.opens[head] = True
        for position in range(np.uint64(head), np.uint64(count)):  # For the next layer's search.
            first = span(predecessors.pointers, predecessors.patterns, front.order[position])[0]
            prefetch(predecessors.targets, first)
        cursor[LAYER] = head
        cursor[CLOCK] += 1
        earliest = min(earliest, cursor[TAIL])
        order, opens = front.order[:count], front.opens[:count]
        advance(stencils, gamma, order, opens, settled, reach, cursor[BACKUPS] + 1, cursor, values)
        if layers > 1:  # Waiting for a late ghost is no reason to look further back.
            cursor[LAG] = lag
    _write(front, post, settled, values, earliest)
    return cursor[BACKUPS] - before
