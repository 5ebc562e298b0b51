"""Small calls of every fused operator. Each module has calls(), and may have calls_on_950()."""

import dataclasses
import importlib
import pkgutil

import torch
from torch.utils import _pytree


@dataclasses.dataclass
class Call:
    name: str  # such as "npu_rms_norm", "atb::_npu_paged_attention" or "npu_apply_adam.out"
    args: tuple
    kwargs: dict
    host: tuple = ()  # tensors that stay on the CPU

    @property
    def base(self):
        return self.name.rpartition("::")[2].partition(".")[0]

    @property
    def operator(self):
        packet = getattr(getattr(torch.ops, self.name.rpartition("::")[0] or "npu"), self.base)
        return getattr(packet, self.name.partition(".")[2]) if "." in self.name else packet

    def on(self, device):
        """A fresh copy of its arguments."""

        def moved(tensor):
            return tensor if any(tensor is each for each in self.host) else tensor.to(device, copy=True)

        return _pytree.tree_map_only(torch.Tensor, moved, (self.args, self.kwargs))


def call(name, /, *args, host=(), **kwargs):
    return Call(name, args, kwargs, tuple(host))


def half(*shape):
    return torch.randn(shape).half()


def tensors_in(results):
    return [leaf for leaf in _pytree.tree_leaves(results) if isinstance(leaf, torch.Tensor)]


def gather(function="calls"):
    modules = [importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)]
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        return [each for module in modules for each in getattr(module, function, list)()]
