"""A shipped policy as the start of a run. Its ONNX file holds the actor and the input scaling, but no critic."""

from typing import Any

import numpy as np

from trundle.core.errors import UserError
from trundle.core.portable import Array
from trundle.core.settings import Layer
from trundle.tasks.task import get_task

WARM_UP = 0.1
"""The share of the steps in which only the new critic learns. Its first advantages are noise."""
_LOG_STD = -1.5
_SAMPLES = 1_000_000  # That the input scaling is taken to have seen, so that it moves slowly.


def is_pretrained(init: object) -> bool:
    return str(init).lower().startswith("pretrained:")


class Pretrained:
    def __init__(self, name: str) -> None:
        import onnx

        from trundle.deploy.policy import load_policy

        self.name, self.policy = name, load_policy(name, threads=1)
        self._graph = onnx.load(self.policy.path).graph
        self._arrays: dict[str, Array] = {
            part.name: onnx.numpy_helper.to_array(part) for part in self._graph.initializer
        }

    def layer(self) -> Layer:
        """The settings of its task and network, as far as they differ from its preset's."""
        task, preset = get_task(str(self.policy.task)), self.policy.preset
        env = task.configure(preset, self.policy.settings).departures(task.configure(preset))
        env.pop("weights", None)  # Today's recipe decides the reward.
        nodes = list(self._graph.node)
        layers = [at for at, node in enumerate(nodes) if any(map(_is_head, node.input))]
        hidden = [len(self._arrays[nodes[at].input[1]]) for at in layers[:-1]]
        ppo = {"hidden": hidden, "activation": nodes[layers[0] + 1].op_type.lower(), "log_std": _LOG_STD}
        ppo["memory"] = self.policy.card.state
        encoder = "pooled" if any(node.op_type == "ReduceMin" for node in nodes) else "mlp"
        return {"task": task.name, "preset": preset, "algo": "ppo", "env": env, "net": {"encoder": encoder}, "ppo": ppo}

    def weights(self, fresh: dict[str, Any]) -> dict[str, Any]:
        """A new model's `state_dict`, with this policy's actor in it."""
        if not self.policy.card.state and "actor.gru.recurrent.0.weight" in fresh:  # The learner adds the memory.
            size = fresh["actor.gru.recurrent.0.weight"].shape[1]
            fresh = {name: part for name, part in fresh.items() if not name.startswith("actor.gru.")}
            fresh["critic.0.weight"] = fresh["critic.0.weight"][:, size:]
        found = {name: array for name, array in self._arrays.items() if name in fresh}
        for node in self._graph.node:  # The exporter folds each variance into the gain that follows its mean.
            if node.op_type == "Sub" and (mean := node.input[1]) in found:
                gain = next(self._arrays[then.input[1]] for then in self._graph.node if node.output[0] in then.input)
                found[mean.replace(".mean", ".variance")] = np.maximum(gain**-2.0 - 1e-4, 0.0)
                found[mean.replace(".mean", ".count")] = np.array(_SAMPLES)
        needed = {name for name in fresh if name.startswith(("actor.head.", "actor.encoder.", "actor.gru."))}
        if needed - found.keys() or any(name not in fresh for name in self._arrays if _is_head(name)):
            raise UserError(f"The network of {self.name} does not fit this one; use the same layers.")
        return fresh | {name: fresh[name].new_tensor(array) for name, array in found.items()}


def _is_head(name: str) -> bool:
    return name.startswith("actor.head.") and name.endswith(".weight")
