"""What the vendor's attention operators share: layouts, lengths, masks and their traps."""

import dataclasses
import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from foothill._ops.kernels import FLOATS, leaves_undefined, native
from foothill._ops.registry import in_launch, is_known, require, trap, unbuilt

UNLIMITED = 2147483647
PATTERN = (2048, 2048)  # the mask of sparse modes 2 to 4
_CORNER = [False, True, False, False]  # its first two rows and columns
_MASKED_KEYS = 512  # in paged decoding, a mask that all sequences share reaches no further

Span = tuple[int, int]  # first row, rows


def as_heads(tensor: Tensor, layout: str, heads: int, name: str) -> Tensor:
    """A view as [batch, heads, sequence, size]. Packed tokens are a batch of one."""
    require(tensor.dim() == len(layout), "{} must have the layout {}, but has shape {}", name, layout, tensor.shape)
    if "H" in layout:
        require(
            heads > 0 and tensor.shape[-1] % heads == 0,
            "{} of shape {} does not split into {} heads",
            name,
            tensor.shape,
            heads,
        )
        tensor, layout = tensor.unflatten(-1, (heads, tensor.shape[-1] // heads)), layout.replace("H", "ND")
    if "B" not in layout:
        tensor, layout = tensor[None], "B" + layout.replace("T", "S")
    view = tensor.permute([layout.index(letter) for letter in "BNSD"])
    require(view.shape[1] == heads, "{} of shape {} does not have {} heads", name, tensor.shape, heads)
    return view


def count_heads(tensor: Tensor, layout: str, head_size: int) -> int:
    require(
        tensor.dim() == len(layout) and head_size > 0, "expected the layout {}, but got shape {}", layout, tensor.shape
    )
    return tensor.shape[-1] // head_size if "H" in layout else tensor.shape[layout.index("N")]


def listed(lengths: Tensor | Sequence[int], total: int, are_totals: bool = False) -> list[int]:
    """Lengths that a run without values does not know are taken to be equal parts of the total."""
    if not isinstance(lengths, Tensor):
        return list(lengths)
    require(lengths.dim() == 1 and not lengths.is_floating_point(), "lengths must be a 1-D tensor of integers")
    if is_known(lengths):
        return lengths.tolist()
    return [total // len(lengths) * (index + 1 if are_totals else 1) for index in range(len(lengths))]


def packed_spans(totals: Sequence[int] | None, name: str) -> list[Span]:
    require(totals, "a packed layout needs {}", name)
    return [(start, end - start) for start, end in itertools.pairwise([0, *(totals or ())])]


def spans_of(lengths: Sequence[int]) -> list[Span]:
    """Of sequences that follow one another."""
    return list(zip(itertools.accumulate(lengths, initial=0), lengths, strict=False))


def batch_spans(lengths: Sequence[int] | None, count: int, full: int, name: str) -> list[Span]:
    lengths = lengths or [full]
    require(len(lengths) == 1 or len(lengths) >= count, "{} has {} lengths for {} sequences", name, len(lengths), count)
    return [(0, length) for length in ([lengths[0]] * count if len(lengths) == 1 else lengths[:count])]


def empty_in(layout: str, model: Tensor, size: int, dtype: torch.dtype) -> Tensor:
    """With the batch, heads and sequence of the model."""
    batch, heads, rows, _ = model.shape
    sizes = {"B": batch, "N": heads, "S": rows, "T": rows, "D": size, "H": heads * size}
    return model.new_empty([sizes[letter] for letter in layout], dtype=dtype)


def merged(outputs: Sequence[Tensor], log_sums: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Attention over all keys, from that over parts of them. A part without keys has a sum of either infinity."""
    parts = torch.stack(list(log_sums)).nan_to_num(math.nan, -math.inf, -math.inf)
    total = parts.logsumexp(0)
    terms = torch.stack(list(outputs)) * (parts - total).exp()[..., None]
    return terms.masked_fill(parts.isneginf()[..., None], 0).sum(0).to(outputs[0].dtype), total


@dataclasses.dataclass
class Attention:
    """Tensors are [batch, heads, sequence, size]."""

    op: str
    query: Tensor
    key: Tensor
    value: Tensor
    scale: float
    mask: Tensor | None
    sparse_mode: int
    band: tuple[int, int]  # tokens before and after
    queries: list[Span] = dataclasses.field(default_factory=list)
    keys: list[Span] = dataclasses.field(default_factory=list)
    mask_may_be_larger: bool = True  # than the longest sequence
    bias: Tensor | None = None
    bias_scale: float = 1.0
    kept: Tensor | None = None
    kept_scale: float = 1.0
    block_table: Tensor | None = None
    query_rope: Tensor | None = None
    key_rope: Tensor | None = None
    sink: Tensor | None = None  # for each head, one more score, which has no value
    banded: int | None = None  # a sequence that takes sparse mode 4, whatever the others do
    is_causal: bool = False  # as in sparse mode 3, though there is no mask
    largest_head: int = 768

    def __post_init__(self) -> None:
        unbuilt(sparse_mode=self.sparse_mode not in range(5))
        dtypes = [tensor.dtype for tensor in (self.query, self.key, self.value)]
        require(
            len(set(dtypes)) == 1 and dtypes[0] in FLOATS,
            "query, key and value must share a floating dtype, but have {}",
            dtypes,
        )
        if self.mask is not None:
            require(
                2 <= self.mask.dim() <= 4, "atten_mask must have 2 to 4 dimensions, but has shape {}", self.mask.shape
            )
            require(self.mask.element_size() == 1, "atten_mask must be bool, int8 or uint8, but is {}", self.mask.dtype)

    def empty_result(self, layout: str, dtype: torch.dtype | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """The output in the layout, and the softmax's maximum and sum as [batch, heads, sequence]."""
        output = empty_in(layout, self.query, self.value.shape[3], dtype or self.query.dtype)
        row_max = self.query.new_zeros(self.query.shape[:3], dtype=torch.float32)
        return output, row_max, torch.ones_like(row_max)

    def forward(self, layout: str, dtype: torch.dtype | None = None) -> tuple[Tensor, Tensor, Tensor]:
        self._check_mask()
        output, row_max, row_sum = self.empty_result(layout, dtype if self.sink is None else torch.float32)
        if self._is_padded():
            output.zero_()
        by_head = as_heads(output, layout, self.query.shape[1], "the output")
        self.run(by_head, row_max, row_sum)
        if self.sink is not None:
            require(
                self.sink.shape == by_head.shape[1:2], "a sink has one score for each head, not {}", self.sink.shape
            )
            sink = self.sink.float()[:, None]
            largest = row_max.maximum(sink)
            own = row_sum * (row_max - largest).exp()
            row_max, row_sum = largest, own + (sink - largest).exp()
            by_head *= (own / row_sum)[..., None]
        self._note_traps(row_sum)
        if in_launch() and is_known(row_sum) and (self._is_padded() or (row_sum == 0).any()):
            marks = torch.empty_like(output, dtype=torch.bool)
            as_heads(marks, layout, self.query.shape[1], "the output").copy_(self._undefined_rows(row_sum)[..., None])
            leaves_undefined(0, marks)
        return output.to(dtype or self.query.dtype), row_max, row_sum

    def log_sum(self, row_max: Tensor, row_sum: Tensor) -> Tensor:
        """The device gives +inf to a row without keys."""
        unseeing = row_sum == 0
        if self._is_padded():
            unseeing |= self._undefined_rows(row_sum)
        return (row_max + row_sum.log()).masked_fill_(unseeing, math.inf)

    def _is_padded(self) -> bool:
        return sum(rows for _, rows in self.queries) != self.query.shape[0] * self.query.shape[2]

    def _undefined_rows(self, row_sum: Tensor) -> Tensor:
        """Padding, and rows that a mask hides in full. A sequence without keys gives zeros."""
        rows = torch.ones_like(row_sum, dtype=torch.bool)
        for index, ((first, count), (_, keys)) in enumerate(zip(self.queries, self.keys, strict=True)):
            own = (index if rows.shape[0] > 1 else 0, slice(None), slice(first, first + count))
            rows[own] = (row_sum[own] == 0) & (keys > 0)
        return rows

    def run(self, *tensors: Tensor) -> None:
        require(
            len(self.queries) == len(self.keys),
            "there are {} query lengths but {} key lengths",
            len(self.queries),
            len(self.keys),
        )
        numbers = [
            n
            for index, (query, key) in enumerate(zip(self.queries, self.keys, strict=True))
            for n in (*query, *key, *self._band(4 if index == self.banded else self.sparse_mode, key[1] - query[1]))
        ]
        bias = None if self.bias is None else self.per_sequence(self.bias)
        inputs = [self.query, self.key, self.value, *tensors]
        extras = self.kept, self.kept_scale, self.block_table, self.query_rope, self.key_rope
        native.attention(
            inputs, numbers, self.scale, self._applied_mask(), bias, self.bias_scale, *extras, None, [1, 1]
        )

    def _band(self, mode: int, surplus: int) -> tuple[int, int]:
        before, after = self.band
        bands = {2: (-UNLIMITED, 0), 3: (-UNLIMITED, surplus), 4: (surplus - before, surplus + after)}
        if self.is_causal:
            return bands[3]
        return bands[mode] if self.mask is not None and mode in bands else (-UNLIMITED, UNLIMITED)

    def longest(self) -> tuple[int, int]:
        return max((rows for _, rows in self.queries), default=0), max((rows for _, rows in self.keys), default=0)

    def per_sequence(self, plane: Tensor) -> Tensor:
        if plane.dim() == 2:  # in decoding, its rows are the sequences
            decoding = self.longest()[0] == 1 and plane.shape[0] == len(self.queries)
            return plane[:, None, None] if decoding else plane[None, None]
        return plane[:, None] if plane.dim() == 3 else plane

    def _applied_mask(self) -> Tensor | None:
        return None if self.mask is None or self.sparse_mode >= 2 else self.per_sequence(self.mask)

    def _check_mask(self) -> None:
        mask = self._applied_mask()
        if mask is None:
            return
        needed = (len(self.queries), self.query.shape[1], *self.longest())
        if not self.mask_may_be_larger and self.mask is not None:
            batch, heads, *plane = needed
            taken = [[*start, *plane] for start in ([], [1, 1], [batch, 1], [batch, heads])]
            given = list(self.mask.shape)
            trap("attention-mask", self.op, lambda: given not in taken, f"atten_mask is {given}")
        sizes = enumerate(zip(mask.shape, needed, strict=True))
        fits = all(
            size in (1, wanted) or (self.mask_may_be_larger and dim > 1 and size > wanted)
            for dim, (size, wanted) in sizes
        )
        trap("mask-shape", self.op, lambda: not fits)
        require(fits, "atten_mask {} does not fit [batch, heads, queries, keys] = {}", mask.shape, list(needed))

    def _note_traps(self, row_sum: Tensor) -> None:
        rows, columns = self.longest()
        trap("attention-scale", self.op, lambda: self.scale == 1 and self.query.shape[3] > 1)
        trap("head-size", self.op, lambda: self.query.shape[3] > self.largest_head, f"it takes {self.largest_head}")
        trap(
            "fully-hidden-row",
            self.op,
            lambda: (row_sum == 0).any() and (self._undefined_rows(row_sum) & (row_sum == 0)).any(),
        )
        if self.mask is None:
            trap(
                "sparse-mode-without-mask",
                self.op,
                lambda: self.sparse_mode >= 2 and (rows > 1 or self.sparse_mode != 3),
            )
        elif self.sparse_mode >= 2:
            corner = self.mask[..., :2, :2].ne(0).flatten()[:4].tolist() if is_known(self.mask) else _CORNER
            trap("mask-polarity", self.op, lambda: corner[:1] == [True])
            is_pattern = self.mask.shape[-2:] == PATTERN and (corner[0] or corner == _CORNER)
            trap("mask-shape", self.op, lambda: not is_pattern)
        elif rows > 1:
            hidden = self.per_sequence(self.mask)[..., :rows, :columns].ne(0)
            trap("mask-shape", self.op, lambda: self.mask_may_be_larger and hidden.shape[-2:] != (rows, columns))
            trap(
                "mask-polarity",
                self.op,
                lambda: rows <= columns and hidden.expand(-1, -1, rows, columns).diagonal(columns - rows, 2, 3).all(),
            )
            before, after = self.band
            if self.sparse_mode == 0 and (before < rows or after < columns):
                trap(
                    "mask-outside-band",
                    self.op,
                    lambda: (~hidden).triu(after + 1).any() or (~hidden).tril(-before - 1).any(),
                )
        elif self.block_table is not None and self.mask.shape[:-1] == (1, 1, 1):
            detail = f"in paged decoding a mask of [1, 1, 1, keys] is ignored past key {_MASKED_KEYS}"
            trap("mask-shape", self.op, self.mask[..., _MASKED_KEYS:columns].any, detail)
