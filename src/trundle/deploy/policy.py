"""An exported policy, run by ONNX Runtime."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import ArrayLike

from trundle.core import threads as thread_setting
from trundle.core.errors import UserError, unknown
from trundle.core.files import check_file
from trundle.core.portable import Array
from trundle.deploy.card import FORMAT, can_read, read_card

METADATA_KEY = "trundle"
_MEMORY, _NEXT_MEMORY = "memory", "next_memory"
PRETRAINED = Path(__file__).parents[1] / "pretrained"

Batch = Array | Mapping[str, Array] | tuple[Array, ...]

_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(uint8)": np.uint8}


class Policy:
    """Maps a batch of observations to actions. Scaling and clipping are inside the file.

    A recurrent one remembers each row's episode from call to call, until `reset`.
    """

    def __init__(self, path: Path, threads: int | None = None) -> None:
        check_file(path, "policy", limit_mb=2000)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or thread_setting.available()
        options.log_severity_level = 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
            stored = json.loads(self._session.get_modelmeta().custom_metadata_map.get(METADATA_KEY, "{}"))
            card = read_card(stored) if can_read(stored) else None
        except Exception:  # ONNX Runtime's errors share no narrower base class.
            raise UserError(f"{path} is not a whole ONNX policy; give a run folder or its policy.onnx.") from None
        if card is None:
            raise UserError(
                f"The policy {path} has the format {stored['format']}; upgrade trundle, which reads {FORMAT}."
            )
        self.path, self.card = path, card
        self.task, self.preset, self.settings, self.metadata = card.task, card.preset, card.settings, card.metadata
        observed = [part for part in self._session.get_inputs() if not (card.state and part.name == _MEMORY)]
        self.inputs = {part.name: tuple(part.shape[1:]) for part in observed}
        """Each input's shape, without the batch axis."""
        self._types = {part.name: _TYPES.get(part.type, np.float32) for part in observed}
        outputs = {part.name: tuple(part.shape[1:]) for part in self._session.get_outputs()}
        self.outputs = tuple(outputs)
        self._output = "action" if "action" in outputs else next(iter(outputs))
        self.action_shape = outputs[self._output]
        self._one_by_one = any(part.shape[:1] == [1] for part in observed)
        self._memory: Array | None = None

    def __call__(self, obs: Batch) -> Array:
        """(batch, actions) for a batched array, a dict of them by input name, or a tuple of them in order."""
        actions, self._memory = self.step(obs, self._memory)
        return actions

    def reset(self, rows: ArrayLike | None = None) -> None:
        """Begin new episodes in these rows of the batch, given as a mask or as indices, or in a whole new batch."""
        if rows is None:
            self._memory = None
        elif self._memory is not None and np.size(rows):
            self._memory[np.asarray(rows)] = 0.0

    def step(self, obs: Batch, memory: Array | None, *more: str) -> tuple[Array, ...]:
        """A call that keeps nothing: the actions, the memory for the next step, and any `more` of the `outputs`.

        `memory` is (batch, `card.state`), or None at the start of the episodes.
        """
        feed = self._feed(obs)
        shape = len(next(iter(feed.values()))), self.card.state
        if not self.card.state:
            actions, *rest = self._run(feed, [self._output, *more])
            return actions, np.zeros(shape, np.float32), *rest
        feed[_MEMORY] = np.zeros(shape, np.float32) if memory is None else np.asarray(memory, np.float32)
        if feed[_MEMORY].shape != shape:
            raise UserError(
                f"The policy remembers {len(feed[_MEMORY])} episodes and got a batch of {shape[0]}; call its reset() "
                "before a new batch."
            )
        actions, after, *rest = self._run(feed, [self._output, _NEXT_MEMORY, *more])
        after[~np.isfinite(after).all(axis=1)] = 0.0  # Or one bad reading would spoil every later step.
        return actions, after, *rest

    def _feed(self, obs: Batch) -> dict[str, Array]:
        in_order = obs if isinstance(obs, tuple) else (obs,)
        parts = obs if isinstance(obs, Mapping) else dict(zip(self.inputs, in_order, strict=False))
        feed = {name: np.asarray(parts[name], kind) for name, kind in self._types.items() if name in parts}
        given = {name: part.shape[1:] for name, part in feed.items()}
        if given != self.inputs and not self.accepts(given):
            raise UserError(f"The policy takes batches of {self.inputs} and got {given}; add a leading batch axis.")
        return feed

    def _run(self, feed: Mapping[str, Array], outputs: list[str]) -> list[Array]:
        if not self._one_by_one:
            return self._session.run(outputs, feed)
        rows = (
            dict(zip(feed, row, strict=True)) for row in zip(*(part[:, None] for part in feed.values()), strict=True)
        )
        return [np.concatenate(part) for part in zip(*(self._session.run(outputs, row) for row in rows), strict=True)]

    def accepts(self, shapes: Mapping[str, tuple[int, ...]]) -> bool:
        """Whether these unbatched shapes, by name, supply every input."""
        return all(name in shapes and fits(shape, shapes[name]) for name, shape in self.inputs.items())


def fits(declared: tuple[Any, ...], actual: tuple[int, ...]) -> bool:
    """ONNX gives an axis of free length a name instead of a number."""
    return len(declared) == len(actual) and all(
        want == got or not isinstance(want, int) for want, got in zip(declared, actual, strict=True)
    )


def policy_path(policy: str | Path) -> Path:
    name = str(policy)
    if name.lower().startswith("pretrained:"):
        shipped = {path.stem: path for path in sorted(PRETRAINED.glob("*.onnx"))}
        if (key := name.partition(":")[2].lower()) not in shipped:
            raise unknown("pretrained policy", key, shipped)
        return shipped[key]
    path = Path(policy)
    if not path.is_dir():
        return path
    if not (path / "policy.onnx").exists():
        fix = f"run `trundle export {path}`" if (path / "config.toml").exists() else "give a run folder"
        raise UserError(f"The folder {path} holds no policy.onnx; {fix}.")
    return path / "policy.onnx"


def load_policy(policy: str | Path, threads: int | None = None) -> Policy:
    """Open a run folder, an `.onnx` file or `pretrained:NAME`."""
    return Policy(policy_path(policy), threads)
