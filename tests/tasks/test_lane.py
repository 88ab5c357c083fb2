import math

import numpy as np
import pytest
import shapely

from trundle.core.errors import UserError
from trundle.sensors.camera.features import CONE, CONE_NEARNESS, FEATURES, GEOMETRY
from trundle.tasks.lane import baselines
from trundle.tasks.lane.config import TASK
from trundle.tasks.lane.rewards import donkey_reward, line_reward

ON_LINE = {"along": 0, "offset": 0, "askew_deg": 0}
FULL, IDLE = 1.0, -1.0
PX_PER_M = 306  # At row 110.
BAND_M = 16 / PX_PER_M  # From the line to the edge of the best reward.


def simulate(preset=None, worlds=1, split="validation", **settings):
    config = TASK.configure(preset, {"observation": "geometry", "geometry_noise": 0, "pool": 16}, settings)
    simulator = TASK.simulate(config, worlds, split=split)
    simulator.start()
    return simulator


def write_track(folder, points, half_width=0.625):
    rows = "".join(f"{x}, {y}, {half_width}, {half_width}\n" for x, y in points)
    (path := folder / "track.csv").write_text("# x_m, y_m, w_tr_right_m, w_tr_left_m\n" + rows)
    return str(path)


@pytest.fixture
def straight(tmp_path):
    def make(half_width=0.625, **settings):
        track = write_track(tmp_path, [(x, 0) for x in range(41)], half_width)
        return simulate(**{"track": track, "start": ON_LINE, "looks": "plain"} | settings)

    return make


def hold(simulator, steering, throttle, steps=10_000):
    """Keep one action, and return the last reward."""
    for _ in range(steps):
        reward = simulator.step([[steering, throttle]])[0]
        if simulator.outcome[0]:
            break
    return reward


def pursue(simulator):
    """Drive every world to its end by the true geometry."""
    while not simulator.outcome.all():
        steering = -6.0 * simulator.obs["geometry"][:, FEATURES.starts["aside_0.4"]]
        simulator.step(np.stack([steering, np.full_like(steering, 0.1)], axis=1))
    return simulator


def line_of(simulator, world):
    course = simulator.courses[world]
    return simulator.roads[course["road"], : course["points"], :2].astype(float)


def radii(line):
    moves = np.diff(line, axis=0)
    turns = np.abs(np.diff(np.unwrap(np.arctan2(moves[:, 1], moves[:, 0]))))
    return np.linalg.norm(moves[1:], axis=1) / np.maximum(turns, 1e-9)


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (31, 0),
        (32, 1.75),
        (63, 1.75),
        (64, 3.5),
        (96, 3.5),
        (97, 1.75),
        (128, 1.75),
        (129, 0),
        (None, 0),
        (math.nan, 0),
    ],
)
def test_line_reward_bands(column, expected):
    assert line_reward(column, 1.5) == expected
    assert line_reward(column, 0.0) == 0


def test_donkey_reward_takes_the_first_match():
    assert donkey_reward(0.0, 2.0, 1.0, over=True, hit=True) == -1
    assert donkey_reward(1.1, 2.0, 1.0, over=False, hit=True) == -1
    assert donkey_reward(0.0, 2.0, 1.0, over=False, hit=True) == -2
    assert donkey_reward(-0.25, 2.0, 1.0, over=False, hit=False) == 1.5
    assert donkey_reward(0.5, -1.0, 1.0, over=False, hit=False) == -1


def test_throttle_is_a_force_against_drag(straight):
    simulator = straight()
    reward = hold(simulator, 0, FULL, 20)
    speed = 2.5 * (1 - math.exp(-1.2))
    assert simulator.state.speed[0] == pytest.approx(speed)
    assert simulator.state.progress[0] == pytest.approx(2.5 - speed / 1.2, abs=1e-3)
    assert reward == pytest.approx(2 + speed)


@pytest.mark.parametrize(("speed", "radius"), [(1.0, 0.2 / math.tan(math.radians(16))), (2.5, 2.5**2 / 4)])
def test_steering_right_turns_on_the_lock_or_at_the_limit_of_grip(straight, speed, radius):
    simulator = straight(half_width=5)
    simulator.state.speed[0] = speed
    hold(simulator, 1, 2 * speed / 2.5 - 1, 10)
    car = simulator.state[0]
    assert car.heading == pytest.approx(-0.5 * speed / radius, rel=1e-5)
    rear_axle = car.y - 0.1 * math.sin(car.heading)
    assert rear_axle == pytest.approx(-radius * (1 - math.cos(car.heading)), abs=1e-4)
    assert car.offset == pytest.approx(car.y, abs=1e-5)


def test_a_described_car_has_its_delay_dead_band_and_trim(straight):
    late, prompt = straight(car={"delay_s": 0.1}), straight()
    hold(late, 0, FULL, 7), hold(prompt, 0, FULL, 5)
    assert late.state.x[0] == pytest.approx(prompt.state.x[0])
    stiff = straight(car={"dead_band": 0.25})
    hold(stiff, 0, -0.5, 10)
    assert stiff.state.speed[0] == 0
    crooked = straight(car={"steering_trim": 0.25})
    hold(crooked, -0.25, FULL, 20)
    assert crooked.state.heading[0] == pytest.approx(0, abs=1e-6)


def test_the_servo_has_a_top_rate_and_stops_short_by_its_play(straight):
    simulator = straight(car={"servo_s": 0.5, "steering_play": 0.1})
    hold(simulator, 0.09, IDLE, 5)
    assert simulator.state.wheels[0] == 0
    hold(simulator, 1, IDLE, 2)
    assert simulator.state.wheels[0] == pytest.approx(0.4)  # 2 in 0.5 s.
    hold(simulator, 1, IDLE, 10)
    assert simulator.state.wheels[0] == pytest.approx(0.9)


def test_a_lagging_esc_loses_its_time_constant_of_travel(straight):
    lagging, prompt = straight(car={"throttle_lag_s": 0.3}), straight()
    hold(lagging, 0, FULL, 200), hold(prompt, 0, FULL, 200)
    assert prompt.state.progress[0] - lagging.state.progress[0] == pytest.approx(2.5 * 0.3, abs=2.5 * 0.025)


@pytest.mark.parametrize(("observation", "part"), [("geometry", "geometry"), ("pixels", "image")])
def test_a_dropped_picture_is_the_last_one_again(observation, part):
    simulator, repeats = simulate(worlds=20, observation=observation, camera={"dropped": 0.3}), 0
    for _ in range(10):
        before = simulator.obs[part].copy()
        simulator.step(np.tile([0.1, FULL], (20, 1)))
        repeats += (simulator.obs[part] == before).reshape(20, -1).all(axis=1).sum()
    assert repeats == pytest.approx(60, abs=4 * math.sqrt(200 * 0.3 * 0.7))


def test_a_wall_is_hit_by_the_car_s_side(straight):
    simulator = straight(markings="walls")
    assert hold(simulator, 0.2, 0) == -100
    assert (simulator.outcome_name(0), simulator.explain(0)) == ("collision", "against a wall on a straight")
    assert -simulator.state.offset[0] == pytest.approx(0.625 - 0.1, abs=0.04)


def test_steering_changes_and_speed_are_paid_and_counted(straight):
    simulator = straight(weights={"line": 0, "steering_change": -2})
    assert [hold(simulator, steering, IDLE, 1) for steering in (0.5, 0.5, -0.5)] == [-0.5, 0, -2]
    assert simulator.summarise(simulator.measures(), np.zeros(1))["steering_change"] == 0.5
    assert hold(straight(weights={"line": 0, "speed": 1}), 0, FULL, 200) == pytest.approx(2.5, abs=1e-3)


def test_past_commands_are_in_donkey_units_newest_first(straight):
    simulator = straight()
    hold(simulator, 0.5, 0.0, 1), hold(simulator, -0.25, FULL, 1)
    assert simulator.obs["commands"][0, :6].tolist() == [-0.25, 1.0, 0.5, 0.5, 0, 0]


@pytest.mark.parametrize(
    ("action", "outcome", "truncated"),
    [
        ((0, FULL), "success", True),
        ((1, 0), "off_course", False),
        ((0, IDLE), "stalled", False),
        ((0, -0.5), "timeout", True),
    ],
)
def test_each_way_to_end(straight, action, outcome, truncated):
    simulator = straight()
    reward = hold(simulator, *action)
    assert simulator.outcome_name(0) == outcome
    assert simulator.truncated(np.array([0]))[0] == truncated
    assert (reward == -100) == (outcome == "off_course")
    car = simulator.state[0]
    if outcome == "off_course":
        assert 0.625 < -car.y < 0.7
    if outcome in ("stalled", "timeout"):
        assert car.steps == {"stalled": 60, "timeout": math.ceil(car.lap / 0.75 * 20)}[outcome]


@pytest.mark.parametrize(("aside", "outcome"), [(0.149, "collision"), (0.151, "success")])
def test_a_cone_is_hit_by_the_body_at_top_speed(straight, aside, outcome):
    simulator = straight()
    simulator.courses["cone_count"], simulator.courses["cones"][0, 0] = 1, (30, aside, 0.05)
    reward = hold(simulator, 0, FULL)
    assert (simulator.outcome_name(0), reward == -100) == (outcome, outcome == "collision")


@pytest.mark.parametrize(
    ("ahead", "aside", "threat"),
    [(0.2, 0, 1), (0.8, 0, 0.3), (0.2, 0.135, 0.5), (0.2, -0.3, 0), (1.1, 0, 0), (-0.5, 0, 0)],
)
def test_the_cone_term_grows_as_the_car_lines_up_and_closes_in(straight, ahead, aside, threat):
    simulator = straight(weights={"cone": -2})
    simulator.courses["cone_count"], simulator.courses["cones"][0, 0] = 1, (99, 99, 0.05)
    simulator.courses["cone_places"][0, 0] = simulator.state.along[0] + ahead, aside
    assert hold(simulator, 0, IDLE, 1) == pytest.approx(-2 * threat, abs=1e-5)


def test_a_large_training_batch_gets_the_same_worlds_as_a_small_one():
    small, large = (simulate("hard", worlds, "train", roughen={"cones": 8}) for worlds in (4, 200))
    assert np.array_equal(small.roads, large.roads[:4]) and np.array_equal(small.appearances, large.appearances[:4])
    assert large.courses["cone_count"].min() > 6


def test_the_donkey_reward_is_about_the_right_lane(straight):
    simulator = straight(half_width=3, reward="donkey")
    assert hold(simulator, 0, FULL, 5) == pytest.approx(0.75 * simulator.state.speed[0])
    assert hold(simulator, 0.5, 0) == -1
    assert simulator.outcome_name(0) == "off_course"
    assert -1.35 < simulator.state.y[0] < -1.25


@pytest.mark.parametrize("preset", ["simple", "hard"])
def test_random_tracks_keep_their_rules(preset):
    simulator = simulate(preset, 60)
    clockwise = 0
    for world in range(60):
        line, course, car = line_of(simulator, world), simulator.courses[world], simulator.state[world]
        ring = shapely.LinearRing(line)
        clockwise += not ring.is_ccw
        assert 19.99 <= ring.length <= 60
        assert ring.buffer(0.625).area == pytest.approx(1.25 * ring.length, rel=0.005)  # No overlap.
        assert ring.distance(shapely.Point(car.x, car.y)) == pytest.approx(abs(car.offset), abs=0.002)
        cones = [ring.distance(shapely.Point(*cone[:2])) for cone in course["cones"][: course["cone_count"]]]
        if preset == "simple":
            assert radii(line).min() > 0.99 and not cones
        else:
            assert radii(line).min() > 0.74
            assert np.diff(np.r_[0, radii(line) < 0.905].astype(int)).clip(0).sum() >= 2
            assert 3 <= len(cones) <= 6 and max(cones) < 0.301 and sorted(cones)[1] < 0.101
    assert 15 < clockwise < 45  # Four standard deviations of a fair coin.
    assert np.ptp(simulator.state.lap) > 30


def test_figures_of_finished_laps():
    simulator = pursue(simulate(worlds=8))
    figures = simulator.summarise(simulator.measures(), simulator.outcome == 1)
    assert (simulator.outcome == 1).all()
    assert figures["lap_time_s"] == pytest.approx(simulator.state.lap.mean() / 1.375 + 1 / 1.2, rel=0.03)
    assert 0 < figures["line_distance_m"] < BAND_M
    assert figures["bend_speed_m_s"] == pytest.approx(1.375, abs=0.1)


@pytest.mark.parametrize(("back_at", "recovered"), [(60, 1), (61, 0)])
def test_recovery_means_back_within_three_seconds_and_there_for_one(straight, back_at, recovered):
    simulator = straight(start=ON_LINE | {"offset": 0.3})
    hold(simulator, 0, 0, back_at - 1)
    simulator.state.y[0] = 0.04
    hold(simulator, 0, 0, 20)
    assert not simulator.state.recovered[0]
    hold(simulator, 0, 0)
    assert simulator.state.recovered[0] == recovered


def test_recovery_starts_take_all_four_sides():
    simulator = simulate("recovery", 40)
    offset, direction = simulator.obs["geometry"][:, :2].T
    assert np.abs(offset) == pytest.approx(0.3, abs=1e-6)
    assert np.abs(direction) == pytest.approx(math.radians(30), abs=1e-5)
    assert len(set(zip(offset > 0, direction > 0, strict=True))) == 4


def test_roughening_touches_training_worlds_alone():
    rough = {"starts": 1, "delay_s": 0.1, "steering_trim": 0.2}
    training, scored = (simulate(None, 16, split, roughen=rough).state for split in ("train", "test"))
    assert training.trim.std() > 0.05 and training.delay_steps.max() > 1 and np.abs(training.offset).max() > 0.2
    assert not scored.trim.any() and not scored.delay_steps.any() and np.abs(scored.offset).max() <= 0.1


def test_each_training_car_is_drawn_within_its_ranges():
    added = {"servo_s": 0.2, "steering_play": 0.1, "throttle_lag_s": 0.3, "dead_band": 0.25, "dropped": 0.15}
    cars = simulate(None, 200, "train", roughen=added | {"throttle_cut": 0.5, "steering_gain": 0.2}).state
    ranges = {name: (0, most) for name, most in added.items()}
    ranges |= {"throttle_scale": (0.5, 1), "max_steering": tuple(np.radians([0.9 * 16, 1.4 * 16]))}
    for name, (low, high) in ranges.items():
        assert (cars[name].min(), cars[name].max()) == pytest.approx((low, high), abs=(high - low) / 20), name


def test_the_edges_preset_has_every_marking_and_narrow_tracks():
    simulator = simulate("edges", 60)
    looks, widths = simulator.appearances, 2 * simulator.roads[:, 0, 2]
    kinds = np.where(looks["wall_height"] > 0, 2, looks["line_width"] == 0)
    assert np.bincount(kinds).min() > 8 and 0.65 * 1.25 <= widths.min() < 0.9 and 1.15 < widths.max() <= 1.25


def test_generated_track_is_a_clockwise_loop_of_27_metres_driven_both_ways():
    simulator = pursue(simulate("generated_track", 8))
    assert (simulator.outcome == 1).all()
    assert simulator.state.lap == pytest.approx(27, abs=0.15)
    assert set(simulator.courses["road"]) == {0, 1}
    assert not shapely.LinearRing(simulator.roads[0, :, :2]).is_ccw


def test_progress_keeps_its_branch_where_a_track_crosses_itself(tmp_path):
    angles = np.linspace(0, math.tau, 200, endpoint=False)
    eight = np.stack([8 * np.sin(angles), 3 * np.sin(2 * angles)], axis=1)
    simulator = pursue(simulate(worlds=4, track=write_track(tmp_path, eight + 5e6)))
    assert (simulator.outcome == 1).all()
    assert simulator.state.steps == pytest.approx((shapely.LinearRing(eight).length / 1.375 + 1 / 1.2) * 20, rel=0.02)


def test_reversing_a_track_swaps_its_sides(tmp_path):
    (path := tmp_path / "t.csv").write_text("x,y,w_tr_right_m,w_tr_left_m\n0,0,0.3,0.9\n5,0,0.3,0.9\n10,0,0.3,0.9\n")
    forward, backward = simulate(track=str(path)).roads
    assert forward[0, 2:] == pytest.approx([0.9, 0.3]) and backward[0, 2:] == pytest.approx([0.3, 0.9])


def test_tight_bends_warn_until_the_track_is_scaled_up(tmp_path):
    angles = np.linspace(0, math.tau, 60, endpoint=False)
    track = write_track(tmp_path, 0.5 * np.stack([np.cos(angles), np.sin(angles)], axis=1), 0.2)
    with pytest.warns(UserWarning, match=r"radius 0\.50 m.*no tighter than 0\.70 m"):
        simulate(track=track)
    assert pursue(simulate(track=track, scale=3)).outcome_name(0) == "success"


@pytest.mark.parametrize(
    ("points", "settings", "message"),
    [
        ([(0, 0), (5, 0)], {}, r"track\.csv has 2 distinct points"),
        ([(0, 0), (5, 0), (10, 0)], {"scale": 0.01}, r"track\.csv is 0\.1 m long.*scale"),
        ([(0, 0), (5, 0), (10, 0)], {"scale": 100}, r"track\.csv is up to 125 m wide"),
    ],
)
def test_unusable_tracks_are_refused_by_name(tmp_path, points, settings, message):
    with pytest.raises(UserError, match=message):
        simulate(track=write_track(tmp_path, points), **settings)


def test_impossible_random_tracks_are_refused():
    with pytest.raises(UserError, match="No random track of 20 to 60 m"):
        simulate(worlds=64, loops={"min_radius": 30})


@pytest.mark.filterwarnings("ignore:The track .* has a bend")
@pytest.mark.parametrize(
    ("name", "scale", "length"),
    [
        ("deepracer/Straight_track.npy", 1, 5.7),
        ("deepracer/reInvent2019_track.npy", 2, 46.2),
        ("tumftm/Suzuka.csv", 0.1, 580.3),
    ],
)
def test_real_tracks_can_be_lapped(shared_data, name, scale, length):
    simulator = pursue(simulate(worlds=2, track=str(shared_data / "tracks" / name), scale=scale))
    assert (simulator.outcome == 1).all()
    assert simulator.state.lap == pytest.approx(length, rel=0.02)


@pytest.mark.parametrize("detector", ["hough", "learned"])
def test_the_reward_can_come_from_the_picture(straight, detector):
    simulator = straight(detector=detector, start=ON_LINE | {"offset": 0.1})
    assert hold(simulator, 0, FULL, 5) == pytest.approx(1 + simulator.state.speed[0] / 2)
    assert simulator.state.column[0] == pytest.approx(79.5 + PX_PER_M * simulator.state.offset[0], abs=6)
    simulator.appearances["line_width"] = 0  # The true line is still there, but the picture has none.
    assert hold(simulator, 0, FULL, 1) == 0


def test_the_network_errs_by_less_than_the_task_allows():
    true, seen = (simulate("hard", 48, observation=kind, cones={"count": 16}) for kind in ("geometry", "perception"))
    for simulator in (true, seen):
        for _ in range(12):
            simulator.step(np.tile([0, FULL], (48, 1)))
    true, seen = true.obs["geometry"], seen.obs["geometry"]
    near = true[:, CONE_NEARNESS] > 0.8
    allowed = {
        "offset": BAND_M / 2,  # Half is left for the driver.
        **{
            f"direction_{m}": BAND_M / 0.5 for m in (0.0, 0.5, 1.0)
        },  # Stays in the band until the next reading's place.
        "cone_nearness": 2.5 / 20,  # One step at top speed.
        **dict.fromkeys(("cone_left", "cone_offset"), 0.12 / 2),  # Half the berth that the `cone` term asks for.
    }

    def passes(readings, name):
        errors = np.abs(true - readings)[:, GEOMETRY.index(name)]
        return np.median(errors[near] if "cone" in name else errors) < allowed[name]

    assert near.sum() > 8 and seen[near, CONE].mean() >= 0.9  # As for the line.
    assert [name for name in allowed if not passes(seen, name)] == []
    assert [name for name in allowed if passes(np.roll(seen, 1, axis=0), name)] == []  # Another world's picture fails.


@pytest.mark.parametrize("observation", ["pixels", "geometry"])
def test_layouts_name_every_input_but_the_picture(observation):
    simulator = simulate(observation=observation)
    shapes = {name: part.shape[1:] for name, part in simulator.obs.items() if name != "image"}
    assert {name: layout.shape for name, layout in simulator.layouts.items()} == shapes


def test_the_layouts_mirror_what_a_mirrored_car_senses(straight):
    left, right = straight(), straight()
    for simulator, side in ((left, 1), (right, -1)):
        cone = simulator.state.x[0] + 1.5, 0.2 * side
        simulator.courses["cone_count"], simulator.courses["cones"][0, 0] = 1, (*cone, 0.05)
        simulator.courses["cone_places"][0, 0] = simulator.state.along[0] + 1.5, cone[1]
        hold(simulator, -0.3 * side, FULL, 10)
    assert left.obs["geometry"].all()
    for name in left.layouts:
        order, signs, shifts = left.mirror()[name]
        assert left.obs[name][0, order] * signs + shifts == pytest.approx(right.obs[name][0], abs=1e-4)


def test_episodes_in_a_checkpoint_of_version_1_are_started_anew():
    simulator = simulate()
    stored = simulator.snapshot()
    assert simulator.restore(stored) and not simulator.restore(stored | {"looks": np.zeros((1, 400), np.uint8)})


def test_the_hough_follower_laps_the_plain_unity_loop():
    simulator = simulate("generated_track", looks="plain", observation="pixels")
    drive = baselines.hough(simulator)
    while not simulator.outcome[0]:
        simulator.step(drive(simulator))
    assert simulator.outcome_name(0) == "success"
