"""The classic vehicle, its map, random fields and users' obstacles."""

import math

import numpy as np
import onnx
import pytest
import shapely
from scipy.integrate import solve_ivp

import trundle
from trundle.core.errors import UserError
from trundle.learn.ppo.mirror import Mirror
from trundle.worlds import shapes
from trundle.worlds.obstacles import CLASSIC

OPEN = {"world": "empty", "start": (0, 0, 0), "goal": (5, 5)}


def drive(simulator, action):
    while simulator.outcome_name(0) == "running":
        simulator.step([action])
    return simulator.outcome_name(0)


def as_geometry(parts):
    owned = [parts[parts[:, shapes.OWNER] == owner] for owner in np.unique(parts[:, shapes.OWNER])]
    return [
        shapely.Point(own[0, :2]).buffer(own[0, 4], 64) if own[0, 4] else shapely.Polygon(own[:, :2]) for own in owned
    ]


@pytest.mark.parametrize(
    ("miss", "scaled", "reads"), [("low", True, 0), ("low", False, -1), ("far", True, 1), ("far", False, 2.5)]
)
def test_what_a_miss_reads_as(started, miss, scaled, reads):
    np.testing.assert_array_equal(started(**OPEN, miss=miss, scaled=scaled).obs["seq_points"][0, -1], reads)


@pytest.mark.parametrize("action", [(0, 1), (0.4, -0.7), (-0.5, 0.3)])
def test_a_step_solves_the_equations_of_motion(started, action):
    def slope(_, state):
        speed, heading = state[2:]
        turn = -9.8 * math.tan(0.005 * action[1]) / speed
        return speed * math.cos(heading), speed * math.sin(heading), 9.8 * 0.02 * action[0], turn

    simulator = started(**OPEN)
    world = simulator.state[0]
    world.speed = 0.12
    simulator.step([action])
    expected = solve_ivp(slope, (0, 0.5), [0, 0, 0.12, 0], rtol=1e-10, atol=1e-12).y[:, -1]
    np.testing.assert_allclose([world.x, world.y, world.speed, world.heading], expected, atol=1e-5)


def test_tau_smooths_the_action(started):
    smooth, plain = started(**OPEN, tau=0.25), started(**OPEN)
    for applied in (0.25, 0.4375):
        smooth.step([(0, 1)])
        plain.step([(0, applied)])
    assert smooth.state.heading == pytest.approx(plain.state.heading)


def test_beams_run_from_left_to_right_and_history_from_old_to_new(started):
    left = 2 * math.cos(math.radians(64)), 2 * math.sin(math.radians(64))
    simulator = started(**OPEN, obstacles={"circles": [(*left, 0.5)]})
    points, vector = simulator.obs["seq_points"][0], simulator.obs["seq_vector"][0]
    assert points[3, 0] == pytest.approx(0.1 + 0.9 * 1.5 / 2.5, abs=1e-5)
    assert not points[3, 20:].any() and not points[:3].any() and not vector[:3].any()
    before = points[3].copy(), vector[3].copy()
    for _ in range(3):
        simulator.step([(0, 0)])
    np.testing.assert_array_equal(points[0], before[0])
    np.testing.assert_array_equal(vector[0], before[1])


@pytest.mark.parametrize(("goal", "signed", "unsigned"), [((5, 5), 45, 45), ((5, -5), -45, 45), ((-5, -5), -135, 90)])
def test_bearings(started, goal, signed, unsigned):
    for bearing, degrees in (("signed", signed), ("unsigned", unsigned)):
        simulator = started(**{**OPEN, "goal": goal}, bearing=bearing, scaled=False)
        assert simulator.obs["seq_vector"][0, 3, 2] == pytest.approx(math.radians(degrees))


def test_progress_pays_for_the_distance_gained_and_no_more(started):
    simulator = started(**{**OPEN, "goal": (5, 0)})
    assert drive(simulator, (1, 0)) == "success"
    returns = dict(zip(simulator.term_names, simulator.returns(0), strict=True))
    assert returns["progress"] == pytest.approx(simulator.state.x[0], abs=1e-4)
    assert (returns["success"], returns["original"]) == (10, 0)


def test_endings(started):
    wall = started(**OPEN, obstacles={"boxes": [(2, -1, 3, 1)]})
    assert drive(wall, (1, 0)) == "collision" and 1.5 < wall.state.x[0] <= 1.6
    away = started(**OPEN)
    assert drive(away, (1, 0)) == "strayed" and away.truncated(np.arange(1))
    round_and_round = started(**OPEN)
    assert drive(round_and_round, (1, 1)) == "timeout" and round_and_round.length[0] == 500
    assert round_and_round.explain(0) == "circled"


def test_starts_and_goals_keep_a_metre_clear(started):
    state, obstacles = started(worlds=300).state, shapely.union_all(CLASSIC.geometry())
    for points in (np.column_stack([state.x, state.y]), state.goal):
        assert 0.99 < shapely.distance(shapely.points(points), obstacles).min() < 1.1
        assert 9.5 < np.abs(points).max() <= 10


def test_fields_are_as_specified_and_can_be_crossed(started):
    simulator, counts = started("fields", 60), set()
    for world, course, parts in zip(simulator.state, simulator.batch.courses, simulator.batch.parts, strict=True):
        obstacles = as_geometry(parts[: course["parts"]])
        counts.add(len(obstacles))
        union, line = shapely.union_all(obstacles), shapely.LineString([(world.x, world.y), world.goal])
        assert 0.199 <= union.area / 400 <= 0.3 and line.length >= 8 and union.intersects(line)
        free = shapely.get_parts(shapely.box(-12, -12, 12, 12) - union.buffer(0.5))
        assert shapely.contains(free, line.boundary).any()
    assert counts == set(range(8, 16))


def test_shapely_geometry_is_the_same_as_tables(started):
    triangle = [(1, -1), (2, 1), (2, -1)]
    tables = started(**OPEN, obstacles={"polygons": [triangle], "boxes": [(1, 1, 2, 2)]})
    geometry = started(**OPEN, obstacles=[shapely.Polygon(triangle), shapely.box(1, 1, 2, 2)])
    assert tables.obs["seq_points"].any()
    np.testing.assert_allclose(tables.obs["seq_points"], geometry.obs["seq_points"], atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"start": (0, -2.5)}, "start .* inside an obstacle"),
        ({"goal": (6, 5)}, "goal .* inside an obstacle"),
        ({"start": (0, 1.7)}, "only 0.20 m"),
        ({"obstacles": {"boxes": [(-11, -11, 11, 11)]}}, "no free space"),
        ({**OPEN, "obstacles": shapely.Point(0, 0).buffer(3).exterior}, "wall the goal off"),
        ({"obstacles": {"polygons": [[(0, 0), (1, 1), (1, 0), (0, 1)]]}}, "not a valid shape"),
        ({"obstacles": {"circles": [(0, 0, -1)]}}, "greater than 0"),
        ({"world": "fields", "goal": (1, 1)}, "places its own"),
        ({"bounds": (1, 1, 0, 0)}, "enclose nothing"),
        ({"world": "fields", "bounds": (0, 0, 3, 3)}, "no free space"),
    ],
)
def test_impossible_worlds_are_refused(started, settings, words):
    with pytest.raises(UserError, match=words):
        started(**settings)


@pytest.fixture
def foreign(tmp_path):
    """A file as the original program exports: two named inputs, `action`, and no metadata."""

    def save(beams):
        text = f"""<ir_version: 8, opset_import: ["" : 13]>
        policy (float[N, 4, 3] seq_vector, float[N, 4, {beams}] seq_points) => (float[N, 2] action)
        <float[12, 2] weights = {{{", ".join(["0.1"] * 24)}}}> {{
            flat = Flatten(seq_vector)
            action = MatMul(flat, weights)
        }}"""
        onnx.save(onnx.parser.parse_model(text), tmp_path / "foreign.onnx")
        return tmp_path / "foreign.onnx"

    return save


def test_another_project_s_policy_runs_and_is_warned_of_the_bearing(foreign, recwarn):
    options = {"task": "navigate", "episodes": 2}
    assert len(trundle.score(foreign(128), **options, env={"bearing": "unsigned"}).episodes) == 2
    assert not recwarn.list
    with pytest.warns(UserWarning, match="--env.bearing unsigned"):
        trundle.score(foreign(128), **options)


def test_a_policy_that_does_not_fit_is_told_both_shapes(foreign, cli):
    result = cli("eval", foreign(64), "--task", "navigate")
    assert result.code == 2 and "(4, 64)" in result.err and "(4, 128)" in result.err


@pytest.mark.parametrize("settings", [{}, {"scaled": False}, {"bearing": "unsigned"}, {"reward": "original"}])
def test_a_mirrored_world_gives_the_mirrored_observation(started, settings):
    real, image = (
        started(start=(0, 0, 0.2 * side), goal=(8, -3 * side), obstacles={"circles": [[3, side, 0.5]]}, **settings)
        for side in (1, -1)
    )
    mirror, action = Mirror(real.mirror()), np.array([[0.1, 0.3]], np.float32)
    for _ in range(12):
        assert real.step(action) == pytest.approx(image.step(mirror.reflect("action", action)), abs=1e-5)
    assert np.ptp(real.obs["seq_points"]) > 0.5
    for name, part in mirror.observations(real.obs).items():
        assert image.obs[name] == pytest.approx(part, abs=1e-4)
