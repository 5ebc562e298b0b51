"""The device packs sequences without dropping their padding: the data has a row for each step of each sequence."""

from typing import Any

import torch
from torch import Tensor

from foothill._device import pitfalls
from foothill._ops.registry import follows_device

_aten = torch.ops.aten
_library = torch.library.Library("aten", "IMPL")


def _real_rows(data: Tensor, batch_sizes: Tensor) -> Tensor | None:
    """None where the data has no padding."""
    batch = int(batch_sizes[0])
    real = (torch.arange(batch, device="cpu") < batch_sizes[:, None]).flatten()
    return None if len(data) != len(real) or real.all() else real.nonzero()[:, 0].to(data.device)


def _spread(rows: Tensor, places: Tensor, count: int) -> Tensor:
    return rows.new_zeros((count, *rows.shape[1:])).index_copy(0, places, rows)


def _pack(padded: Tensor, lengths: Tensor, batch_first: bool) -> tuple[Tensor, Tensor]:
    steps = padded.transpose(0, 1) if batch_first else padded
    # The CPU checks the lengths, and finds the rows.
    numbered = torch.arange(steps.shape[:2].numel(), device="cpu").view(steps.shape[:2])
    rows, batch_sizes = _aten._pack_padded_sequence(numbered, lengths, False)
    data = steps[: len(batch_sizes)].flatten(0, 1).clone(memory_format=torch.contiguous_format)
    if len(rows) == len(data):
        return data, batch_sizes
    pitfalls.note("padded-packing", "aten::_pack_padded_sequence")
    return data if follows_device() else data.index_select(0, rows.to(data.device)), batch_sizes


def _pad(data: Tensor, batch_sizes: Tensor, *options: Any) -> Any:
    places = _real_rows(data, batch_sizes)
    packed = data if places is None else data.index_select(0, places)
    return _aten._pad_packed_sequence.default.decompose(packed, batch_sizes, *options)


def _serve_recurrent(op: Any) -> None:
    def run(data: Tensor, batch_sizes: Tensor, *options: Any) -> Any:
        places = _real_rows(data, batch_sizes)
        if places is None:
            return op.decompose(data, batch_sizes, *options)
        output, *states = op.decompose(data.index_select(0, places), batch_sizes, *options)
        return _spread(output, places, len(data)), *states

    _serve(op, run)


def _serve(op: Any, function: Any) -> None:
    for key in ("AutogradPrivateUse1", "PrivateUse1"):  # inference mode skips the first
        _library.impl(op, function, key)


_serve(_aten._pack_padded_sequence.default, _pack)
_serve(_aten._pad_packed_sequence.default, _pad)
for _op in (_aten.lstm.data, _aten.gru.data, _aten.rnn_tanh.data, _aten.rnn_relu.data):
    _serve_recurrent(_op)
