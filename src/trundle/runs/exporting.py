"""A run's best weights as an ONNX policy that knows its task and settings."""

import json
from pathlib import Path
from typing import Any

import onnx

from trundle.core.files import replacing
from trundle.core.settings import merge
from trundle.deploy.card import card_for
from trundle.deploy.policy import METADATA_KEY
from trundle.learn.export import to_onnx
from trundle.runs.config import RunConfig
from trundle.runs.folder import ADAPTED
from trundle.runs.training import learner_class
from trundle.tasks.inputs import Inputs
from trundle.tasks.protocols import ExportGraph, ExportMetadata, ExportSettings
from trundle.tasks.task import get_task


def write_policy(
    config: RunConfig,
    inputs: Inputs,
    weights: dict[str, Any],
    path: Path,
    stochastic: bool = False,
    log_prob: bool = False,
) -> None:
    env = config.reading(inputs).env.model_copy(update={"terms": {}})  # Running a policy must not need the user's code.
    if config.drives:
        env = env.model_copy(update={"perception": str(inputs.run / ADAPTED)})
    simulator = get_task(config.task).simulate(env, 1, split="test")
    learner = learner_class(config)
    model = learner.make_model(simulator.observation_space, simulator.action_space, config.learner, config.net)
    model.load_state_dict(weights)
    graph = to_onnx(model.actor, stochastic, log_prob)
    if isinstance(simulator, ExportGraph):
        graph = simulator.finish_policy(graph)
    changed = simulator.policy_settings() if isinstance(simulator, ExportSettings) else {}
    settings = merge(config.env.model_dump(mode="json") | {"terms": {}}, changed)
    facts = simulator.metadata() if isinstance(simulator, ExportMetadata) else {}
    metadata = facts | ({"inputs": inputs.to_json()} if inputs.records else {})
    card = card_for(config.task, config.preset, simulator, settings=settings, metadata=metadata, state=config.memory)
    simulator.close()
    onnx.helper.set_model_props(graph, {METADATA_KEY: json.dumps(card.to_json())})
    with replacing(path) as temporary:
        temporary.write_bytes(graph.SerializeToString())
