"""Rollouts: episodes of a policy, sampled from the model."""

import warnings
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastdp import memory
from fastdp.errors import ConvergenceWarning, ModelError
from fastdp.kernels.episodes import Episodes, advance
from fastdp.kernels.threads import over_range
from fastdp.maze import GOAL, Maze, Rules, history
from fastdp.maze.compiler import model_of
from fastdp.maze.maze import require_goal
from fastdp.maze.pits import surcharges
from fastdp.model import MDP
from fastdp.model.policies import Policy, read_policy
from fastdp.solvers.core.arguments import process_of, whole_number
from fastdp.solvers.core.monitor import Progress
from fastdp.solvers.core.policies import choice_of, followed
from fastdp.solvers.result import Result, result_of
from fastdp.solvers.structure.exits import Exits
from fastdp.solvers.textbook.evaluation import evaluate_policy

_MOVES_A_ROUND = 20_000_000
_LONGEST_ROUTE = 50_000_000
_NO_TRAIL = np.empty(0, np.int64)
_Z95 = 1.959963984540054  # The normal distribution's 97.5th percentile.


@dataclass(frozen=True, eq=False, repr=False)
class Rollouts:
    """Sampled episodes. Each array has an item an episode."""

    returns: np.ndarray  # Discounted.
    lengths: np.ndarray  # Moves.
    last_states: np.ndarray  # `n_states` stands for a transition that ended the episode.
    ended: np.ndarray  # False if it was cut short, or could never end.
    succeeded: np.ndarray  # Ended at a goal.

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
    def interval(self) -> tuple[float, float]:
        """A 95% confidence interval for the expected return, by the normal approximation."""
        count, mean = len(self.returns), self.mean
        if not np.isfinite(mean):
            return mean, mean
        margin = _Z95 * float(self.returns.std(ddof=1)) / count**0.5 if count > 1 else np.inf
        return mean - margin, mean + margin

    @property
    def success_rate(self) -> float:
        return float(self.succeeded.mean())

    def summary(self) -> dict[str, str]:
        """The figures as labelled lines of text."""
        count, lengths = len(self.returns), self.lengths[self.ended]
        lines = {
            "episodes": f"{count:,}",
            "return": "{:.6g} (95% interval {:.6g} to {:.6g})".format(self.mean, *self.interval),
            "success": f"{self.success_rate:.1%} ({np.count_nonzero(self.succeeded):,})",
        }
        if len(lengths):
            lines["moves"] = (
                f"mean {lengths.mean():,.1f}, least {lengths.min():,}, "
                f"median {np.median(lengths):,.0f}, most {lengths.max():,}"
            )
        if len(lengths) < count:
            lines["unfinished"] = f"{count - len(lengths):,}"
        return lines

    def __repr__(self) -> str:
        return "\n".join(f"{name:<10}  {text}" for name, text in self.summary().items())


class _Player:
    """A policy in a model, ready to be sampled."""

    def __init__(self, mdp: MDP, policy: Policy, gamma: float, threads: int | None = None) -> None:
        self.process = process = process_of(mdp, gamma, threads)
        if read_policy(mdp, policy).ndim == 2:
            self.process = followed(mdp, process, policy).process
            self.choice = process.new_choice()
        else:
            self.choice = choice_of(mdp, process, policy)
        self.patience = 2 * process.live.view(np.uint8)

    def give_up_where_stranded(self) -> None:
        """Stop an episode that can never end, as soon as its return is known."""
        process = self.process
        self.patience[Exits(process.chain(self.choice)).stranded()] = process.gamma < 1

    def play(
        self,
        start: int,
        count: int,
        seed: int,
        limit: int,
        trail: np.ndarray = _NO_TRAIL,
        progress: Progress | None = None,
    ) -> tuple[Episodes, int]:
        """The episodes, and how many of them were cut short at `limit` moves."""
        keys = np.random.SeedSequence(seed).generate_state(count, np.uint64)
        places = np.full(count, start, np.int64), np.zeros(count, np.int64)
        episodes = Episodes(keys, *places, np.zeros(count), np.ones(count))
        process, going, until = self.process, count, 0
        while going and until < limit:
            stride = min(max(64, _MOVES_A_ROUND // going), limit - until)
            until += stride
            args = process.tables, self.choice, process.gamma, self.patience, episodes, until, trail
            going = sum(over_range(advance, args, count, going * stride, process.threads))
            if progress is not None:
                progress(f"{going:,} episodes still going after {until:,} moves")
        return episodes, going


def rollouts(
    model: MDP | Maze,
    policy: Result | Policy,
    gamma: float | None = None,
    *,
    start: Hashable | None = None,
    goals: Iterable[Hashable] | None = None,
    episodes: int = 1000,
    seed: int = 0,
    max_steps: int | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    **rules: Any,
) -> Rollouts:
    """Sample `policy`: a `Result`, an action for each state, or (states, actions) probabilities.

    A result brings the discount and the maze's rules that it was solved for. Otherwise a maze
    brings its own. `gamma` and `rules`, such as `slip=0.2`, override either.

    A maze has its start and goals. For an `MDP`, name the `start` state, and the
    `goals` that count as success (any ending, by default). An `MDP` holds only the expected reward
    of an action, so each move pays that. The result depends on `seed`, and not on `threads`.
    """
    whole_number("episodes", episodes, 1)
    whole_number("seed", seed, 0)
    whole_number("max_steps", max_steps, 1)
    memory.require(64 * int(episodes), f"sampling {episodes:,} episodes")
    solved, source = None, result_of(policy)
    if source and isinstance(model, Maze) and history.rules_of(model, source.mdp):
        policy = source
    if isinstance(policy, Result):
        solved, gamma, policy = policy.mdp, policy.gamma if gamma is None else gamma, policy.policy
    if isinstance(model, Maze):
        gamma = model.rules.gamma if gamma is None else gamma
        mdp, prizes = _without_prizes(model, _rules(model, solved, rules))
    elif rules:
        raise TypeError(f"{next(iter(rules))}= is no argument for an MDP; only a maze has rules")
    elif gamma is None:
        raise ValueError("give the discount, gamma")
    else:
        mdp = model
    player = _Player(mdp, policy, gamma, threads)
    first = _states(model, [_start(model, start)])[0]
    wanted = None if goals is None else _states(model, goals)
    if max_steps is None:
        player.give_up_where_stranded()
    limit = max_steps or 1_000_000 + 100 * player.process.n_live
    played, cut_short = player.play(first, episodes, seed, limit, progress=progress)
    last, lengths, returns = played.states, played.lengths, 0.0 + mdp._sign * played.returns
    ended = ~mdp._live[last]

    if max_steps is None and cut_short:
        message = f"{cut_short:,} episodes were cut short at {limit:,} moves; see max_steps"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    if gamma == 1 and (lost := ~ended & (player.patience[last] == 0)).any():
        returns[lost] += evaluate_policy(mdp, policy, 1, threads=threads).values[last[lost]]
    succeeded = ended.copy() if wanted is None else ended & np.isin(last, wanted)
    if isinstance(model, Maze):
        tiles = model.tiles.ravel()[last]
        returns += prizes[tiles] * (lengths > 0) * float(gamma) ** np.maximum(lengths - 1, 0)
        ended = model.legend["kind"][tiles] >= GOAL
        if wanted is None:
            succeeded = model.legend["kind"][tiles] == GOAL
    return Rollouts(returns, lengths, last, ended, succeeded)


def sampled_route(maze: Maze, mdp: MDP, policy: ArrayLike, seed: int = 0) -> np.ndarray:
    """The cells of one episode from the maze's start, slips included, as an (n, 2) array."""
    player, first = _Player(mdp, policy, 1.0), maze.state(_start(maze, None))
    trail = np.empty(min(100_000 + 100 * player.process.n_live, _LONGEST_ROUTE), np.int64)
    trail[0] = first
    played, _ = player.play(first, 1, seed, len(trail) - 1, trail[1:])
    return maze.cell(trail[: played.lengths[0] + 1])


def _rules(maze: Maze, solved: MDP | None, told: dict[str, Any]) -> Rules:
    """The rules to play by: those `told`, and otherwise those that the policy was solved for."""
    if solved is None:
        return history.rules_for_policy(maze, told)
    if (known := history.rules_of(maze, solved)) is not None:
        return known.updated(**told)
    if not told and maze.to_mdp()._fingerprint != solved._fingerprint:
        raise ModelError(
            "the result was solved for another maze, or under other rules: pass the maze that it "
            "came from, or give the rules to play by, such as slip="
        )
    return maze.rules.updated(**told)


def _without_prizes(maze: Maze, rules: Rules) -> tuple[MDP, np.ndarray]:
    """The maze's model with exits that pay nothing, and what each tile pays on arrival.

    The full model would spread an exit's reward over every move that might reach it. A fall's
    surcharge stays spread, since it depends on the cell left.
    """
    require_goal(maze.holds(GOAL), maze.note)
    extra, rules = surcharges(maze, rules), maze.settled_rules(rules=rules)
    legend = maze.legend.copy()
    legend["amount"][legend["kind"] >= GOAL] = 0
    return model_of(replace(maze, legend=legend), rules, surcharges=extra), maze.arrivals(rules)


def _start(model: MDP | Maze, given: Hashable | None) -> Any:
    start: Any = given
    if isinstance(model, Maze):
        start = model.replace(start=start).start
    if start is None:
        raise ModelError("there is no start: give one with --start, or start=")
    return start


def _states(model: MDP | Maze, names: Iterable) -> list[int]:
    if isinstance(model, Maze):
        return model.state(list(names)).tolist()
    try:
        return [model.index(name) for name in names]
    except KeyError as error:
        raise ModelError(f"the model has no state {error}") from None
