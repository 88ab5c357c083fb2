"""The Unity Donkey simulator as a Gymnasium environment, `trundle/Donkey-v0`."""

import math
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces

from trundle.backends.unity.client import Telemetry, UnityClient
from trundle.backends.unity.config import UnitySettings
from trundle.backends.unity.referee import MAX_CTE, Referee
from trundle.core.errors import UserError
from trundle.core.settings import build, refuse_unused
from trundle.sensors.camera.detectors import hough_line
from trundle.sensors.camera.perception import Perception
from trundle.tasks.lane.config import LaneWeights
from trundle.tasks.lane.controls import COMMANDS, STEP_S, remember, to_command
from trundle.tasks.lane.interface import layouts, observation_space
from trundle.tasks.lane.rewards import donkey_reward, line_reward

Observation = dict[str, np.ndarray]
_BLIND_FRAMES = round(3.0 / STEP_S)


class UnityEnv(gymnasium.Env[Observation, np.ndarray]):
    """One car in real time, with the `lane` task's observation, action and rewards.

    It connects at the first `reset`. Seeds do not reach Unity. The keyword arguments are `UnitySettings`.
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 20}  # noqa: RUF012

    # A second connection would put a second car on the same road, and its choice of scene would end the
    # first one's. So environments for one address, such as training's and validation's, take turns.
    _drivers: ClassVar[dict[tuple[str, int], "UnityEnv"]] = {}

    def __init__(self, render_mode: str | None = None, **settings: Any) -> None:
        self.settings = build(UnitySettings, settings)
        refuse_unused(settings, self.settings.unused())
        self.render_mode = render_mode
        self.action_space = spaces.Box(-1.0, 1.0, (2,), np.float32)
        self.perception = Perception(self.settings.perception)
        self.layouts = layouts(self.settings.observation == "pixels")
        self.observation_space: Any = observation_space(self.settings.observation == "pixels")
        self._address = self.settings.host, self.settings.port
        self._client: UnityClient | None = None
        self._frame: Telemetry | None = None
        self._commands = np.zeros(COMMANDS.shape, np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        client, settings = self._take_the_car(), self.settings
        try:
            self._frame = client.reset(settings.settle_s)
        except UserError:
            self.close()
            raise
        if settings.reward == "donkey" and math.isnan(self._frame.cte):
            raise UserError("The donkey reward needs `cte`; turn on extended telemetry in the simulator's menu.")
        max_cte = settings.max_cte or (MAX_CTE if settings.reward == "donkey" else None)
        self._referee = Referee(client.scene, max_cte)
        self._steps = self._blind = 0
        self._commands[:] = 0.0
        return self._observe(self._frame)[0], {}

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if self._frame is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        if self._client is None:
            return self._observe(self._frame)[0], 0.0, False, True, {"outcome": "interrupted"}
        steering, throttle = to_command(np.nan_to_num(action).clip(-1.0, 1.0))
        remember(self._commands, steering, throttle)
        try:
            self._client.control(steering, throttle)
            self._frame = frame = self._client.next_frame()
        except UserError:
            self.close()
            self._frame = None
            raise
        self._steps += 1
        obs, column = self._observe(frame)
        self._blind = self._blind + 1 if column is None and math.isnan(frame.cte) else 0
        # With extended telemetry off, only the picture can tell that the car has left the course.
        failure = self._referee.judge(frame) or ("off_course" if self._blind >= _BLIND_FRAMES else None)
        outcome = failure or ("success" if frame.laps else None)
        outcome = outcome or ("timeout" if self._steps >= self.settings.max_steps else None)
        if outcome:
            self._client.brake()
        info: dict[str, Any] = {"speed": frame.speed, "cte": frame.cte, "column": column}
        info |= {"outcome": outcome, "is_success": outcome == "success"} if outcome else {}
        reward = self._reward(frame, column, crashed=failure in ("collision", "off_course"))
        return obs, reward, bool(failure), bool(outcome and not failure), info

    def render(self) -> Any:
        return self._frame.image.copy() if self._frame and self.render_mode == "rgb_array" else None

    def close(self) -> None:
        if self._client is not None:
            self._client.close()
            self._client = None
            del self._drivers[self._address]

    def _take_the_car(self) -> UnityClient:
        driver = self._drivers.get(self._address)
        if driver is not None and driver is not self:
            if driver.settings.scene == self.settings.scene:
                self._client, driver._client = driver._client, None
            else:
                driver.close()
        if self._client is None:
            self._client = UnityClient(*self._address, self.settings.scene, self.settings.timeout_s)
        self._drivers[self._address] = self
        return self._client

    def _observe(self, frame: Telemetry) -> tuple[Observation, int | None]:
        """The observation, and the line's column in the picture."""
        settings, obs = self.settings, {"commands": self._commands.copy()}
        if settings.observation == "perception" or settings.detector == "learned":
            found = self.perception.read(frame.image[None])
        if settings.observation == "pixels":
            obs["image"] = frame.image.copy()
        else:
            obs["geometry"] = found.geometry[0]
        return obs, hough_line(frame.image, settings.hough) if settings.detector == "hough" else found.column()

    def _reward(self, frame: Telemetry, column: int | None, crashed: bool) -> float:
        speed = 0.0 if math.isnan(frame.speed) else frame.speed
        if self.settings.reward == "line":
            return LaneWeights.model_fields["crash"].default if crashed else line_reward(column, speed)
        max_cte = self.settings.max_cte or MAX_CTE
        cte = frame.cte if abs(frame.cte) <= max_cte else max_cte  # A spike earns nothing.
        return donkey_reward(cte, speed, max_cte, crashed, frame.hit is not None)
