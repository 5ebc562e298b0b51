"""Keeps the weights of most blocks in pinned host memory, and fetches each while earlier blocks compute.

Device memory is taken and given back on the stream that computes, and a copy is ordered both after the taking and
before the use. So whichever block of memory the allocator hands out, nothing races.
"""

import collections
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from foothill._install.environment import skips_values

npu: Any = torch.get_device_module("npu")


def _tensors(module: nn.Module) -> list[Tensor]:
    return [*module.parameters(), *module.buffers()]


def _storage_id(tensor: Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def _bytes_of(storage: torch.UntypedStorage) -> Tensor:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)


class _Weight:
    """One storage, and the tensors that view it."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self._tensors = tensors
        self.storage = tensors[0].untyped_storage()
        self._host = torch.empty(self.storage.nbytes(), dtype=torch.uint8, device="cpu", pin_memory=True)
        if not skips_values():  # or a model that is too large for this host would fill it after all
            self._host.copy_(_bytes_of(self.storage))
        if self.storage.device.type != "npu":
            self.storage = torch.empty_like(self._host, device="npu").untyped_storage()
            for tensor in tensors:
                view = torch.empty(0, dtype=tensor.dtype, device="npu")
                tensor.data = view.set_(self.storage, tensor.storage_offset(), tensor.shape, tensor.stride())
        self.storage.resize_(0)
        self._versions = self._count()

    def _count(self) -> list[int]:
        return [tensor._version for tensor in self._tensors if not tensor.is_inference()]

    def allocate(self) -> None:
        self.storage.resize_(self._host.numel())

    def upload(self) -> None:
        _bytes_of(self.storage).copy_(self._host, non_blocking=True)

    def release(self, training: bool) -> None:
        # Batch norm updates its statistics without counting that as a change.
        if self._count() != self._versions or (training and not isinstance(self._tensors[0], nn.Parameter)):
            self._host.copy_(_bytes_of(self.storage), non_blocking=True)
            self._versions = self._count()
        self.storage.resize_(0)


class Offload:
    """The first `resident` blocks stay on the device, and as many are fetched ahead."""

    def __init__(self, model: nn.Module, blocks: Sequence[nn.Module], resident: int) -> None:
        self._blocks, self._ahead = blocks, resident
        self.stream = npu.Stream()
        self.arrivals = [npu.Event() for _ in blocks]
        self._fetched: dict[int, Any] = {}  # the stream whose memory the weights are in
        self._weights = {
            index: [_Weight(tensors) for tensors in groups]
            for index, groups in enumerate(_private_storages(model, blocks))
            if index >= resident
        }
        for index, block in enumerate(blocks):
            block.register_forward_pre_hook(functools.partial(self._before, index), prepend=True)
            block.register_forward_hook(functools.partial(self._after, index), always_call=True)

    def _before(self, index: int, *_: object) -> None:
        # A cache may skip blocks, so go by what is there and not by what should have run.
        window = range(index, index + self._ahead + 1)
        for stale in self._fetched.keys() - set(window):
            self._release(stale)
        for wanted in window:
            if wanted in self._weights and wanted not in self._fetched:
                self._fetch(wanted)
        if index in self._fetched:
            npu.current_stream().wait_event(self.arrivals[index])

    def _after(self, index: int, *_: object) -> None:
        if index in self._fetched:
            self._release(index)

    def _fetch(self, index: int) -> None:
        for weight in self._weights[index]:
            weight.allocate()
        compute = npu.current_stream()
        self.stream.wait_stream(compute)
        with npu.stream(self.stream):
            for weight in self._weights[index]:
                weight.upload()
        self.stream.record_event(self.arrivals[index])
        self._fetched[index] = compute

    def _release(self, index: int) -> None:
        owner = self._fetched.pop(index)
        npu.current_stream().wait_event(self.arrivals[index])
        for weight in self._weights[index]:
            weight.release(self._blocks[index].training)
        if owner != npu.current_stream():
            owner.wait_stream(npu.current_stream())


def _private_storages(model: nn.Module, blocks: Sequence[nn.Module]) -> list[list[list[Tensor]]]:
    """For each block, its tensors by storage, except where anything outside the block uses that storage too."""

    def uses(module: nn.Module) -> collections.Counter[int]:
        named = itertools.chain(
            module.named_parameters(remove_duplicate=False), module.named_buffers(remove_duplicate=False)
        )
        return collections.Counter(_storage_id(tensor) for _, tensor in named)

    everywhere = uses(model) | uses(nn.ModuleList(blocks))
    found = []
    for block in blocks:
        own, groups = uses(block), collections.defaultdict(list)
        for tensor in _tensors(block):
            if tensor.numel() > 0 and own[_storage_id(tensor)] == everywhere[_storage_id(tensor)]:
                groups[_storage_id(tensor)].append(tensor)
        found.append(list(groups.values()))
    return found
