"""A GPU, and where there is none an imitation, which finds tensors on the wrong device and nothing else."""

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map


def is_there(tensor):
    return getattr(tensor.untyped_storage(), "imitated", False)


def put_there(tensor):
    tensor.untyped_storage().imitated = True
    return tensor


def is_cuda(value):
    return isinstance(value, torch.device | str) and str(value).startswith("cuda")


class Imitation(TorchFunctionMode):
    """Computes on the CPU, and marks the memory that would lie on the GPU."""

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        leaves = tree_leaves((arguments, keywords))
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        name, there = getattr(function, "__name__", ""), any(map(is_there, tensors))
        if any(map(is_cuda, leaves)) and name not in ("device", "_parse_to"):
            arguments, keywords = tree_map(lambda leaf: "cpu" if is_cuda(leaf) else leaf, (arguments, keywords or {}))
            result = function(*arguments, **keywords)
            return result if is_there(result) else put_there(result.clone())
        result = function(*arguments, **keywords or {})
        if not there or name in ("copy_", "__set__", "_has_compatible_shallow_copy_type"):
            return result
        if name == "__get__":
            return {"device": torch.device("cuda"), "is_cpu": False}.get(function.__self__.__name__, result)
        if name == "cpu":
            return result.clone()
        assert name not in ("numpy", "__array__"), "NumPy cannot read a tensor on the GPU."
        assert all(is_there(one) or not one.dim() for one in tensors), f"{name} got tensors on two devices."
        return tree_map(lambda leaf: put_there(leaf) if isinstance(leaf, torch.Tensor) else leaf, result)


@pytest.fixture(params=["real", "imitated"])
def gpu(request):
    """A context in which the device "cuda" can be used."""
    if request.param == "imitated":
        return Imitation
    if not torch.cuda.is_available():
        pytest.skip("torch finds no GPU")
    return lambda: torch.backends.cudnn.flags(enabled=True, allow_tf32=False)  # Which keeps only 10 bits.


@pytest.fixture
def imitation():
    return Imitation
