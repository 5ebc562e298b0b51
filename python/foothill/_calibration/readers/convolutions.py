"""Convolutions. The device keeps images and filters in blocks of channels; the plain shapes are recovered."""

import math

from foothill._calibration.readers.cells import (
    MISFIT,
    Kernel,
    Reading,
    Tensor,
    Unusable,
    call,
    inputs_of,
    outputs_of,
    plain,
)

_BLOCKED = {2: "NC1HWC0", 3: "NDC1HWC0"}
_FRACTAL = 16  # filters


def _axes(kernel: Kernel) -> int:
    return 3 if "3d" in kernel.type.lower() else 2


def _operands(kernel: Kernel) -> tuple[Tensor, Tensor, Tensor]:
    """Two inputs and the result. Sizes and a bias have fewer axes."""
    found = [each for each in inputs_of(kernel) if len(each.shape) >= 4][:2] + outputs_of(kernel)[:1]
    if len(found) < 3 or any(len(each.shape) < 4 or 0 in each.shape for each in found):
        raise Unusable(MISFIT)
    return found[0], found[1], found[2]


def _image(tensor: Tensor, axes: int, channels_last: bool) -> Tensor:
    shape = plain(tensor.shape, _BLOCKED[axes])
    if len(shape) != axes + 2:
        raise Unusable(MISFIT)
    return tensor.shaped(shape[0], shape[-1], *shape[1:-1]) if channels_last else tensor.shaped(*shape)


def _window(size: int, axes: int) -> list[int]:
    """Only its size is recorded. It is taken to be as wide as it is high, where it can be."""
    side = next(side for side in range(min(math.isqrt(size), 64), 0, -1) if size % side**2 == 0)
    return [size // side**2, side, side] if axes == 3 else [side, size // side]


def _plain(kernel: Kernel, image: Tensor, weight: Tensor, result: Tensor) -> tuple[Tensor, Tensor, Tensor, int]:
    """The tensors of a forward convolution as PyTorch has them, and its groups."""
    axes = _axes(kernel)
    is_blocked = any("C1HWC0" in each.layout or len(each.shape) == axes + 3 for each in (image, result))
    channels_last = any(each.layout.endswith("HWC") for each in (image, result))
    image, result = (_image(each, axes, channels_last) for each in (image, result))
    channels, filters = image.shape[1], result.shape[1]
    if not is_blocked and "FRACTAL" not in weight.layout:
        shape = weight.shape
        if weight.layout.endswith("HWCN"):
            shape = [shape[-1], shape[-2], *shape[:-2]]
        elif weight.layout.endswith("HWC"):
            shape = [shape[0], shape[-1], *shape[1:-1]]
        return image, weight.shaped(*shape), result, max(1, channels // shape[1])
    # [blocks of channels x window, blocks of a group's filters, 16, a block's channels]
    group_filters = weight.shape[-3] * weight.shape[-2]
    groups = math.ceil(filters / group_filters)
    padded = math.ceil(channels / weight.shape[-1]) * weight.shape[-1] if "C04" not in weight.layout else 4
    window = _window(max(1, weight.elements // (group_filters * padded)), axes)
    # Small groups are merged until they fill a fractal, and nearly all of those are depthwise.
    if groups > 1 and group_filters == _FRACTAL and channels == filters:
        groups = channels
    return image, weight.shaped(filters, max(1, channels // groups), *window), result, groups


def _forward(kernel: Kernel, image: Tensor, weight: Tensor, result: Tensor, **attributes: float) -> Reading:
    last = [each for each in inputs_of(kernel) if each.shape][-1]
    bias = [("bias", last)] if len(last.shape) == 1 else []
    return Reading([call("aten::convolution", [("input", image), ("weight", weight), *bias], [result], attributes)])


def forward(kernel: Kernel) -> Reading:
    image, weight, result, groups = _plain(kernel, *_operands(kernel))
    return _forward(kernel, image, weight, result, groups=groups, transposed=0)


def transposed(kernel: Kernel) -> Reading:
    result, weight, image, groups = _plain(kernel, *reversed(_operands(kernel)))
    return _forward(kernel, image, weight, result, groups=groups, transposed=1)


def backward(kernel: Kernel) -> Reading:
    """Each kernel makes one gradient."""
    other, gradient, result = _operands(kernel)
    of_weight = "filter" in kernel.type.lower()
    image, weight = (other, result) if of_weight else (result, other)
    image, weight, gradient, groups = _plain(kernel, image, weight, gradient)
    inputs = [("grad_output", gradient), ("input", image), ("weight", weight)]
    attributes = {"groups": groups, "transposed": 0, "output_mask": 2 if of_weight else 1}
    return Reading([call("aten::convolution_backward", inputs, [weight if of_weight else image], attributes)])
