import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import trundle
from trundle import BUILT_IN_TASKS
from trundle.deploy.policy import PRETRAINED
from trundle.learn.ppo.learner import PPO
from trundle.learn.spaces import named
from trundle.runs.config import resolve
from trundle.runs.folder import RunFolder
from trundle.runs.pretrained import Pretrained
from trundle.runs.starting import resolve_new, resolve_resumed
from trundle.runs.training import Training
from trundle.tasks.fit import robot_differences
from trundle.tasks.task import get_task

PRESETS = [(task, preset) for task in BUILT_IN_TASKS for preset in get_task(task).presets]


@pytest.mark.parametrize(("task", "preset"), [*PRESETS, ("Pendulum-v1", None)])
def test_a_stored_config_reads_back_the_same(task, preset, tmp_path):
    config, folder = resolve({"task": task, "preset": preset}), RunFolder(tmp_path)
    folder.write_config(config)
    assert folder.read_config() == config
    assert resolve(config.model_dump(mode="json")) == config  # As a sweep sends it.


def test_a_setting_newer_than_a_run_is_not_switched_on_for_it(tmp_path):
    (folder := RunFolder(tmp_path)).write_config(resolve({"task": "follow"}))
    assert "mirror = true" in folder.config.read_text()
    folder.config.write_text(folder.config.read_text().replace("mirror = true", ""))
    assert not folder.read_config().ppo.mirror
    assert not resolve_resumed(folder).ppo.mirror


def test_a_keyword_of_none_for_another_library_s_environment_is_stored(tmp_path):
    config, folder = resolve({"task": "Pendulum-v1", "env": {"kwargs": {"render_mode": None}}}), RunFolder(tmp_path)
    folder.write_config(config)
    assert folder.read_config() == config


def test_another_program_s_tensorboard_events_are_not_deleted(small, tmp_path):
    (tmp_path / "tensorboard").mkdir()
    (events := tmp_path / "tensorboard" / "events.out.tfevents.1").touch()
    with pytest.raises(trundle.UserError, match="already holds a run"):
        trundle.train(out=tmp_path, **small())
    assert events.exists()


def test_flags_go_over_the_file_and_the_file_over_the_preset(cli, small, write_toml, tmp_path, no_export):
    file = write_toml(small(task="follow", env={"rocks": 5, "sensors": "radar"}, validation={"episodes": 0}))
    flags = "--preset", "paper-b", "--env.sensors", "rays", "--steps", "1k"
    assert cli("train", "--config", file, *flags, "--out", tmp_path / "run").code == 0
    config = RunFolder(tmp_path / "run").read_config()
    assert (config.preset, config.env.rocks, config.env.sensors, config.ppo.steps) == ("paper-b", 5, "rays", 1000)


def test_init_starts_from_the_other_runs_weights(finished, tmp_path, no_export):
    ppo = {"steps": 8, "worlds": 2, "horizon": 4, "learning_rate": 1e-12}
    trundle.train(out=tmp_path, init=finished, seed=5, ppo=ppo, validation={"episodes": 0}, report={"episodes": 0})
    before, after = RunFolder(finished.path).best_weights(), RunFolder(tmp_path).best_weights()
    matrices = [name for name, part in before.items() if name.startswith("actor") and part.ndim == 2]
    assert matrices
    assert all(torch.allclose(before[name], after[name], atol=1e-8) for name in matrices if "weight" in name)
    assert RunFolder(tmp_path).load_checkpoint()["learner"]["steps"] == 8


@pytest.mark.parametrize("name", sorted(path.stem for path in PRETRAINED.glob("*.onnx")))
def test_init_rebuilds_each_shipped_actor(name):
    config, shipped = resolve_new({"init": f"pretrained:{name}"}), Pretrained(f"pretrained:{name}")
    simulator = get_task(config.task).simulate(config.env, 4, split="validation")
    model = PPO.make_model(simulator.observation_space, simulator.action_space, config.ppo, config.net)
    model.load_state_dict(shipped.weights(model.state_dict()))
    random, graph = np.random.default_rng(0), onnx.load(shipped.policy.path)
    obs = {key: random.random(part.shape, np.float32) for key, part in named(simulator.obs).items()}
    if config.task == "lane":  # Its perception network comes first, and is not trained.
        geometry = next(node.input[0] for node in graph.graph.node if "actor.inputs.parts.1.mean" in node.input)
        obs_in_file = {geometry: obs["geometry"], "commands": obs["commands"]}
        graph = onnx.utils.Extractor(onnx.shape_inference.infer_shapes(graph)).extract_model([*obs_in_file], ["action"])
    else:
        obs_in_file = {key: obs[key] for key in shipped.policy.inputs}
    recalled = random.uniform(-1, 1, (4, config.memory)).astype(np.float32)
    obs_in_file |= {"memory": recalled} if config.memory else {}
    expected = onnxruntime.InferenceSession(graph.SerializeToString()).run(["action"], obs_in_file)[0]
    with torch.no_grad():
        actor, scaled = model.actor, model.actor.inputs(model.actor.inputs.tensors(obs))
        actions = actor.command((actor.step(scaled, torch.from_numpy(recalled)) if config.memory else actor(scaled))[0])
    assert actions.numpy() == pytest.approx(expected, abs=1e-3)


def test_a_shipped_actor_waits_for_its_new_critic(tmp_path):
    ppo = {"steps": 200, "worlds": 2, "horizon": 4}
    config = resolve_new({"init": "pretrained:waypoints", "ppo": ppo, "validation": {"episodes": 0}})
    training = Training(config, RunFolder(tmp_path), None)
    layers = training.learner.model.actor.head[0].weight, training.learner.model.critic[0].weight
    first, moved = [layer.detach().clone() for layer in layers], {}
    training.run(lambda at: moved.update({at.steps: [not a.equal(b) for a, b in zip(first, layers, strict=True)]}))
    assert (moved[24], moved[32]) == ([False, True], [True, True])


def test_init_keeps_what_the_source_changed_and_a_new_preset_decides_the_rest(tmp_path):
    source = {"task": "follow", "algo": "sac", "env": {"sensors": "rays"}, "sac": {"hidden": [7], "steps": 9}}
    RunFolder(tmp_path).write_config(resolve(source))
    config = resolve_new({"init": str(tmp_path), "preset": "paper-b"})
    assert (config.task, config.algo, config.sac.hidden) == ("follow", "sac", (7,))
    assert (config.env.sensors, config.env.rocks) == ("rays", 70)
    assert config.sac.steps != 9


def files_of(path):
    return {file: file.read_bytes() for file in path.rglob("[!.]*") if file.is_file()}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("folow", "did you mean 'follow'"),
        ("", "No task is named"),
        ("follow --preset paper-z", "paper-a, paper-b"),
        ("follow --env.sensor rays", "did you mean 'env.sensors'"),
        ("follow --env.sensors sonar", "'radar'"),
        ("follow --algo dqn", "'ppo' or 'sac'"),
        ("follow --steps -5", "ppo.steps cannot be -5"),
        ("follow --steps many", "--steps"),
        ("follow --seed -1", "seed cannot be -1"),
        ("follow --threads 0", "at least 1"),
        ("follow --device tpu", "auto, cpu, cuda"),
        ("follow --ppo.learning_rate nan", "ppo.learning_rate"),
        ("follow --config {tmp}/absent.toml", "absent.toml does not exist"),
        ("follow --config {tmp}/cut.toml", "cut.toml is not valid TOML"),
        ("follow --config {tmp}/future.toml", "upgrade trundle"),
        ("follow --config {tmp}/odd.toml", "env"),
        ("follow --config {tmp}", "is a folder"),
        ("follow --plugin ./terms", "neither a .py file nor a module"),
        ("follow --init {tmp}/absent", "no run folder"),
        ("follow --init pretrained:folow", "did you mean 'follow'"),
        ("follow --init pretrained:waypoints", "is for waypoints, not follow"),
        ("--init pretrained:waypoints --algo sac", "trained by ppo"),
        ("--init pretrained:waypoints --ppo.hidden [64,64,64]", "does not fit"),
        ("--init pretrained:waypoints --ppo.hidden [64,9]", "does not fit"),
        ("navigate --init {run}", "is for waypoints, not navigate"),
        ("--init {run} --algo sac", "trained by ppo"),
        ("--init {run} --ppo.hidden 9", "does not fit"),
        ("--resume", "holds no run to resume"),
        ("CartPole-v1 --algo sac", "continuous"),
        ("waypoints --out {tmp}/cut.toml", "is a file"),
        ("waypoints --out {run}", "already holds a run"),
        ("follow --out {run} --resume", "is for waypoints"),
        ("--out {run} --resume --seed 3", "seed = 0"),
        ("--out {run} --resume --steps 5", "ppo.steps = 1536"),
    ],
)
def test_bad_input_gets_one_sentence_and_changes_nothing(arguments, words, cli, finished, tmp_path):
    (tmp_path / "cut.toml").write_text("[ppo]\nhidden = [64,")
    (tmp_path / "future.toml").write_text('format = "trundle-run/99"')
    (tmp_path / "odd.toml").write_text("env = 3")
    before = files_of(finished.path), files_of(tmp_path)
    words_typed = [word.format(tmp=tmp_path, run=finished) for word in arguments.split()]
    done = cli("train", "--out", tmp_path / "new", *words_typed)
    assert (done.code, done.err.count("\n")) == (2, 1), done.err
    assert words in done.err
    assert (files_of(finished.path), files_of(tmp_path)) == before
    assert not (tmp_path / "new").exists()


def test_init_and_eval_name_each_difference_of_the_robot(cli, finished, tmp_path, no_export):
    init = "train", "--init", finished, "--steps", 8, "--ppo.worlds", 2, "--report.episodes", 0, "--validation.times", 1
    for number, verb in enumerate((init, ("eval", finished, "--episodes", 1))):

        def run(*flags, verb=verb, number=number):
            out = ("--out", tmp_path / str(len(flags))) if not number else ()
            return cli(*verb, *out, "--env.max_steps", 3, *flags)

        assert "warning" not in run().err
        changed = run("--env.step_bound", 1, "--env.axes", "xy")
        assert (changed.code, changed.err.count("warning")) == (0, 1)
        assert 'env.step_bound is 1.0, not null; env.axes is "xy", not null' in changed.err
        misfit = run("--env.points", 3)
        assert (misfit.code, misfit.err.count("\n")) == (2, 1) and "env.points is 3, not 6" in misfit.err


@pytest.mark.parametrize(
    ("task", "preset", "env", "named"),
    [
        ("navigate", "turtlebot4", {"robot": {"max_speed": 0.1}, "dt": 0.2, "people": 2}, ["dt", "robot.max_speed"]),
        ("navigate", "turtlebot4", {"lidar": {"max_range": 9}}, ["lidar.max_range"]),
        ("follow", None, {"follower": {"width": 0.4}, "sensors": "rays", "rocks": 2}, ["sensors", "follower.width"]),
        ("lane", None, {"camera": {"height": 0.3}, "car": {"grip": 2}, "clutter": 0}, ["car.grip", "camera.height"]),
    ],
)
def test_the_world_is_no_part_of_the_robot(task, preset, env, named):
    trained = get_task(task).configure(preset).model_dump(mode="json")
    differences = robot_differences(trained, get_task(task).configure(preset, env))
    assert {part.split()[0] for part in differences.split("; ")} == {f"env.{name}" for name in named}


def test_training_names_its_device(cli, small, write_toml, tmp_path, no_export):
    done = cli("train", "--config", write_toml(small()), "--out", tmp_path / "run", "--threads", 2)
    assert done.err.count("Training on cpu, with 2 threads.") == 1
