"""The devices' random number generators."""

from collections.abc import Iterable

import torch

from foothill._device import backend, machine
from torch_npu.npu.utils import Device, checked_index, device_count

__all__ = [
    "default_generators",
    "get_rng_state",
    "get_rng_state_all",
    "initial_seed",
    "manual_seed",
    "manual_seed_all",
    "seed",
    "seed_all",
    "set_rng_state",
    "set_rng_state_all",
]

# Of all the server's devices, since a program may yet choose which it sees.
default_generators: tuple[torch.Generator, ...] = tuple(map(backend.default_generator, range(machine.settings.devices)))


def _generator(device: Device = None) -> torch.Generator:
    return default_generators[checked_index(device)]


def get_rng_state(device: Device = "npu") -> torch.Tensor:
    return _generator(device).get_state()


def get_rng_state_all() -> list[torch.Tensor]:
    return [generator.get_state() for generator in default_generators[: device_count()]]


def set_rng_state(new_state: torch.Tensor, device: Device = "npu") -> None:
    _generator(device).set_state(new_state)


def set_rng_state_all(new_states: Iterable[torch.Tensor]) -> None:
    for index, state in enumerate(new_states):
        set_rng_state(state, index)


def manual_seed(seed: int) -> None:
    if default_generators:
        _generator().manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    for generator in default_generators:
        generator.manual_seed(int(seed))


def seed() -> None:
    if default_generators:
        _generator().seed()


def seed_all() -> None:
    if default_generators:
        manual_seed_all(default_generators[0].seed())


def initial_seed() -> int:
    return _generator().initial_seed()
