"""Values of medium models, by plain policy iteration with SciPy's direct solver.

Models are as in `oracle`, and must have no loop whose total grows or swings for ever.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

STOP = -1


class FloatOracle:
    def __init__(self, model, gamma):
        rows = [(s, a, *row) for s, actions in enumerate(model) for a, row in actions.items()]
        self.owner, self.action, self.reward = (np.array([x[i] for x in rows]) for i in range(3))
        entries = [(i, t, p) for i, row in enumerate(rows) for t, p in row[3] if p]
        at, to, weights = map(np.array, zip(*entries, strict=True))
        P = sparse.csr_array((weights.astype(np.longdouble), (at, to)), (len(rows), len(model)))
        self.P = sparse.csr_array(P.multiply(1 / P.sum(axis=1)[:, None]))
        self.terminal = np.array([not actions for actions in model])
        self.gamma = gamma

    def optimal_values(self):
        return self._best(np.ones(len(self.owner), bool))

    def policy_values(self, policy):
        return self._best(self.action == policy[self.owner])

    def _best(self, allowed):
        """Improve a policy that surely stops. Switching only for a gain keeps it so."""
        allowed, choice, finite = self._start(allowed)
        while True:
            values = self._evaluate(choice)
            q = np.where(allowed, self.reward + self.gamma * (self.P @ values), -np.inf)
            better = np.flatnonzero(q > values[self.owner] + 1e-14 * abs(values).max())
            if not better.size:
                return np.where(finite, values, -np.inf).astype(float)
            for row in better[np.argsort(q[better])]:
                choice[self.owner[row]] = row

    def _start(self, allowed):
        """The rows that risk no endless cost, a policy that stops, and where one exists."""
        n = len(self.terminal)
        finite, choice = np.ones(n, bool), np.full(n, STOP)
        if self.gamma < 1:
            choice[self.owner[allowed]] = np.flatnonzero(allowed)
            return allowed, choice, finite

        # Where it is possible to go on for ever at no cost, stopping for 0 is as good.
        stops = finite
        for _ in range(n):
            free = allowed & (self.reward == 0) & (self.P @ ~stops == 0)
            stops, before = self.terminal | (np.bincount(self.owner[free], minlength=n) > 0), stops
            if (stops == before).all():
                break
        while True:
            allowed = allowed & (self.P @ ~finite == 0)
            arrives, choice = stops.copy(), np.full(n, STOP)
            while (onward := allowed & ~arrives[self.owner] & (self.P @ arrives > 0)).any():
                rows = np.flatnonzero(onward)
                rows = rows[np.argsort((self.P @ arrives)[rows])]  # The likeliest is written last.
                choice[self.owner[rows]], arrives[self.owner[rows]] = rows, True
            if (arrives == finite).all():
                return allowed, choice, finite
            finite = arrives

    def _evaluate(self, choice):
        acts = choice != STOP
        step = self.P[choice].multiply(self.gamma * acts[:, None])
        matrix = sparse.csc_array(sparse.eye_array(len(choice)) - step)
        factors, values = splu(matrix.astype(float)), np.zeros(len(choice), np.longdouble)
        for _ in range(3):  # Refine in extended precision, to err less than what is judged.
            values += factors.solve((acts * self.reward[choice] - matrix @ values).astype(float))
        return values
