"""The records that the lane kernels work on."""

from trundle.core import records
from trundle.core.portable import Array
from trundle.sensors.camera.truth import NoisyPose
from trundle.tasks.lane.config import Car, Randomisation


class CarState(NoisyPose):
    """Checkpoints and users' reward terms know these fields by name."""

    speed: float  # m/s
    steering: float  # the newest command, -1..1, positive right
    throttle: float  # 0..1
    cte: float  # m right of the `donkey` reward's path
    curvature: float  # of the line here, 1/m, positive left
    column: float  # px, the line at row 110 as the reward's detector has it; NaN if none
    progress: float  # m along the line since the start
    lap: float  # m of progress that make a success
    trim: float  # this episode's car
    delay_steps: float
    power: float
    mark: float  # progress when the car last gained `STALL_M`
    offset_sum: float
    bend_speed_sum: float
    straight_speed_sum: float
    steps: int
    hit: int
    mark_step: int
    bend_steps: int
    straight_steps: int
    steps_on_line: int
    recovered: int
    wheels: float  # the steering as the servo has it
    motor: float  # the throttle as the ESC has it
    max_steering: float  # rad; this and the next six are this episode's car
    servo_s: float
    steering_play: float
    throttle_scale: float
    throttle_lag_s: float
    dead_band: float
    dropped: float
    stale: int  # 1 if this step's picture was dropped
    steering_change_sum: float


class Params(records.Record):
    """`LaneConfig` with underscores for dots, and a few values that follow from it."""

    car: Car
    randomisation: Randomisation  # all 0 outside training
    start_along: float  # negative for anywhere
    start_offset: Array = records.array(2)
    start_askew_deg: Array = records.array(2)
    cones_count: Array = records.array(2, "i8")
    cones_radius: float
    cones_within: float
    cones_apart: float
    cones_blocking: int
    cones_blocking_within: float
    lane_offset: float
    max_cte: float
    min_speed: float
    geometry_noise: float
    camera_dropped: float
    max_steering: float  # rad
    line_reach: float  # m of road in which the line can cross row 110
    moves: bool  # False where another simulator moves the car
    donkey_reward: bool
    true_features: bool  # whether the features come from the state, and not from a picture
