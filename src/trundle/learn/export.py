"""An actor as one ONNX graph: input scaling, network and action bounds."""

import copy
import logging
import warnings

import onnx
import torch
from torch import Tensor, nn

from trundle.learn.models.memory import MEMORY, NEXT_MEMORY, RecurrentActor
from trundle.learn.models.networks import ActorBase, log_probability
from trundle.learn.spaces import is_picture

OPSET = 18
IR_VERSION = 8
"""The oldest that holds this opset. The exporter's own would need ONNX Runtime 1.18."""


class _Exported(nn.Module):
    def __init__(self, actor: ActorBase, stochastic: bool, log_prob: bool) -> None:
        super().__init__()
        self.actor, self.stochastic, self.log_prob = actor, stochastic, log_prob

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        raw = dict(zip(self.actor.spaces, inputs, strict=False))
        if isinstance(self.actor, RecurrentActor):
            mean, log_std, *state = self.actor.step(self.actor.inputs(raw), inputs[-1])
        else:
            (mean, log_std), state = self.actor.distribution(raw), []
        if self.actor.is_discrete:
            sample = mean - (-torch.rand_like(mean).log()).log() if self.stochastic else mean
            chosen = mean.log_softmax(dim=1).gather(1, sample.argmax(dim=1, keepdim=True))[:, 0]
            return self.actor.command(sample), *[chosen][: self.log_prob], *state
        noise = torch.randn_like(mean) if self.stochastic else torch.zeros_like(mean)
        sample = mean + log_std.exp() * noise if self.stochastic else mean
        action = self.actor.command(sample)
        if not self.log_prob:
            return action, *state
        return action, log_probability(noise, log_std, sample if self.actor.squash else None), *state


def to_onnx(actor: ActorBase, stochastic: bool = False, log_prob: bool = False) -> onnx.ModelProto:
    """Inputs are named as in `actor.spaces` and batched. Outputs are `action` and, if asked, `logprob`.

    A recurrent actor has one more of each, `MEMORY` and `NEXT_MEMORY`.
    """
    module = _Exported(copy.deepcopy(actor).cpu(), stochastic, log_prob).eval()
    examples = tuple(
        torch.zeros(2, *space.shape, dtype=torch.uint8 if is_picture(space) else torch.float32)
        for space in actor.spaces.values()
    )
    if isinstance(actor, RecurrentActor):
        examples += (torch.zeros(2, actor.gru.size),)
        return trace(module, examples, [*actor.spaces, MEMORY], log_prob, NEXT_MEMORY)
    return trace(module, examples, list(actor.spaces), log_prob)


def trace(
    module: nn.Module, examples: tuple[Tensor, ...], names: list[str], log_prob: bool, *more_outputs: str
) -> onnx.ModelProto:
    """A module that takes `*inputs` as a graph for any batch size. `examples` are batches of 2."""
    batch = torch.export.Dim("batch")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The exporter warns of its own internals.
        program = torch.onnx.export(
            module,
            examples,
            input_names=names,
            output_names=[*["action", "logprob"][: 1 + log_prob], *more_outputs],
            dynamic_shapes=(tuple({0: batch} for _ in examples),),
            opset_version=OPSET,
            verbose=False,
        )
    return tidy_model(program)


def tidy_model(program: torch.onnx.ONNXProgram | None) -> onnx.ModelProto:
    """What the exporter made, as an older ONNX Runtime can load it and as it may be published."""
    assert program is not None
    model = program.model_proto
    model.ir_version = IR_VERSION
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")  # Stack traces, with the paths of whoever exported.
    return model
