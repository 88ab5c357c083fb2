import json
import re
import shlex

import gymnasium
import numpy as np
import pytest
from onnx import helper, parser
from scipy import stats

import trundle
from trundle.evaluate import paired
from trundle.evaluate.pairing import prepare_alike
from trundle.tasks.task import get_task


def outcomes(both, only_first, only_other, neither):
    return np.repeat(
        [[True, True], [True, False], [False, True], [False, False]], [both, only_first, only_other, neither], 0
    ).T


def test_mcnemars_test_is_scipys():
    for counts in (36, 2, 12, 0), (5, 7, 7, 1), (0, 9, 0, 3):
        expected = stats.binomtest(counts[1], counts[1] + counts[2]).pvalue
        assert paired.success_difference(*outcomes(*counts))["p_value"] == pytest.approx(expected)
    assert paired.success_difference(*outcomes(5, 0, 0, 0))["p_value"] == 1


@pytest.mark.parametrize("shares", [(0.9, 0.01, 0.06, 0.03), (0.4, 0.2, 0.1, 0.3), (0.6, 0.02, 0.02, 0.36)])
def test_the_interval_of_success_covers_the_truth_and_is_no_wider_than_pairing_allows(shares):
    draws = np.random.default_rng(0).multinomial(300, shares, 600)
    low, high = np.array([paired.success_difference(*outcomes(*counts))["ci95"] for counts in draws]).T
    truth = shares[2] - shares[1]
    assert ((low <= truth) & (truth <= high)).mean() > 0.95 - 3 * (0.95 * 0.05 / 600) ** 0.5
    assert (high - low).mean() == pytest.approx(2 * 1.96 * ((shares[1] + shares[2] - truth**2) / 300) ** 0.5, rel=0.15)


def test_the_bootstrap_of_a_mean_agrees_with_the_paired_t_interval():
    world, noise = np.random.default_rng(0).normal(0, [[100], [1]], (2, 200))
    sides = [
        lambda chosen, values=values: {"x": values[chosen].mean(), "none": None} for values in (world, world + noise)
    ]
    found = paired.differences(*sides, np.arange(200))
    assert list(found) == ["x"]
    assert found["x"]["ci95"] == pytest.approx(stats.ttest_rel(world + noise, world).confidence_interval(), abs=0.015)
    assert paired.differences(*sides, np.arange(9))["x"]["ci95"] is None


class Door(gymnasium.Env):
    """Succeeds if the action is above what it shows."""

    observation_space = action_space = gymnasium.spaces.Box(-1.0, 1.0, (1,))
    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.obs, {}

    def step(self, action):
        return self.obs.copy(), float(self.obs[0] + action[0]), True, False, {"is_success": action[0] > self.obs[0]}

    def render(self):
        return np.zeros((4, 4, 3), np.uint8)


gymnasium.register("Door-v0", Door)


@pytest.fixture
def steady(tmp_path):
    """A policy file for a task and its settings, whose action is one number whatever it sees."""

    def make(name, value=0.0, task="Door-v0", preset=None, **env):
        found = get_task(task)
        config = found.configure(preset, env)
        simulator = found.simulate(config, 1, split="test")
        shape, actions = ", ".join(map(str, simulator.observation_space.shape)), simulator.action_space.shape[0]
        model = parser.parse_model(f"""<ir_version: 8, opset_import: ["": 13]>
        policy (float[N, {shape}] observation) => (float[N, {actions}] action) {{
            flat = Flatten(observation)
            most = ReduceMax<axes = [1]>(flat)
            zeros = Constant<value = float[1, {actions}] {{{", ".join(["0"] * actions)}}}>()
            value = Constant<value = float {{{value}}}>()
            nothing = MatMul(most, zeros)
            action = Add(nothing, value)
        }}""")
        card = {"task": task, "preset": found.preset_name(preset), "settings": config.model_dump(mode="json")}
        helper.set_model_props(model, {"trundle": json.dumps(card)})
        (tmp_path / f"{name}.onnx").write_bytes(model.SerializeToString())
        return tmp_path / f"{name}.onnx"

    return make


def test_each_scores_as_alone_and_the_page_shows_where_they_part(steady, cli, tmp_path):
    low, high = steady("low", -0.5), steady("<b>high", 0.5)
    done = cli("compare", low, high, "--episodes", 40, "--json", "--report", tmp_path / "page.html")
    result, alone = json.loads(done.out), [trundle.score(policy, episodes=40) for policy in (low, high)]
    assert result["policies"] == [
        {"policy": str(name), **one.to_json()} for name, one in zip((low, high), alone, strict=True)
    ]
    between = [episode.number for episode in alone[0].episodes if -0.5 <= episode.reward + 0.5 < 0.5]
    assert [row["episode"] for row in result["differing"]] == between
    [pair] = result["against_first"]
    assert (pair["success_rate"]["only_this"], pair["success_rate"]["only_first"]) == (len(between), 0)
    assert pair["in_all"]["mean_reward"]["ci95"] == pytest.approx([1, 1], abs=1e-5)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert re.findall(r"--episode (\d+)", page) == [str(number) for number in between[:6] for _ in range(2)]
    assert page.count("<img") == 12 and "<b>high" not in page
    assert f"{len(between)} gained, 0 lost" in cli("compare", low, high, "--episodes", 40).out


def test_without_a_difference_in_success_the_page_goes_by_reward(steady, tmp_path):
    trundle.compare(steady("a", 0.9999), steady("b", 1.0), episodes=20, report=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "Where rewards differ most" in page and page.count("<img") == 12


def trace(trial):
    """How three worlds go under a fixed command."""
    simulator = trial.simulator(3)
    simulator.start()
    for _ in range(12):
        simulator.step(np.full((3, 2), 0.2, np.float32))
    arrays = simulator.snapshot()
    return {
        name: part
        for name, part in arrays.items()
        if re.fullmatch(r"(state|rig).*\.(x|y|goal|delay)|parts|boxes|route", name)
    }


@pytest.mark.parametrize(
    ("task", "preset", "world", "shown"),
    [
        ("navigate", "turtlebot4", {"people": 5, "guard": False}, {"lidar": {"beams": 72, "sectors": 12}}),
        ("follow", "paper-a", {"movers": {"count": 2}}, {"sensors": "rays"}),
    ],
    ids=["navigate", "follow"],
)
def test_other_observations_meet_the_same_worlds(task, preset, world, shown, steady, cli):
    first, other = steady("first", 0, task, preset, **world), steady("other", 0, task, preset, **shown)
    with pytest.warns(UserWarning, match="trained in different worlds"):
        trials = prepare_alike(["baseline:dwa", first, other])
    expected = trace(trials[1])
    assert len(expected) > 3
    for trial in trials[0], trials[2]:
        np.testing.assert_equal(trace(trial), expected)
    words = shlex.split(trials[0].replay_command(0))[2:-2]
    again = cli("eval", *words, "--episodes", 1, "--json")
    assert json.loads(again.out) == trials[0].run(1).to_json()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("pretrained:navigate", "required: POLICY"),
        ("pretrained:navigate pretrained:waypoints", "is for navigate and pretrained:waypoints for waypoints"),
        ("pretrained:navigate pretrained:turtlebot4", "different kinds of vehicle"),
        ("pretrained:barn pretrained:turtlebot4", "trained on different robots (env."),
        ("pretrained:waypoints baseline:dwa", "Unknown baseline 'dwa'"),
        ("pretrained:navigate baseline:dwa --env.pool 4", "env.pool would have no effect"),
    ],
)
def test_what_cannot_be_paired_is_refused(arguments, words, cli):
    done = cli("compare", *arguments.split())
    assert done.code == 2 and words in done.err, done.err
