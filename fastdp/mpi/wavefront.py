"""Driving the wavefront on all ranks in step, with a message to each neighbour after each layer."""

import math

import numpy as np

from fastdp import memory, tuning
from fastdp.kernels.jit import compiled_for
from fastdp.kernels.wavefront import Pace
from fastdp.kernels.window import BACKUPS, HEAD, Window
from fastdp.mpi.front import ADMITTED, BORDER, CLOCK, LINKS, Front, Post, step
from fastdp.mpi.process import BlockExits
from fastdp.mpi.stripes import Halo
from fastdp.mpi.team import mpi
from fastdp.solvers.core.stopping import Tolerance
from fastdp.solvers.routes.pacing import cheap_move, pace_for
from fastdp.solvers.structure.stencils import damping_for, stencils_of

_ROUNDS_A_MEETING = 32  # Between meetings of all ranks, only neighbours wait for each other.
_WORTH_A_ROUND = 64  # New states a rank.
_MOST_LAYERS = 4
_NEVER = 2**52


def wavefront(exits: BlockExits, tol: float) -> np.ndarray | None:
    """Propose values, with NaN at the states that cannot exit; or None if the model won't suit."""
    process, team = exits.process, exits.process.team
    if not (process.has_exits and process.largest(len(exits.exiting))):
        return None
    stencils = stencils_of(process.alone(process.census.acting))
    if process.largest(stencils is None) or stencils is None:
        return None
    values = np.zeros(process.n_states)
    np.copyto(values, np.nan, where=process.census.acting)
    mail = _Mail(process.halo)
    count, width = int(np.count_nonzero(process.live)), len(stencils.actions)
    memory.require((5 + width) * count + 2 * len(values), "the wavefront")
    window = Window.new(len(values), count, width, LINKS + 1)
    np.logical_not(process.live, out=window.marks, casting="unsafe")  # QUIET: news comes by post.
    stride = len(values) // tuning.SAMPLED_FRONT | 1
    sample = stride * np.flatnonzero(process.live[::stride])
    damping = -process.largest(-damping_for(stencils, sample))
    front, cursor = _front(exits, mail.post, window.cursor), window.cursor
    args = stencils, exits.reverse.exact, front, mail.post, window, values
    go_on = compiled_for(step, *args, Pace(0.0, 0.0, 0.0, 0.0), 0)
    steps, admitted, layers, hurried = 0, 0, 1, False
    while True:
        # If the layers to come are as large as those so far, there will be this many in all. The
        # first few say little, and it costs little to suppose the worst of them.
        depth = process.n_live * (steps / admitted if admitted > process.n_live / 50 else 1)
        slope = tuning.FIRST_SLOPE * cheap_move(exits)
        pace = pace_for(exits, Tolerance(tol), depth, slope, damping)
        reach = hurried * tuning.HURRIED_LAYERS * (int(cursor[HEAD]) // max(steps, 1) + 1)
        given = *args, pace._replace(reach=reach), layers
        with team.talking():
            for _ in range(_ROUNDS_A_MEETING):
                backups = go_on(*given)
                mail.swap()
        steps, before = steps + layers * _ROUNDS_A_MEETING, admitted
        admitted, total, busy = team.total(
            np.array([cursor[HEAD], cursor[BACKUPS], backups])
        ).tolist()
        process.monitor.report("wavefront: {:.0%} of the states reached", admitted / process.n_live)
        if not busy or (hurried and admitted == before):
            if cursor[CLOCK] >= _NEVER or admitted == process.n_live:
                break
            cursor[CLOCK] = _NEVER  # Admit the exiting states that the front did not reach.
        hurried |= total > tuning.ALLOWANCE[1] * (admitted + 10) + 20 * process.n_live
        # News that comes late bends a broad front for good, and costs many sweeps. In a model far
        # deeper than an open grid, though, a thin front's messages would cost more.
        deep = steps > 4 * math.isqrt(process.n_live) and admitted > before
        many = _WORTH_A_ROUND * team.size * steps // admitted if deep else 1
        layers = min(max(many, 1), _MOST_LAYERS)
    process.monitor.backups += total
    spoilt = np.equal(front.marks, ADMITTED, out=window.marks.view(bool))
    values[np.isnan(values, out=spoilt, where=spoilt)] = 0.0  # After an overflow.
    return values


def _front(exits: BlockExits, post: Post, cursor: np.ndarray) -> Front:
    """The front starts at the best exits. One that pays k moves less joins k layers later."""
    process, worths = exits.process, exits.appraisal[0]
    count = int(np.count_nonzero(process.live))
    behind = np.maximum(exits.terminal_reward - 2e-9 * abs(exits.terminal_reward) - worths, 0)
    due = behind // exits.step_cost if exits.step_cost > 0 else np.where(behind > 0, np.inf, 0)
    soonest = np.argsort(due := due.clip(max=_NEVER), kind="stable")
    marks = np.zeros(process.n_states, np.uint8)
    marks[post.states] = BORDER
    order, opens = np.empty(count, np.uint32), np.zeros(count, bool)
    return Front(order, opens, marks, exits.exiting[soonest], due[soonest], cursor)


class _Mail:
    def __init__(self, halo: Halo) -> None:
        self._team, self._wait = halo.team, mpi().Request.Waitall
        ranks = np.flatnonzero(halo.sent + halo.received)
        sent, received = halo.sent[ranks], halo.received[ranks]
        outs, ins, ghosts, links = (
            np.append(0, sizes.cumsum())
            for sizes in (1 + 2 * sent, 1 + 2 * received, received, sent)
        )
        to_peers = outs[:-1].repeat(sent), np.arange(len(halo.outgoing)) - links[:-1].repeat(sent)
        states, addresses = halo.outgoing.astype(np.int64), np.stack(to_peers, axis=1)
        rising = np.argsort(states, kind="stable")
        self.post = post = Post(
            states=states[rising],
            addresses=addresses[rising],
            told=np.full(len(states), np.nan),
            opened=np.empty((len(halo.outgoing), 2), np.int64),
            peers=np.stack([outs, ins, ghosts], axis=1)[:-1],
            ghosts=halo.incoming,
            outbox=np.zeros(outs[-1]),
            inbox=np.zeros(ins[-1]),
        )
        self._peers = [
            (rank, post.outbox[outs[peer] :].data, post.inbox[ins[peer] : ins[peer + 1]].data)
            for peer, rank in enumerate(ranks.tolist())
        ]

    def swap(self) -> None:
        team, comm = self._team, self._team.comm
        requests: list = []
        for rank, outbox, inbox in self._peers:
            length = int(outbox[0])
            requests += comm.Isend(outbox[:length], rank), comm.Irecv(inbox, rank)
            team.bytes_sent += 8 * length
        self._wait(requests)
        team.rounds += 1
