"""Settings and presets of the `lane` task."""

import math
import re
from collections.abc import Mapping
from typing import ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from trundle.core.settings import Settings
from trundle.core.spans import Counts, Span
from trundle.sensors.camera.config import Camera, Hough
from trundle.tasks.lane.controls import HISTORY, STEP_S
from trundle.tasks.task import Task, TaskConfig
from trundle.worlds.tracks.config import Loops


class Car(Settings):
    """The Unity simulator's Donkey Car, unless you describe your own."""

    length: float = Field(0.30, gt=0, le=2)
    """Of the body, in m."""
    width: float = Field(0.20, gt=0, le=2)
    """Of the body, in m."""
    wheelbase: float = Field(0.20, gt=0, le=2)
    """In m. The axles lie evenly about the body's centre."""
    max_steering_deg: float = Field(16.0, ge=1, le=60)
    """The front wheels' angle at steering 1."""
    acceleration: float = Field(3.0, gt=0, le=30)
    """From rest at full throttle, in m/s²."""
    top_speed: float = Field(2.5, gt=0, le=8)
    """Where drag balances full throttle, in m/s."""
    grip: float = Field(4.0, gt=0)
    """The most sideways acceleration, in m/s². Beyond it the car runs wide."""
    steering_trim: float = Field(0.0, ge=-1, le=1)
    """Added to every steering command; positive pulls right."""
    dead_band: float = Field(0.0, ge=0, lt=1)
    """Throttle up to this does nothing."""
    delay_s: float = Field(0.0, ge=0, le=(HISTORY - 4) * STEP_S / 2)
    """From a picture to the moment its command acts."""
    servo_s: float = Field(0.0, ge=0, le=2)
    """The time that the steering takes from lock to lock."""
    steering_play: float = Field(0.0, ge=0, le=0.5)
    """The servo's dead band: the wheels stop this far short of the steering command."""
    throttle_lag_s: float = Field(0.0, ge=0, le=2)
    """The time constant with which the ESC follows the throttle."""

    @property
    def turning_radius(self) -> float:
        return self.wheelbase / math.tan(math.radians(self.max_steering_deg))


class Cones(Settings):
    count: Counts = (0, 0)
    """On a lap; 16 at most."""
    radius: float = Field(0.05, gt=0, le=0.5)
    """In m."""
    within: float = Field(0.3, ge=0)
    """Every cone stands this near the line, in m."""
    blocking: int = Field(2, ge=0)
    """How many of them stand within `blocking_within`."""
    blocking_within: float = Field(0.1, ge=0)
    """In m."""
    apart: float = Field(2.0, gt=0)
    """The least distance along the line between two cones, and from the start, in m, if the lap has room."""

    @model_validator(mode="after")
    def _few_enough(self) -> Self:
        if self.count[1] > 16:
            raise ValueError("a lap can have 16 cones at most")
        return self


class Start(Settings):
    """The car starts at rest. Each side is as likely as the other."""

    along: float | None = Field(None, ge=0)
    """Metres from the track's first point, in its own direction. Without it: anywhere, either way."""
    offset: Span = (0.0, 0.1)
    """From the line, in m."""
    askew_deg: Span = (0.0, 10.0)
    """From the line's direction."""


class Randomisation(Settings):
    """Domain randomisation, which makes training worlds harder. Scores are not affected."""

    starts: float = Field(0.0, ge=0, le=1)
    """The share of episodes that start up to 0.4 m off the line and 40° askew."""
    delay_s: float = Field(0.0, ge=0, le=(HISTORY - 4) * STEP_S / 2)
    """Each episode adds up to this to the car's delay."""
    steering_trim: float = Field(0.0, ge=0, le=1)
    """Each episode adds up to this to the car's trim, either way."""
    power: float = Field(0.0, ge=0, le=0.5)
    """Each episode changes the car's acceleration and top speed by up to this share."""
    throttle_cut: float = Field(0.0, ge=0, le=0.9)
    """Each episode scales the throttle down by up to this share, as `DonkeyPilot`'s `throttle_scale` does."""
    steering_gain: float = Field(0.0, ge=0, le=0.45)
    """Each episode widens the car's steering lock by up to twice this share, or narrows it by up to half."""
    servo_s: float = Field(0.0, ge=0, le=2)
    """Each episode adds up to this to the car's time from lock to lock."""
    steering_play: float = Field(0.0, ge=0, le=0.5)
    """Each episode adds up to this to the servo's dead band."""
    throttle_lag_s: float = Field(0.0, ge=0, le=2)
    """Each episode adds up to this to the ESC's lag."""
    dead_band: float = Field(0.0, ge=0, le=0.5)
    """Of the throttle that the car's own dead band leaves, up to this share does nothing either."""
    dropped: float = Field(0.0, ge=0, le=0.5)
    """Each episode adds up to this to the share of pictures that the camera drops."""
    misreading: float = Field(0.0, ge=0, le=0.6)
    """The `geometry` observation errs as it does through an unknown camera: each episode scales its metres and its
    angles by up to this share, and the whole lane sways."""
    cones: int = Field(0, ge=0, le=16)
    """Each lap gets up to this many more cones, as far as it has room."""
    cone_margin: float = Field(0.0, ge=0, le=0.5)
    """A car that comes this near a cone has hit it, in m."""


class LaneWeights(Settings):
    line: float = 1.0
    """Under `reward = "line"`: 2 + v with the line in the middle fifth of row 110, 1 + v / 2 in the next."""
    crash: float = -100.0
    """Under `reward = "line"`: leaving the road or hitting a cone."""
    donkey: float = 1.0
    """Under `reward = "donkey"`: gym-donkeycar's reward."""
    offset: float = 0.0
    """The true distance from the line, in m."""
    speed: float = 0.0
    """Progress along the line, in m/s."""
    steering_change: float = 0.0
    """The square of the step from the last steering command to this one."""
    throttle: float = 0.0
    """The square of the throttle's distance from 0.65, at which the slowest car laps in time and the fastest grips."""
    cone: float = 0.0
    """From 0 to 1: how squarely the car is lined up with a cone in the metre ahead, and how near it is."""


class LaneConfig(TaskConfig):
    track: str = "random"
    """`random`, `generated_track` (the Unity loop), or a DeepRacer, F1TENTH or TUMFTM file."""
    scale: float = Field(1.0, ge=1e-4, le=1e4)
    """Multiplies every length in a track file."""
    road_width: float | None = Field(None, ge=0.2, le=20)
    """In m. Without it: the track file's own widths, or else 1.25."""
    looks: Literal["plain", "varied", "wild", "indoor", "real"] = "varied"
    """`plain` is like Unity's generated track. `varied` draws paint, light, scenery and camera flaws for each
    world. `wild` also draws the camera's pose and lens, and the painted sizes. `indoor` is tape on the floor of a
    furnished room. `real` is that, and also draws the camera's pose and lens."""
    markings: tuple[Literal["line", "edges", "walls"], ...] = Field(("line",), min_length=1)
    """Each world draws how its lane is marked: by a centre line, by edge lines alone, or by low walls. On a car, the
    policy stops on a track of any other kind."""
    clutter: float = Field(0.25, ge=0, le=1)
    """The chance of a tree, box, ball or cone beside each half metre of road."""
    observation: Literal["pixels", "perception", "geometry"] = "pixels"
    """What the learner gets beside past commands: the picture, the perception network's reading of it, or
    that reading imitated from the true state with no rendering. Every exported policy takes the picture."""
    geometry_noise: float = Field(1.0, ge=0, le=10)
    """Scales the errors of the `geometry` observation."""
    perception: str | None = None
    """Your own perception network's ONNX file, instead of the shipped one."""
    reward: Literal["line", "donkey"] = "line"
    """Which of the two rewards is paid."""
    detector: Literal["truth", "hough", "learned"] = "truth"
    """Where the `line` reward gets the line's column. `truth` needs no picture."""
    lane_offset: float = 0.25
    """The `donkey` reward's path lies this far right of the line, in m."""
    max_cte: float = Field(1.0, gt=0)
    """The `donkey` reward ends an episode this far from its path, in m."""
    min_speed: float = Field(0.75, ge=0.01)
    """A lap slower than this on average is a timeout, in m/s."""
    loops: Loops = Loops()
    cones: Cones = Cones()
    start: Start = Start()
    car: Car = Car()
    camera: Camera = Camera()
    roughen: Randomisation = Randomisation()
    hough: Hough = Hough()
    weights: LaneWeights = LaneWeights()

    baseline_settings: ClassVar[Mapping[str, str]] = {"hough": "hough", "learned": "perception"}
    observation_settings = ("observation", "geometry_noise")
    training_settings = ("roughen",)
    robot_settings = ("car", "camera")

    @field_validator("markings", mode="before")
    @classmethod
    def _listed(cls, value: object) -> object:
        """A flag's `edges` or `[line,edges]` is no TOML, and arrives as text."""
        return re.findall(r"\w+", value.lower()) if isinstance(value, str) else value

    @property
    def has_cones(self) -> bool:
        return self.cones.count[1] + self.roughen.cones > 0

    def unused(self) -> dict[str, str]:
        track = self.track.lower()
        of_cones = [f"cones.{name}" for name in Cones.model_fields if name != "count"]
        line_only, donkey_only = ["detector", "weights.line", "weights.crash"], ["max_cte", "weights.donkey"]
        reads_line = self.reward == "line" and self.detector == "learned"
        # Later rows win.
        cases = [
            (track in ("random", "generated_track"), ["scale"], "track names no file to resize"),
            (not self.loops.sharp_bends, ["loops.sharp_radius"], "loops.sharp_bends is 0"),
            (track != "random", ["loops", "loops.sharp_radius"], "track is not random"),
            (not self.cones.blocking + self.roughen.cones, ["cones.blocking_within"], "cones.blocking is 0"),
            (not self.has_cones, [*of_cones, "roughen.cone_margin", "weights.cone"], "cones.count is 0"),
            (self.observation != "geometry", ["geometry_noise", "roughen.misreading"], "observation is not geometry"),
            (self.detector != "hough", ["hough"], "detector is not hough"),
            (self.reward != "line", ["hough"], "reward is not line"),
            (self.observation == "pixels" and not reads_line, ["perception"], "no observation or reward uses it"),
            (self.reward != "line", line_only, "reward is not line"),
            (self.reward != "donkey", donkey_only, "reward is not donkey"),
            (self.reward != "donkey" and not self.terms, ["lane_offset"], "reward is not donkey"),  # Terms read `cte`.
        ]
        return {name: reason for applies, names, reason in cases if applies for name in names}


TASK = Task(
    name="lane",
    config=LaneConfig,
    presets={
        "simple": {},
        "hard": {"loops": {"sharp_bends": 2}, "cones": {"count": (3, 6)}, "clutter": 1.0},
        "recovery": {"start": {"offset": 0.3, "askew_deg": 30.0}},
        "generated_track": {"track": "generated_track"},
        "edges": {"looks": "real", "markings": ("edges", "walls", "line"), "loops": {"width_share": (0.65, 1.0)}},
    },
    simulator="trundle.tasks.lane.simulator:LaneSimulator",
    baselines={
        "hough": "trundle.tasks.lane.baselines:hough",
        "learned": "trundle.tasks.lane.baselines:learned",
    },
)
