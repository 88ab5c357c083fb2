"""Where a batch's episodes come from: the paper's arena, a map, a suite or a recorded route."""

import numpy as np

from trundle.core.errors import UserError
from trundle.core.portable import Array
from trundle.core.threads import split
from trundle.tasks.follow import arena, given, on_map, staging
from trundle.tasks.follow.config import FollowConfig
from trundle.tasks.follow.state import WORLD, Layouts
from trundle.tasks.task import Suite
from trundle.worlds.maps import load_grid
from trundle.worlds.occupancy import Grid

_TRIES = 400
_TRIES_IF_GIVEN = 10


class Worlds:
    def __init__(self, config: FollowConfig, rules: Array, suite: Suite | None) -> None:
        self._config, self._rules, self._site = config, rules, None
        self._proven = False
        self.grid: Grid | None = None
        """The map, with its corner moved to (0, 0): float32 could not hold UTM positions."""
        self.given: Layouts | None = None
        """The user's own episodes, if they are not generated."""
        origin = None
        if config.map is not None:
            grid = load_grid(config)
            origin, self.grid = np.array([grid.x, grid.y]), grid._replace(x=0.0, y=0.0)
        if suite is not None:
            size = config.arena.size if origin is None else None
            self.given = given.lay_out(suite.episodes, np.zeros(2) if origin is None else origin, size)
        elif config.route is not None:
            self.given = given.lay_out(given.recorded_episodes(config, origin), np.zeros(2), None)
        elif self.grid is not None:
            self._site = on_map.survey(self.grid, config)

    @property
    def capacity(self) -> tuple[int, int]:
        """The most boxes and waypoints in a world."""
        if self.given is not None:
            return self.given.boxes.shape[2], self.given.route.shape[1]
        return arena.capacity(self._config) if self._site is None else on_map.capacity(self._site, self._config)

    def take(self, ids: Array, keys: Array) -> Layouts:
        """Given episodes. The leader's speeds are drawn again, a few times, while it crashes."""
        assert self.given is not None
        layouts = Layouts(*(part[ids % len(part)] for part in self.given))
        layouts.state["rng"][:, 0] = ~keys
        slots = np.arange(len(ids))
        for _ in range(_TRIES_IF_GIVEN):
            slots = slots[~self._stage(layouts, slots, np.ones(len(slots), bool))]
            if not len(slots):
                break
        return layouts

    def generate(self, pool: Layouts, slots: Array, keys: Array) -> None:
        """Fill `slots` with worlds in which the leader arrives, each from its key alone."""
        pool.state["rng"][slots, 0] = keys
        few = 0 if self._proven else 4  # These come first, so that hopeless settings are refused quickly.
        self._generate(pool, slots[:few])
        self._generate(pool, slots[few:])
        self._proven = True

    def _generate(self, pool: Layouts, slots: Array) -> None:
        for _ in range(_TRIES):
            if not len(slots):
                return
            blank, fine = np.zeros(len(slots), WORLD), np.zeros(len(slots), bool)
            blank["rng"] = pool.state["rng"][slots]
            pool.state.view(f"V{WORLD.itemsize}")[slots] = blank.view(f"V{WORLD.itemsize}")
            if self.grid is None or self._site is None:
                split(arena.plan, len(slots), slots, pool, self._rules, arena.grid_shape(self._config), fine, grain=1)
            else:
                fine[:] = [on_map.plan(pool, slot, self.grid, self._rules, self._site) for slot in slots]
            slots = slots[~self._stage(pool, slots, fine)]
        if len(slots):
            fix = "give the robots more room" if self._site else "use fewer env.rocks, check env.arena"
            raise UserError(
                f"In {_TRIES} tries, no world let the leader reach its goals within {self._config.seconds:g} s; "
                f"{fix}, or raise env.time_limit."
            )

    def _stage(self, pool: Layouts, slots: Array, fine: Array) -> Array:
        split(staging.stage, len(slots), slots, pool, self.grid, self._rules, fine, grain=1)
        return fine
