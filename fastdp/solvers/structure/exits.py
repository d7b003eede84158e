"""How the states of a process reach its exits, and what that proves about its values."""

from functools import cached_property

import numpy as np

from fastdp import tuning
from fastdp.kernels import exits as kernels
from fastdp.kernels.bellman import extremes
from fastdp.kernels.components import all_lead_out
from fastdp.kernels.graph import Graph
from fastdp.kernels.tables import Tables
from fastdp.kernels.threads import interruptibly, over_range
from fastdp.model.patterns import reward_limits
from fastdp.solvers.core.bounds import UNDERFLOW, Radius
from fastdp.solvers.core.process import Check, Process
from fastdp.solvers.structure import graphs
from fastdp.solvers.structure.costs import StepCost, mean_step_cost
from fastdp.solvers.structure.layers import by_moves, by_worth
from fastdp.solvers.structure.paths import Paths, best_paths
from fastdp.solvers.structure.reverse import Reverse
from fastdp.solvers.structure.shape import Shape, shape_around


class Exits:
    """Facts about a process, each worked out when first needed.

    An exiting state has a row that can exit at once. The rows that cannot are its moves.
    """

    def __init__(self, process: Process) -> None:
        self.process = process
        self.known_components: graphs.Components | None = None
        self._mean_costs: list[StepCost] = []

    @cached_property
    def _survey(self) -> tuple[np.ndarray, float, float]:
        process = self.process
        tables, live, count = process.tables, process.live, process.n_states
        exiting = np.zeros(count, bool)
        if process.has_exits and process.work > tuning.TINY and (offsets := self.reverse.offsets):
            args = self.predecessors, offsets.arrivals, live, exiting
            over_range(kernels.mark_exiting, args, count, count, process.threads)
            extents = _pattern_extents(tables)
            parts = process.over_states(kernels.survey_marked, live, exiting, extents, work=count)
        else:
            parts = process.over_states(kernels.survey, live, exiting)
        lowest, highest = zip(*parts, strict=True)
        return exiting.nonzero()[0].astype(np.uint32), min(lowest), max(highest)

    @property
    def exiting(self) -> np.ndarray:
        return self._survey[0]

    @property
    def worst_move(self) -> float:
        return self._survey[1]

    @property
    def best_move(self) -> float:
        return self._survey[2]

    @cached_property
    def step_cost(self) -> float:
        """The least that a move costs. Where every row can exit, any positive number serves."""
        if self.best_move == -np.inf:
            dearest = max(map(abs, reward_limits(self.process.tables)))
            return float(self.process.largest(dearest)) or 1.0
        return -self.best_move

    @cached_property
    def appraisal(self) -> tuple[np.ndarray, np.ndarray]:
        """For each exiting state, the most that it pays on top of the step cost, and how."""
        return self.appraised(self.step_cost)

    def appraised(self, step_cost: float) -> tuple[np.ndarray, np.ndarray]:
        process, count = self.process, len(self.exiting)
        worths, rows = np.empty(count), np.zeros(count, np.int32)
        args = process.tables, process.live, self.exiting, step_cost, worths, rows
        work = process.work * count // process.n_states
        over_range(kernels.appraise_exiting, args, count, work, process.threads)
        return worths, rows

    @cached_property
    def terminal_reward(self) -> float:
        """A number K such that every row costs the step cost or more, once exiting is charged K."""
        best = float(self.process.largest(self.appraisal[0].max(initial=-np.inf)))
        return best + 1e-9 * abs(best)

    @cached_property
    def worst_reward(self) -> float:
        """About the least that a move pays, or an exit that cannot be avoided."""
        process, worst = self.process, min(self.worst_move, self.appraisal[0].min(initial=np.inf))
        return -float(process.largest(-worst))

    @cached_property
    def reverse(self) -> Reverse:
        return Reverse(self.process.tables, self.process.live, self.process.threads)

    @property
    def predecessors(self) -> Graph:
        """The edges between live states, reversed. Read them with `kernels.graph.edges`."""
        return self.reverse.quick

    @cached_property
    def _ordered(self) -> tuple[graphs.Layers, np.ndarray]:
        is_worth_it = self.process.work > tuning.TINY and not self.shape.scattered
        return by_worth(self) if is_worth_it else by_moves(self)

    @property
    def layers(self) -> graphs.Layers:
        """The states that can exit, outward from the best exits, roughly by falling value."""
        return self._ordered[0]

    @cached_property
    def paths(self) -> Paths:
        """The answer to a `searchable` model."""
        return best_paths(self)

    @property
    def searchable(self) -> bool:
        """Whether one search from the exits solves the model."""
        process = self.process
        local = process.has_exits and process.work <= tuning.MOST_SEARCHED * process.n_states
        return local and process.deterministic and len(self.exiting) > 0 and self.best_move <= 0

    @cached_property
    def shape(self) -> Shape:
        live, middle = self.process.live, self.process.n_states // 2
        later = middle + int(live[middle:].argmax())
        return shape_around(self.process.tables, later if live[later] else int(live.argmax()))

    @cached_property
    def modest_components(self) -> graphs.Components | None:
        """The components, unless the model is better taken whole."""
        process = self.process
        if process.work <= tuning.TINY or self.searchable:
            return None
        if parts := self.known_components:
            return (
                parts if parts.sizes.max(initial=0) <= process.n_live // tuning.DOMINANT else None
            )
        if process.tables.patterns is not None:
            offsets = process.tables.targets.view(np.int32)
            if offsets.min() < 0 < offsets.max():
                return None  # Looking further would take as much memory again.
        limit = max(process.n_live // tuning.DOMINANT, 1)
        if limit > tuning.SPRAWLING and any(self.shape):
            limit = tuning.SPRAWLING
        self.known_components = graphs.components_within(process.tables, process.live, limit)
        return self.known_components

    @property
    def components(self) -> graphs.Components:
        if self.known_components is None:
            self.known_components = graphs.components(self.process.tables, self.process.live)
        return self.known_components

    @property
    def residual_proves(self) -> bool:
        """Whether a small residual means a small error, as it need not where moves are free."""
        return self.process.gamma < 1 or self.step_cost > 0 or bool(self._mean_costs)

    def average_costs(self) -> None:
        """Keep a few moves that are free, or nearly, from spoiling what a residual proves."""
        process = self.process
        if process.gamma < 1 or self.best_move > 0 or not process.can_expand:
            return
        if -self.worst_move > tuning.ONE_SCALE * self.step_cost:
            mean = mean_step_cost(process, self.terminal_reward)
            self._mean_costs = [mean] if mean.cost > self.step_cost else []

    @property
    def mean_cost(self) -> float:
        """What `average_costs` found that a move costs on the whole; or 0."""
        return max((each.cost for each in self._mean_costs), default=0.0)

    @property
    def _step_costs(self) -> list[StepCost]:
        return [StepCost(self.step_cost, self.terminal_reward), *self._mean_costs]

    def radius(self, residual: float, check: Check) -> Radius:
        """The error that `residual` proves of the values checked; see docs/bounds.md."""
        process = self.process
        if process.n_live == 0:
            return Radius(0.0)
        residual += UNDERFLOW * (check.size > 0)
        bound = residual / (1 - process.gamma) * (1 + 1e-12) if process.gamma < 1 else np.inf
        if process.gamma < 1 and not (process.has_exits and process.gamma > tuning.FARSIGHTED):
            return Radius(bound)
        radius = Radius(bound)
        for cost, charge in self._step_costs:
            if residual < (cost := cost * (1 - 1e-9)):
                # A discount is one more way to exit, for nothing.
                origin = charge if process.gamma == 1 else max(0.0, charge)
                slope = residual / (cost - residual)
                widest = min(bound, abs(origin - check.bottom) * slope)
                radius = Radius(widest, slope, origin) if widest <= radius.bound else radius
        return radius

    def bound(self, residual: float, check: Check) -> float:
        return self.radius(residual, check).bound

    def residual_for(self, tol: float, bottom: float) -> float:
        """About the residual that would prove `tol`, if no value is below `bottom`; or 0."""
        if self.process.gamma < 1:
            return tol * (1 - self.process.gamma)
        if not (self.residual_proves and self.process.n_live):
            return 0.0
        costs = (each for each in self._step_costs if each.cost > 0)
        return max(cost * (tol / (tol + max(charge - bottom, cost))) for cost, charge in costs)

    def confine(self, values: np.ndarray, bound: float) -> None:
        """Clip values, which are within `bound` of the truth, to what the rewards allow."""
        process = self.process
        if not process.n_live:
            return
        top = values[values.argmax()]
        for part in slice(1000), slice(None):  # A few may show it.
            lowest, highest = reward_limits(process.form, part)
            if process.has_exits:
                lowest, highest = min(lowest, 0.0), max(highest, 0.0)
            if process.gamma < 1:
                lowest, highest = lowest / (1 - process.gamma), highest / (1 - process.gamma)
            else:
                lowest, highest = -np.inf if lowest else 0.0, np.inf if highest else 0.0
            if process.gamma == 1 and bound > top > 0 and self.best_move <= 0:
                highest = min(highest, max(self.terminal_reward, 0.0))  # Exiting is done once.
            if top <= highest and (lowest == -np.inf or lowest <= values[values.argmin()]):
                return
        values.clip(lowest, highest, out=values)

    def may_circle(self, values: np.ndarray, policy_bound: float) -> bool:
        """At γ < 1, whether a policy that earns `values` within that bound might never exit."""
        return bool(
            extremes(values)[0] <= self.best_move / (1 - self.process.gamma) + 2 * policy_bound
        )

    def steer(
        self, values: np.ndarray, margin: float, marks: np.ndarray, choice: np.ndarray
    ) -> None:
        """Point the OPEN states toward the REACHED ones, by rows within `margin` of `values`."""
        process = self.process
        queue = np.empty(process.n_live, np.uint32)
        given = process.tables, process.gamma, self.predecessors, values, margin
        interruptibly(kernels.steer, (*given, marks, queue, 0, choice), 4 * process.work)

    def proper_choice(self, best: bool = False) -> np.ndarray:
        """A policy that heads straight for the exits, and arrives if every state can.

        With `best`, the states that can reach the exits that pay most head for those.
        """
        process = self.process
        choice, zeros = process.new_choice(), np.zeros(process.n_states)
        marks = np.where(process.live, np.uint8(kernels.OPEN), np.uint8(kernels.QUEUED))
        if best and len(self.exiting):
            worths, rows = self.appraisal
            top = worths >= worths.max() - 1e-9 * abs(worths.max())
            choice[self.exiting[top]], marks[self.exiting[top]] = rows[top], kernels.REACHED
            self.steer(zeros, np.inf, marks, choice)
        marks[~process.live] = kernels.REACHED
        self.steer(zeros, np.inf, marks, choice)
        return choice

    @property
    def all_arrive(self) -> bool:
        """Whether every live state can exit."""
        if self.known_components or not self.residual_proves:  # Then the proof needs them too.
            parts = self.components
            given = parts.order, parts.cycles
            return not len(parts.cycles) or all_lead_out(self.process.tables, *given, parts.labels)
        return not len(self.stranded_states)

    @cached_property
    def stranded_states(self) -> np.ndarray:
        """The live states that cannot exit, by a search that is likely to be wanted anyway."""
        if self.process.is_chain:  # Most are only checked, and not solved by any search.
            return by_moves(self)[1]
        return self.paths.stranded if self.searchable else self._ordered[1]

    def staying(self, states: np.ndarray) -> np.ndarray:
        """With a discount, what these live states would earn by their best rewards for ever."""
        rewards = np.empty(len(states))
        args = self.process.tables, states, rewards
        over_range(kernels.fill_best_rewards, args, len(states), len(states), self.process.threads)
        with np.errstate(over="ignore"):
            return np.nan_to_num(rewards / (1 - self.process.gamma), copy=False)

    def stranded(self) -> np.ndarray:
        """A mask of them."""
        mask = np.zeros(self.process.n_states, bool)
        mask[self.stranded_states] = True
        return mask

    def without_stranded(self) -> Exits:
        """The process without the states that cannot exit, if no other state leads to them."""
        live = self.process.live.copy()
        live[self.stranded_states] = False
        rest = Exits(self.process.among(live))
        rest.stranded_states = self.stranded_states[:0]
        shared = ["reverse", "_ordered", "paths", *["_survey", "appraisal"] * (self.best_move < 0)]
        vars(rest).update({name: vars(self)[name] for name in shared if name in vars(self)})
        return rest


def _pattern_extents(tables: Tables) -> np.ndarray:
    """Each pattern's lowest and highest reward, or NaN; and then a row of NaN."""
    pointers = tables.state_ptr.astype(np.intp)
    extents, acting = np.full((len(pointers), 2), np.nan), np.diff(pointers).nonzero()[0]
    for side, fold in enumerate((np.minimum, np.maximum)):
        extents[acting, side] = fold.reduceat(tables.rewards, pointers[acting])
    return extents
