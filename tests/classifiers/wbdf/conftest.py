"""A CUDA device: the real one, or else the CPU under CUDA's rules on where tensors may meet."""

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from kgml.classifiers.wbdf.world import World

CUDA = torch.device("cuda", 0)
MAY_MIX = {"copy_", "_has_compatible_shallow_copy_type", "__set__", "view_as", "expand_as"}


def _memory(tensor):
    return tensor if tensor.is_sparse else tensor.untyped_storage()


def _is_moved(tensor):
    return getattr(_memory(tensor), "is_moved", False)


def _tensors(*trees):
    return [leaf for leaf in tree_leaves(trees) if isinstance(leaf, torch.Tensor)]


def _names_cuda(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


class StandIn(TorchFunctionMode):
    """Marks the memory that was sent to the GPU. It knows nothing of CUDA's kernels."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        if name in ("device", "_parse_to"):  # these only describe a device
            return function(*args, **kwargs)
        given = _tensors(args, kwargs)
        moved = any(map(_is_moved, given))
        if moved and function == torch.Tensor.device.__get__:
            return CUDA
        if moved and name in ("numpy", "__array__"):
            raise TypeError("NumPy cannot read a tensor on the GPU")
        places = [*args, kwargs.get("device")]
        if name == "cpu" or any(isinstance(x, torch.device) and x.type == "cpu" for x in places):
            result = function(*args, **kwargs)
            return result.clone() if moved else result
        sent = any(map(_names_cuda, places))
        if name == "to":
            moved = sent or _is_moved(given[-1])
        elif name in ("copy_", "__getitem__") and _is_moved(args[0]):
            pass
        elif name == "copy_":
            moved = False
        elif moved and name not in MAY_MIX and any(t.ndim and not _is_moved(t) for t in given):
            raise RuntimeError(f"{name} was given tensors on two devices")
        args, kwargs = tree_map(lambda x: "cpu" if _names_cuda(x) else x, (args, kwargs))
        result = function(*args, **kwargs)
        if name == "to" and moved != _is_moved(result):
            result = result.clone()
        for tensor in _tensors(result) if moved or sent else ():
            _memory(tensor).is_moved = True
        return result


@pytest.fixture
def cuda(monkeypatch):
    if torch.cuda.is_available():
        yield
        return
    generator = torch.default_generator
    monkeypatch.setattr(World, "half", False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
    monkeypatch.setattr(torch.cuda, "default_generators", (generator,))
    monkeypatch.setattr(torch.cuda, "get_rng_state", lambda *_: generator.get_state())
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda state, _: generator.set_state(state))
    with StandIn():
        yield
