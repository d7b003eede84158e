"""Which rank owns which states, and how ranks keep their copies of one another's up to date.

A rank holds its own states and its ghosts: the states of other ranks that its own lead to. It
numbers them all from 0, in the order that they have in the whole model.
"""

import math
from typing import Any

import numpy as np

from fastdp.model.patterns import ranges
from fastdp.mpi.team import Team, mpi

_MOST_TURNS = 8
_LONG_RUN = 2000  # States that take as long to pack as a message takes to start.
_THINNEST = 40  # Times the reach of a move. Thinner stripes would be mostly border.


def stripe_count(states: int, reach: int | None, ranks: int) -> int:
    """Several stripes a rank keep all ranks busy while a front crosses the model.

    If the `reach` of a move is not known, it is taken to be that of a square grid.
    """
    reach = math.isqrt(states) if reach is None else reach
    turns = states // (ranks * _THINNEST * max(reach, 1))
    return ranks * min(max(turns, 1), _MOST_TURNS) if ranks > 1 else 1


class Stripes:
    """Runs of consecutive states, dealt to the ranks in turn. Stripe i is `edges[i]:edges[i+1]`."""

    def __init__(self, team: Team, edges: np.ndarray) -> None:
        self.team, self.edges = team, edges
        self.starts, self.stops = (ends[team.rank :: team.size] for ends in (edges[:-1], edges[1:]))
        self.own = list(zip(self.starts.tolist(), self.stops.tolist(), strict=True))

    @classmethod
    def even(cls, team: Team, count: int, reach: int | None) -> Stripes:
        parts = stripe_count(count, reach, team.size)
        return cls(team, count * np.arange(parts + 1) // parts)

    def states(self) -> np.ndarray:
        return ranges(self.starts, self.stops - self.starts)[0]

    def owner(self, states: np.ndarray) -> np.ndarray:
        return (np.searchsorted(self.edges, states, "right") - 1) % self.team.size

    def below(self, states: np.ndarray) -> np.ndarray:
        """How many of this rank's states come before each of `states`."""
        lengths = self.stops - self.starts
        last = np.maximum(np.searchsorted(self.starts, states, "right") - 1, 0)
        within = np.clip(states - self.starts[last], 0, lengths[last])
        return (lengths.cumsum() - lengths)[last] + within

    def foreign(self, states: np.ndarray) -> np.ndarray:
        """Those of `states` that other ranks own, in order and once each.

        A rank that owns nothing gets state 0, since a model cannot be empty.
        """
        if (self.starts == self.stops).all():
            return np.zeros(1, np.int64)
        return np.unique(states[self.owner(states) != self.team.rank]).astype(np.int64)

    def beside(self, reach: int) -> np.ndarray:
        """The states of other ranks within `reach` of this rank's."""
        starts = np.concatenate([np.maximum(self.starts - reach, 0), self.stops])
        stops = np.concatenate([self.starts, np.minimum(self.stops + reach, self.edges[-1])])
        return self.foreign(ranges(starts, stops - starts)[0])


class Halo:
    """This rank's ghosts, and those of its states that are ghosts elsewhere, each by rank."""

    def __init__(self, stripes: Stripes, ghosts: np.ndarray) -> None:
        self.team, self.stripes, self.ghosts = (team := stripes.team), stripes, ghosts
        owners = stripes.owner(ghosts)
        wanted = ghosts[np.argsort(owners, kind="stable")]
        self.received = np.bincount(owners, minlength=team.size)
        self.sent = np.empty_like(self.received)
        with team.talking() as comm:
            comm.Alltoall(self.received, self.sent)
        asked = np.empty(self.sent.sum(), np.int64)
        with team.talking() as comm:
            comm.Alltoallv([wanted, self.received], [asked, self.sent])
        self.incoming, self.outgoing = self.local(wanted), self.local(asked)
        self._sends = self._parcels(asked, self.sent)
        self._receives = self._parcels(wanted, self.received)
        firsts = self.local(stripes.starts).tolist()
        self.spans = [  # This rank's stripes, by its own numbers.
            slice(first, first + stop - start)
            for first, (start, stop) in zip(firsts, stripes.own, strict=True)
        ]

    def local(self, states: np.ndarray) -> np.ndarray:
        """This rank's numbers for states that it holds."""
        return self.stripes.below(states) + np.searchsorted(self.ghosts, states)

    def whole(self, state: int) -> int:
        """The reverse of `local`."""
        passed = 0
        for span, (start, _) in zip(self.spans, self.stripes.own, strict=True):
            if span.start <= state < span.stop:
                return start + state - span.start
            passed += span.stop - span.start if span.stop <= state else 0
        return int(self.ghosts[state - passed])

    def _parcels(self, states: np.ndarray, counts: np.ndarray) -> list[tuple[int, Any]]:
        """Each message's rank and places. A few long runs go as they lie, with no packing."""
        parcels: list[tuple[int, Any]] = []
        ends = counts.cumsum()
        for rank in counts.nonzero()[0].tolist():
            theirs = states[ends[rank] - counts[rank] : ends[rank]]
            cuts, places = np.flatnonzero(np.diff(theirs) > 1) + 1, self.local(theirs)
            if _LONG_RUN * len(cuts) < len(places):
                parcels += [(rank, slice(run[0], run[-1] + 1)) for run in np.split(places, cuts)]
            else:
                parcels.append((rank, places))
        return parcels

    def refresh(self, array: np.ndarray) -> np.ndarray:
        """Give each ghost in `array` what its owner has."""
        outbox = [(array[places], rank) for rank, places in self._sends]
        inbox = [(array[places], rank) for rank, places in self._receives]
        with self.team.talking() as comm:
            requests = [comm.Irecv(*each) for each in inbox]
            mpi().Request.Waitall(requests + [comm.Isend(*each) for each in outbox])
        for (_, places), (parcel, _) in zip(self._receives, inbox, strict=True):
            if not isinstance(places, slice):
                array[places] = parcel
        self.team.rounds += 1
        self.team.bytes_sent += array.itemsize * len(self.outgoing)
        return array
