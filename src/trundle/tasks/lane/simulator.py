"""The batch of lane worlds: tracks and appearances from a pool, the step kernel, the camera and the detectors."""

import json
import math
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from trundle.core import records, rng, threads
from trundle.core.errors import UserError
from trundle.core.layout import Reflection
from trundle.core.portable import Array
from trundle.core.settings import Layer, flatten
from trundle.formats.pictures import FRAME_SHAPE
from trundle.sensors.camera.appearance import APPEARANCE
from trundle.sensors.camera.detectors import hough_line
from trundle.sensors.camera.features import FEATURES
from trundle.sensors.camera.looks import make_appearances
from trundle.sensors.camera.perception import Perception, cone_mask
from trundle.sensors.camera.render import render
from trundle.tasks.lane import interface, kernel
from trundle.tasks.lane.config import LaneConfig, Randomisation
from trundle.tasks.lane.controls import ACTION, STEP_S, CarFit
from trundle.tasks.lane.drawing import draw_world
from trundle.tasks.lane.rewards import line_reward
from trundle.tasks.lane.state import CarState, Params
from trundle.tasks.simulator import RUNNING, Simulator
from trundle.tasks.task import Split, Suite
from trundle.worlds.tracks.fixed import load_roads
from trundle.worlds.tracks.loops import capacity, random_loops
from trundle.worlds.tracks.road import COURSE, ROAD_WIDTH, between

_APPEARANCE, _DIRECTION = range(2)  # What a random key is for.


class LaneSimulator(Simulator[LaneConfig]):
    outcomes = kernel.OUTCOMES
    truncations = ("success", "timeout")  # Were a lap an end, the car would learn to put off finishing.
    rank_per_step = True  # A slow lap earns more in all than a fast one.
    max_batch = 128
    step_s = STEP_S

    def __init__(
        self, config: LaneConfig, num_worlds: int, seed: int = 0, split: Split = "train", suite: Suite | None = None
    ) -> None:
        super().__init__(config, num_worlds, seed, split, suite)
        self._params = _params(config, config.roughen if split == "train" else Randomisation())
        self.state = records.zeros(CarState, num_worlds)
        self.courses, self.appearances = np.zeros(num_worlds, COURSE), np.zeros(num_worlds, APPEARANCE)
        self.trails = np.zeros((num_worlds, kernel.TRAIL, 2), np.float32)
        """Where each car was at each share of its lap; NaN where it has not been."""
        self._pool_appearances = np.zeros(self.pool_size, APPEARANCE)
        self._random = config.track.lower() == "random"
        if self._random:
            _warn_of_tight_loops(config)
            shape = capacity(config.loops.length[1]), 4
            self.roads = np.zeros((num_worlds, *shape), np.float32)
            self._pool_roads = np.zeros((self.pool_size, *shape), np.float32)
            self._pool_courses = np.zeros(self.pool_size, COURSE)
        else:
            radius = config.car.turning_radius
            self.roads, self._pool_courses = load_roads(config.track, config.scale, config.road_width, radius)

        self._detector = config.detector if config.reward == "line" else "truth"
        needs_network = config.observation != "pixels" or self._detector == "learned"
        self._perception = Perception(config.perception) if needs_network else None
        self.layouts = interface.layouts(config.observation == "pixels")
        self.specs: dict[str, Any] = {"markings": tuple(dict.fromkeys(config.markings))}
        if self._perception and (car := self._perception.notes.get("car")):
            self.specs["car"] = CarFit(**json.loads(car))
        self.observation_space = interface.observation_space(config.observation == "pixels")
        self.obs = interface.empty_batch(self.observation_space, num_worlds)
        self._geometry = self.obs.get("geometry", np.zeros((num_worlds, FEATURES.size), np.float32))
        worlds = np.asarray(self.state), self.roads, self.courses, self.appearances
        self._batch: kernel.Batch = (*worlds, self.obs["commands"], self._geometry, self.trails)

    def _make(self, slots: Array, keys: Array) -> None:
        config, seeds = self.config, rng.keys(keys, _APPEARANCE)
        made = make_appearances(seeds, config.camera.lens(), config.looks, config.clutter, config.markings)
        self._pool_appearances[slots] = made
        if self._random:
            loops = random_loops(keys, config.loops, config.road_width or ROAD_WIDTH)
            self._pool_roads[slots], self._pool_courses[slots] = loops

    def _start(self, worlds: Array, ids: Array, keys: Array) -> None:
        # A call of `_make` costs as much as a hundred worlds in it, so each makes some for later.
        slots = self.pool_slots(ids, self._make, ahead=16 * self.num_worlds)
        self.appearances[worlds] = self._pool_appearances[slots]
        if self._random:
            self.roads[worlds], self.courses[worlds] = self._pool_roads[slots], self._pool_courses[slots]
            self.courses["road"][worlds] = worlds
        else:
            ways = 2 if self.config.start.along is None else 1
            self.courses[worlds] = self._pool_courses[rng.keys(keys, _DIRECTION) % np.uint64(ways)]
        cars = np.asarray(self.state)
        cars[worlds] = np.zeros((), cars.dtype)
        cars["rng"][worlds, 0] = keys
        kernel.start(np.ascontiguousarray(worlds, np.int64), self._params, self._batch)
        self._observe(worlds)

    def _advance(self, actions: Array) -> None:
        running = np.flatnonzero(self.outcome == RUNNING)
        arguments = self._params, self._batch, actions, self.terms, self.outcome
        threads.split(kernel.step, self.num_worlds, *arguments, grain=128)
        self._observe(running[self.state["stale"][running] == 0])
        if self._detector != "truth":
            paid = running[self.terms["crash"][running] == 0]
            rewards = map(line_reward, self.state["column"][paid], self.state["speed"][paid])
            self.terms["line"][paid] = list(rewards)

    def _observe(self, worlds: Array) -> None:
        """Render, and read the pictures, as far as the observation and the reward need it."""
        observation = self.config.observation
        if not len(worlds) or (observation == "geometry" and self._detector == "truth"):
            return
        if observation == "pixels" and np.array_equal(worlds, np.arange(self.num_worlds)):
            images = self.pictures(worlds, out=self.obs["image"])
        else:
            images = self.pictures(worlds)
            if observation == "pixels":
                self.obs["image"][worlds] = images
        if self._perception and (observation == "perception" or self._detector == "learned"):
            found = self._perception.read(images)
            if observation == "perception":
                self._geometry[worlds] = found.geometry * cone_mask(self.config.has_cones)
            if self._detector == "learned":
                self.state["column"][worlds] = found.line()
        if self._detector == "hough":
            columns = [hough_line(image, self.config.hough) for image in images]
            self.state["column"][worlds] = np.array(columns, float)

    def pictures(self, worlds: Array, out: Array | None = None) -> Array:
        """(len(worlds), 120, 160, 3) uint8 RGB: what those cars' cameras see now."""
        cars = np.asarray(self.state)[worlds]
        out = np.empty((len(cars), *FRAME_SHAPE), np.uint8) if out is None else out
        return render(cars, cars["steps"], self.courses[worlds], self.appearances[worlds], self.roads, out)

    def draw(self, world: int) -> Array:
        course = self.courses[world]
        road, picture = self.roads[course["road"], : course["points"]], self.pictures(np.array([world]))[0]
        cones = course["cones"][: course["cone_count"]]
        return draw_world(road, cones, self.trails[world], self.state[world], self.config.car, picture)

    def readout(self, world: int) -> str:
        car: CarState = self.state[world]
        return f"{car.speed:.1f} m/s   {abs(car.offset):.2f} m off the line   {car.progress:.1f} of {car.lap:.1f} m"

    def explain(self, world: int) -> str:
        car, course = self.state[world], self.courses.view(np.recarray)[world]
        radius = 1 / max(abs(car.curvature), 1e-6)
        place = "in a sharp bend" if radius < 0.95 else "in a bend" if radius < 5 else "on a straight"
        if self.outcome[world] == kernel.COLLISION and not car.hit:
            return f"against a wall {place}"
        if car.progress < 1.0:
            return "at the start"
        gaps = (between(course, car.along, along) for along in course.cone_places[: course.cone_count, 0])
        return f"by a cone {place}" if any(abs(gap) < 1.0 for gap in gaps) else place

    def measures(self) -> dict[str, Array]:
        names = "offset_sum", "bend_speed_sum", "bend_steps", "straight_speed_sum", "straight_steps"
        return {name: np.array(self.state[name]) for name in ("steps", "recovered", "steering_change_sum", *names)}

    def summarise(self, measures: Mapping[str, Array], success: Array) -> dict[str, float | None]:
        def ratio(total: Array, count: Array) -> float | None:
            return float(total.sum() / count.sum()) if count.sum() else None

        steps = measures["steps"]
        return {
            "lap_time_s": ratio(steps * success * STEP_S, success),
            "line_distance_m": ratio(measures["offset_sum"], steps),
            "bend_speed_m_s": ratio(measures["bend_speed_sum"], measures["bend_steps"]),
            "straight_speed_m_s": ratio(measures["straight_speed_sum"], measures["straight_steps"]),
            "steering_change": ratio(measures["steering_change_sum"], steps),
            "recovery_rate": float(measures["recovered"].mean()),
        }

    def mirror(self) -> dict[str, Reflection] | None:
        config = self.config
        lopsided = config.car.steering_trim or config.camera.yaw_deg or config.camera.roll_deg
        if lopsided or config.reward == "donkey" or "image" in self.obs:
            return None
        return {name: layout.reflection() for name, layout in {"action": ACTION, **self.layouts}.items()}

    def steer(self, forward: float, left: float) -> Array:
        return np.array([-left, 0.4 if forward > 0 else -1.0], np.float32)

    def metadata(self) -> dict[str, Any]:
        return interface.METADATA

    def policy_settings(self) -> Layer:
        # The network is inside the exported policy, which must not depend on a file of the trainer's.
        return {"observation": "pixels", "detector": "truth", "perception": None}

    def finish_policy(self, model: Any) -> Any:
        if self._perception and "geometry" in self.obs:
            return self._perception.prepend_to(model, self.config.has_cones)
        return model

    def arrays(self) -> dict[str, Array]:
        own: dict[str, Array] = {"courses": self.courses.view(np.uint8), "looks": self.appearances.view(np.uint8)}
        return super().arrays() | own | {"trails": self.trails} | ({"roads": self.roads} if self._random else {})


def _warn_of_tight_loops(config: LaneConfig) -> None:
    loops = config.loops
    radius = min(loops.min_radius, loops.sharp_radius[0] if loops.sharp_bends else math.inf)
    if radius < config.car.turning_radius:
        warnings.warn(
            f"Random tracks have bends of radius {radius:.2f} m, and the car turns no tighter than "
            f"{config.car.turning_radius:.2f} m; raise loops.min_radius and loops.sharp_radius.",
            stacklevel=2,
        )


def _params(config: LaneConfig, randomisation: Randomisation) -> Array:
    car, lens = config.car, config.camera
    if car.top_speed <= config.min_speed:
        raise UserError(
            f"A car whose top speed is {car.top_speed:g} m/s cannot lap at {config.min_speed:g}; lower min_speed."
        )
    dip = math.radians(lens.pitch_deg - 3) + math.atan(50 / (1.05 * lens.focal_px))
    seen_at = lens.forward + 1.1 * lens.height / math.tan(max(dip, 0.1))  # Row 110, at its farthest.
    values = {name.replace(".", "_"): value for name, value in flatten(config.model_dump()).items()} | {
        "start_along": -1.0 if config.start.along is None else config.start.along,
        "max_steering": math.radians(car.max_steering_deg),
        "line_reach": 3.0 if config.looks in ("wild", "real") else 0.2 + 1.7 * max(seen_at, 0.1),
        "moves": True,
        "donkey_reward": config.reward == "donkey",
        "true_features": config.observation == "geometry",
    }
    return records.one(Params, car=car, randomisation=randomisation, **values)
