"""What `fastdp solve` prints."""

from typing import Any

import numpy as np

from fastdp.cli import options, terminal
from fastdp.maze import PIT, Maze, display
from fastdp.solvers.result import Result

_ARROWS_UP_TO = 50  # Cells a side.
_VALUES_UP_TO = 16
_STATES_UP_TO = 40


def of_maze(maze: Maze, result: Result, as_json: bool) -> None:
    value = length = None
    if maze.start is not None:
        value = float(result.values[maze.state(maze.start)])
        route = maze.route(result.policy)
        length = None if route is None else len(route) - 1
    cut_off = _cut_off(maze, result)
    if as_json:
        terminal.show_json(_record(result, maze.n_free, value, length) | {"cut_off": cut_off})
        return

    rules = maze.rules
    fields = {"maze": options.outline(maze)}
    fields["rules"] = f"{rules.moves} moves, slip {rules.slip:g}, gamma {rules.gamma:g}"
    if cut_off:
        fields["cut off"] = f"{terminal.counted(cut_off, 'cell')} with no way to an exit"
    if maze.start is None:
        fields["start"] = "none; give one with --start ROW,COL"
    else:
        fields["start"] = "{},{}".format(*maze.start) + f" has value {value:.9g}"
        fields["route"] = _route(maze, route)
    terminal.show_fields(fields | _certificate(result))
    if max(maze.shape) <= _ARROWS_UP_TO:
        terminal.show("\n" + maze.arrows(result.policy))
    if max(maze.shape) <= _VALUES_UP_TO:
        terminal.show("\n" + display.values(maze, result.values))


def _cut_off(maze: Maze, result: Result) -> int:
    # Where every move costs and nothing is discounted, the solve has already found them.
    rules, amounts = maze.rules, maze.legend["amount"]
    if rules.gamma == 1 and rules.step_reward < 0 < rules.diagonal_cost and 0 not in amounts:
        return int(np.count_nonzero(result.values == -np.inf))
    return int(np.count_nonzero(maze.cut_off()))


def _route(maze: Maze, route: np.ndarray | None) -> str:
    if route is None:
        return "none: without slips, the best policy reaches no exit"
    row, col = route[-1]
    exit_kind = "pit" if maze.kinds[row, col] == PIT else "goal"
    return f"{terminal.counted(len(route) - 1, 'move')} to the {exit_kind} at {row},{col}"


def of_model(result: Result, start: int | None, as_json: bool, written: bool) -> None:
    mdp = result.mdp
    value = None if start is None else float(result.values[start])
    if as_json:
        terminal.show_json(_record(result, mdp.n_states, value, None))
        return
    sizes = terminal.counted(mdp.n_states, "state"), terminal.counted(mdp.n_actions, "action")
    fields = {"model": ", ".join([*sizes, f"gamma {result.gamma:g}"])}
    if start is not None:
        fields["start"] = f"{mdp.state_names[start]} has value {value:.9g}"
    terminal.show_fields(fields | _certificate(result))
    if written:
        return
    if mdp.n_states > _STATES_UP_TO:
        terminal.show("\nAdd -o FILE.csv to write the values and the policy.")
        return
    table = [("state", f"{'cost' if mdp.minimize else 'value':>14}  action")] + [
        (str(name), f"{value:>14.9g}  {mdp.action_names[action] if action >= 0 else ''}".rstrip())
        for name, value, action in zip(mdp.state_names, result.values, result.policy, strict=True)
    ]
    width = max(len(name) for name, _ in table)
    terminal.show("\n" + "\n".join(f"{name:<{width}}  {text}" for name, text in table))


def _record(result: Result, states: int, value: float | None, length: int | None) -> dict[str, Any]:
    return {
        "states": states,
        "start_value": value,
        "path_length": length,
        "error_bound": float(result.error_bound),
        "converged": bool(result.converged),
        "sweeps": float(result.sweeps),
        "seconds": float(result.seconds),
        "status": str(result.status),
        "method": result.method,
    }


def _certificate(result: Result) -> dict[str, str]:
    return {
        "method": f"{result.method}, {result.sweeps:,.1f} sweeps, {result.seconds:.3g} s",
        "error": f"at most {result.error_bound:.2g} ({result.status})",
    }
