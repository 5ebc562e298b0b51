"""The devices' random number generators."""

from collections.abc import Iterable

import torch

from foothill._device import backend, machine
from torch_npu.npu._host_calls import call_in_order
from torch_npu.npu.utils import Device, checked_index, device_count

__all__ = [
    "_get_rng_state_offset",
    "_set_rng_state_offset",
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
    """In a capture, the result is filled anew at each replay, since that is when random numbers are drawn."""
    generator = _generator(device)
    state = generator.get_state()
    if backend.capturing():
        call_in_order(lambda: state.copy_(generator.get_state()))
    return state


def get_rng_state_all() -> list[torch.Tensor]:
    return [get_rng_state(index) for index in range(device_count())]


def set_rng_state(new_state: torch.Tensor, device: Device = "npu") -> None:
    generator = _generator(device)
    if backend.capturing():
        generator.clone_state().set_state(new_state)  # a bad state is refused now
        call_in_order(lambda: generator.set_state(new_state))
    else:
        generator.set_state(new_state)


def set_rng_state_all(new_states: Iterable[torch.Tensor]) -> None:
    for index, state in enumerate(new_states):
        set_rng_state(state, index)


def _get_rng_state_offset(device: Device = "npu") -> int:
    return _generator(device).get_offset()


def _set_rng_state_offset(offset: int, device: Device = "npu") -> None:
    _generator(device).set_offset(offset)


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
