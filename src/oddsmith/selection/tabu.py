"""Find good models fast, by tabu search on a quadratic. Nothing here bears on a proof."""

import heapq

import numpy as np

from oddsmith.selection.problem import Model
from oddsmith.selection.surfaces import Surface

_RIDGE = 1e-9  # keeps aliased columns invertible
_MOVES_PER_RUN = 150  # then the matrix is formed anew, which clears its rounding


class Tabu:
    """Adds or drops one unit at a time, never undoing a recent move. `centre` sets the weights."""

    def __init__(self, surface: Surface, centre: Model, rng: np.random.Generator) -> None:
        problem, units = surface.geometry.problem, surface.space.units
        self._surface, self._centre, self._rng, size = surface, centre, rng, surface.size
        self._widths = np.diff(surface.starts)
        self._groups = []
        for width in np.unique(self._widths):
            alike = np.flatnonzero(self._widths == width)
            self._groups.append((alike, surface.starts[alike, None] + np.arange(width)))
        needs = [[other in problem.requires[unit] for other in units] for unit in units]
        self._needs = np.array(needs, dtype=float) if np.any(needs) else None
        self._penalties = problem.penalty(surface.n_forced + np.arange(2 * size + 1))

        rows, gradient, hessian = surface.source_rows(), np.zeros(size), np.zeros((size, size))
        origin = surface.start(problem.score(centre).coef)
        value = rows.weigh(0, origin)[0]
        rows.differentiate(gradient, hessian)
        self._offset = float(surface.scale.lowest(np.zeros(())))
        # One symmetric matrix holds minus the Hessian, the gradient at zero and minus the value.
        self._matrix = np.zeros((size + 1, size + 1))
        self._matrix[:-1, :-1] = hessian + (_RIDGE * hessian.min() - 1e-200) * np.eye(size)
        self._matrix[-1, :-1] = self._matrix[:-1, -1] = gradient + hessian @ origin
        self._matrix[-1, -1] = 2 * gradient @ origin + origin @ hessian @ origin - value
        _sweep(self._matrix, 0, surface.starts[0], is_entering=True)

    def _flip(self, matrix: np.ndarray, is_in: np.ndarray, unit: int) -> None:
        starts = self._surface.starts
        _sweep(matrix, starts[unit], starts[unit + 1], is_entering=not is_in[unit])
        is_in[unit] = not is_in[unit]

    def _values_after_flips(self, matrix: np.ndarray, is_in: np.ndarray) -> np.ndarray:
        changes = np.empty(len(is_in))
        for units, columns in self._groups:
            slopes = matrix[-1, columns]
            if columns.shape[1] == 1:
                changes[units] = slopes[:, 0] ** 2 / matrix.diagonal()[columns[:, 0]]
            else:
                blocks = matrix[columns[:, :, None], columns[:, None, :]]
                changes[units] = (np.linalg.solve(blocks, slopes[..., None])[..., 0] * slopes).sum(
                    1
                )
        twice_loss = np.maximum(self._offset - matrix[-1, -1] + changes, 0)
        ranks = self._widths @ is_in + np.where(is_in, -self._widths, self._widths)
        values = self._surface.geometry.problem.deviance(twice_loss) + self._penalties[ranks]
        if self._needs is not None:
            values[np.where(is_in, is_in @ self._needs, self._needs @ ~is_in) > 0] = np.inf
        return np.where(np.isnan(values), np.inf, values)

    def run(self, count: int, n_kicks: int) -> list[tuple[float, Model]]:
        """Make some random moves from the centre, then search. Returns the best estimates."""
        space, rng = self._surface.space, self._rng
        n_units, matrix = len(space.units), self._matrix.copy()
        is_in, free_at = np.zeros(n_units, dtype=bool), np.zeros(n_units)
        seen: dict[bytes, float] = {}
        best = np.inf
        try:
            for place, unit in enumerate(space.units):
                if unit in self._centre:
                    self._flip(matrix, is_in, place)
            tenures = rng.integers(2, 4 + n_units // 5, n_kicks + min(_MOVES_PER_RUN, 4 * n_units))
            for move, tenure in enumerate(tenures):
                values = self._values_after_flips(matrix, is_in)
                if move < n_kicks:
                    unit = int((rng.random(n_units) * np.isfinite(values)).argmax())
                else:
                    unit = int((values + 1e12 * ((free_at > move) & (values >= best))).argmin())
                if values[unit] == np.inf:
                    break
                self._flip(matrix, is_in, unit)
                seen[is_in.tobytes()], free_at[unit] = values[unit], move + tenure
                best = min(best, values[unit] - 1e-6)
        except np.linalg.LinAlgError:  # rounding has ruined this run; what it met still counts
            pass
        units = np.array(space.units, dtype=int)
        return [
            (value, space.forced | set(units[np.frombuffer(key, dtype=bool)].tolist()))
            for key, value in heapq.nsmallest(count, seen.items(), key=lambda item: item[1])
        ]


def _sweep(matrix: np.ndarray, start: int, stop: int, *, is_entering: bool) -> None:
    block, rows = slice(start, stop), matrix[start:stop].copy()
    inverse = 1 / rows[:, block] if stop - start == 1 else np.linalg.inv(rows[:, block])
    scaled = inverse @ rows
    matrix -= rows.T * scaled if stop - start == 1 else rows.T @ scaled
    matrix[block] = scaled if is_entering else -scaled
    matrix[:, block] = matrix[block].T
    matrix[block, block] = -inverse
