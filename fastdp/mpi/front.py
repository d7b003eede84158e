"""One step of a wavefront that crosses ranks: read the news, admit a layer, sweep, write the news.

The search for layers runs along with the sweeps, so both need only one message a step.
A message is its own length, then pairs of a ghost's place among the sender's and its new value.
"""

from typing import NamedTuple

import numpy as np

from fastdp.kernels.graph import Graph
from fastdp.kernels.jit import inline, kernel
from fastdp.kernels.lanes import prefetch
from fastdp.kernels.stencils import Stencils
from fastdp.kernels.tables import Index, span, target
from fastdp.kernels.wavefront import Pace, advance
from fastdp.kernels.window import BACKUPS, CHASED, CURSOR, HEAD, TAIL, Window, disturb

# The cursor goes on with the start of the last layer, and counts of layers, exits and links.
LAYER, CLOCK, EXITING, LINKS = range(CURSOR, CURSOR + 4)
INNER, BORDER, ADMITTED = range(3)
_MOST_CHASED = 100_000  # In a step, so that the other ranks are not kept waiting long.


class Front(NamedTuple):
    order: np.ndarray
    opens: np.ndarray
    marks: np.ndarray  # A state is INNER, or BORDER if it has links, until it is ADMITTED.
    exiting: np.ndarray
    due: np.ndarray  # The layer at which each of them joins, if the front has not come by; rising.
    cursor: np.ndarray


class Post(NamedTuple):
    """A link joins a state of this rank to a peer that reads it."""

    states: np.ndarray  # Of each link; rising.
    addresses: np.ndarray  # Of each link: where its peer's message starts, and its place there.
    told: np.ndarray  # What each link last sent.
    opened: np.ndarray  # In order, each admitted link, and the position of its state.
    peers: np.ndarray  # Of each: the start of its message out and in, and of its ghosts.
    ghosts: np.ndarray
    outbox: np.ndarray
    inbox: np.ndarray


@inline
def _admit(front: Front, post: Post, state: Index, count: int) -> int:
    """Put `state` after the first `count` in the order, if it is new. Returns the new count."""
    if front.marks[state] == ADMITTED:
        return count
    if front.marks[state] == BORDER:
        link, beyond = 0, len(post.states)
        while link < beyond:
            middle = (link + beyond) // 2
            link, beyond = (middle + 1, beyond) if post.states[middle] < state else (link, middle)
        while link < len(post.states) and post.states[link] == state:
            post.opened[front.cursor[LINKS], 0] = link
            post.opened[front.cursor[LINKS], 1] = count
            front.cursor[LINKS] += 1
            link += 1
    front.order[count], front.marks[state] = state, ADMITTED
    return count + 1


@inline
def _admit_readers(predecessors: Graph, front: Front, post: Post, state: Index, count: int) -> int:
    first, last, base = span(predecessors.pointers, predecessors.patterns, state)
    for edge in range(first, last):
        count = _admit(front, post, target(predecessors.targets, edge, base), count)
    return count


@inline
def _read(predecessors: Graph, front: Front, post: Post, window: Window, values: np.ndarray) -> int:
    """Take in the ghosts' values, and admit or wake the states that read them."""
    cursor, inbox = front.cursor, post.inbox
    count = cursor[HEAD]
    for peer in range(len(post.peers)):
        start = post.peers[peer, 1]
        for at in range(start + 1, start + int(inbox[start]), 2):
            state, value = post.ghosts[post.peers[peer, 2] + int(inbox[at])], inbox[at + 1]
            if values[state] != values[state]:
                count = _admit_readers(predecessors, front, post, state, count)
            disturb(predecessors, window, state)
            values[state] = value
    return count


@inline
def _write(front: Front, post: Post, settled: float, values: np.ndarray, tail: int) -> None:
    """Tell the peers of the values from position `tail` on that have moved."""
    outbox, place = post.outbox, front.cursor[LINKS] - 1
    for peer in range(len(post.peers)):
        outbox[post.peers[peer, 0]] = 1
    while place >= 0 and post.opened[place, 1] >= tail:
        link = post.opened[place, 0]
        value, start = values[post.states[link]], post.addresses[link, 0]
        if not abs(value - post.told[link]) <= settled / 4:
            at = start + int(outbox[start])
            outbox[at], outbox[at + 1], post.told[link] = post.addresses[link, 1], value, value
            outbox[start] += 2
        place -= 1


@kernel
def step(
    stencils: Stencils,
    predecessors: Graph,
    front: Front,
    post: Post,
    window: Window,
    values: np.ndarray,
    pace: Pace,
    layers: int,
) -> int:
    """Go on by `layers`, and count the backups. `window` has the cursor of `front`."""
    cursor = front.cursor
    count = _read(predecessors, front, post, window, values)
    before, chased, earliest = cursor[BACKUPS], cursor[CHASED], cursor[TAIL]
    for _ in range(layers):
        head = cursor[HEAD]
        for position in range(np.uint64(cursor[LAYER]), np.uint64(head)):
            count = _admit_readers(predecessors, front, post, front.order[position], count)
        while cursor[EXITING] < len(front.exiting) and front.due[cursor[EXITING]] <= cursor[CLOCK]:
            count = _admit(front, post, front.exiting[cursor[EXITING]], count)
            cursor[EXITING] += 1
        if count > head > 0:
            front.opens[head] = True
        for position in range(np.uint64(head), np.uint64(count)):  # For the next layer's search.
            first = span(predecessors.pointers, predecessors.patterns, front.order[position])[0]
            prefetch(predecessors.targets, first)
        cursor[LAYER] = head
        cursor[CLOCK] += 1
        order, opens = front.order[:count], front.opens[:count]
        advance(stencils, predecessors, window, pace, order, opens, values, 1, _MOST_CHASED)
    _write(front, post, pace.settled, values, earliest if cursor[CHASED] == chased else 0)
    return cursor[BACKUPS] - before
