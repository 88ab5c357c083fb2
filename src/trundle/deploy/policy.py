"""An exported policy, run by ONNX Runtime."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from trundle.core import threads as thread_setting
from trundle.core.errors import UserError, unknown
from trundle.core.files import check_file
from trundle.core.portable import Array
from trundle.deploy.card import FORMAT, can_read, read_card

METADATA_KEY = "trundle"
PRETRAINED = Path(__file__).parents[1] / "pretrained"

Batch = Array | Mapping[str, Array] | tuple[Array, ...]

_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(uint8)": np.uint8}


class Policy:
    """Maps a batch of observations to actions. Scaling and clipping are inside the file."""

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
        self.inputs = {part.name: tuple(part.shape[1:]) for part in self._session.get_inputs()}
        """Each input's shape, without the batch axis."""
        self._types = {part.name: _TYPES.get(part.type, np.float32) for part in self._session.get_inputs()}
        outputs = {part.name: tuple(part.shape[1:]) for part in self._session.get_outputs()}
        self.outputs = tuple(outputs)
        self._output = "action" if "action" in outputs else next(iter(outputs))
        self.action_shape = outputs[self._output]
        self._one_by_one = any(part.shape[:1] == [1] for part in self._session.get_inputs())

    def __call__(self, obs: Batch) -> Array:
        """(batch, actions) for a batched array, a dict of them by input name, or a tuple of them in order."""
        return self.run(obs, [self._output])[0]

    def run(self, obs: Batch, outputs: list[str]) -> list[Array]:
        """As a call, for any of the file's `outputs`."""
        in_order = obs if isinstance(obs, tuple) else (obs,)
        parts = obs if isinstance(obs, Mapping) else dict(zip(self.inputs, in_order, strict=False))
        feed = {name: np.asarray(parts[name], kind) for name, kind in self._types.items() if name in parts}
        given = {name: part.shape[1:] for name, part in feed.items()}
        if given != self.inputs and not self.accepts(given):
            raise UserError(f"The policy takes batches of {self.inputs} and got {given}; add a leading batch axis.")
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
