"""The bay is at the origin, and a parked robot faces along x, at the wall."""

import math

import numpy as np

from trundle.control import rig as rigs
from trundle.core import canvas, records, rng, threads
from trundle.core.geometry import norm, relative, wrap
from trundle.core.jit import device, kernel
from trundle.core.layout import DRIVE, Layout, Part, Reflection, fan, vectors
from trundle.core.portable import Array
from trundle.robots import motion
from trundle.robots.spec import to_action, to_command
from trundle.sensors import rays
from trundle.tasks.simulator import RUNNING, Simulator, fields
from trundle.tasks.task import Driver
from trundle.worlds import shapes
from trundle_parking import ParkingConfig

SUCCESS, COLLISION, TIMEOUT = 1, 2, 3
PARKED_M, PARKED_RAD, PARKED_SPEED = 0.12, 0.15, 0.1


class World(motion.Body):
    rng: Array = records.array(1, "u8")
    parts: Array = records.array((12, shapes.COLUMNS))
    """The edges of two cars and the wall."""
    steps: int


@device
def _error(world: World) -> float:
    """How far from parked. The heading counts only near the bay."""
    distance = norm(world.x, world.y)
    return distance + abs(world.y) + 0.5 * (abs(wrap(world.heading)) - math.pi) * math.exp(-distance)


@device
def _observe(world: World, state: rigs.State, rig: rigs.Rig, dt: float, obs: Array) -> None:
    lidar, expected = rig.models[0].lidar, state.expected  # Where the robot will be when its next command arrives.
    ranges = np.full(lidar.beams, lidar.max_range, np.float32)
    x, y, heading = rigs.lidar_pose(world, lidar)
    rays.scan_shapes(world.parts, x, y, heading, rig.beams, lidar.max_range, ranges)
    rigs.sense(state, rig, world, world.steps * dt, ranges, world.rng)
    forward, left, turn = relative((0.0, 0.0, 0.0), (expected[0], expected[1], expected[2]))
    for at, value in enumerate((forward, left, math.cos(turn), math.sin(turn), expected[1], expected[3], expected[4])):
        obs[at] = math.tanh(value)
    obs[7:] = 1.0
    for beam in range(lidar.beams):
        at = 7 + beam * lidar.sectors // lidar.beams
        obs[at] = min(obs[at], ranges[beam] / lidar.max_range)


@kernel
def _begin(chosen: Array, keys: Array, worlds: Array, rig: rigs.Rig, obs: Array, dt: float, gap: float) -> None:
    model = rig.models[0]
    length, width = model.robot.half_length + model.robot.radius, model.robot.half_width + model.robot.radius
    for order, index in enumerate(chosen):
        world, stream = worlds[index], worlds[index].rng
        stream[0], world.steps = keys[order], 0
        for car in range(2):
            y = (2 * car - 1) * (2 * width + rng.uniform(stream, gap, 2 * gap))
            shapes.put_box(world.parts, 4 * car, rng.uniform(stream, -0.1, 0.1), y, length, width, car)
        shapes.put_box(world.parts, 8, length + 0.35, 0.0, 0.05, 2.0, 2)
        x = -2 * length - width - rng.uniform(stream, 0.4, 1.8)
        motion.place(world, x, rng.uniform(stream, -1.5, 1.5), rng.uniform(stream, -math.pi, math.pi))
        rigs.begin(rig.states[index], model, world, stream)
        _observe(world, rig.states[index], rig, dt, obs[index])


@kernel
def _step(first: int, stop: int, actions: Array, batch: tuple, dt: float, slices: int, max_steps: int) -> None:
    worlds, rig, obs, terms, outcomes = batch
    model, robot = rig.models[0], rig.models[0].robot
    for index in range(first, stop):
        if outcomes[index] != RUNNING:
            continue
        world, state, term = worlds[index], rig.states[index], terms[index]
        before, crashed = _error(world), False
        rigs.command(state, model, to_command(actions[index], robot), dt)
        for part in range(slices):
            rigs.drive(state, robot, world, state.time + part * dt / slices, dt / slices)
            body = (world.x, world.y, world.heading, robot.half_length, robot.half_width, robot.radius)
            crashed = crashed or shapes.overlaps(world.parts, *body)
        world.steps += 1
        _observe(world, state, rig, dt, obs[index])
        placed = norm(world.x, world.y) < PARKED_M and abs(wrap(world.heading)) < PARKED_RAD
        parked = placed and max(abs(world.speed), abs(world.turn_rate)) < PARKED_SPEED and not crashed
        term.progress, term.time, term.success, term.collision = before - _error(world), 1.0, parked, crashed
        outcomes[index] = COLLISION if crashed else SUCCESS if parked else TIMEOUT * (world.steps >= max_steps)


class ParkingSimulator(Simulator[ParkingConfig]):
    outcomes = ("success", "collision", "timeout")

    def __init__(self, config: ParkingConfig, num_worlds: int, *arguments: object) -> None:
        super().__init__(config, num_worlds, *arguments)
        layout = Layout(
            vectors("bay", 2, "The bay's place and direction in the robot's frame. All but the lidar pass a tanh"),
            Part("offset", 1, "Metres to the left of the bay's centre line", leftward=[0]),
            vectors("speeds", 1, "m/s and rad/s"),
            fan("lidar", config.lidar.sectors, "Each sector's nearest return, over the range"),
        )
        self.layouts, self.observation_space = {"observation": layout}, layout.space()
        self.step_s, self.robot = config.dt, config.robot.spec()
        self.state, self.obs = records.zeros(World, num_worlds), np.zeros((num_worlds, layout.size), np.float32)
        self.rig = rigs.make_rig(self.robot, config.lidar.spec(), False, num_worlds)

    def _start(self, worlds: Array, ids: Array, keys: Array) -> None:
        _begin(worlds, keys, self.state, self.rig, self.obs, self.step_s, self.config.gap)

    def _advance(self, actions: Array) -> None:
        batch = self.state, self.rig, self.obs, self.terms, self.outcome
        slices = rigs.slices_in_step(self.robot, self.step_s)
        threads.split(_step, self.num_worlds, actions, batch, self.step_s, slices, self.config.max_steps)

    def arrays(self) -> dict[str, Array]:
        return super().arrays() | fields("rig", self.rig.states)

    def mirror(self) -> dict[str, Reflection] | None:
        reflections = {"action": DRIVE.reflection(), "observation": self.layouts["observation"].reflection()}
        return None if any(self.config.lidar.mount[1:]) else reflections

    def metadata(self) -> dict[str, object]:
        return dict(self.robot.action_scales())

    def steer(self, forward: float, left: float) -> Array:
        return np.array(to_action(forward * self.robot.max_speed, left * self.robot.max_turn, self.robot), np.float32)

    def draw(self, world: int) -> Array:
        state, picture = self.state[world], canvas.Canvas((-3.2, -2.0), (1.0, 2.0), 560)
        for corners in state.parts[:, :2].reshape(3, 4, 2):
            picture.polygon(corners, canvas.OBSTACLE)
        picture.circle((0, 0), PARKED_M, canvas.ZONE)
        picture.robot(state.x, state.y, state.heading, 2 * (np.array(self.robot.body[:2]) + self.robot.radius))
        return picture.image

    def readout(self, world: int) -> str:
        return f"{self.state.speed[world]:.2f} m/s"


def line_up(simulator: ParkingSimulator) -> Driver:
    """A baseline on odometry alone: make for the centre line, then follow it in."""

    def drive(_: object) -> Array:
        x, y, heading = simulator.rig.states.expected[:, :3].T
        aim = np.where(np.abs(y) > 0.1 - 0.1 * np.minimum(x, -0.5), -1.0, x + 0.4)
        bearing = np.angle(((aim - x) - 1j * y) * np.exp(-1j * heading))
        speed = np.clip(-0.8 * x, 0.0, 0.4) * np.maximum(np.cos(2 * bearing) * (np.abs(bearing) < 1), 0.0)
        return np.column_stack(to_action(speed, 2.0 * bearing, simulator.robot))

    return drive
