"""The launches with which diffusers' autoencoders turn latents into pixels, without tiling."""

from foothill._denoising import attention
from foothill._denoising.tape import FLOAT, Tape, Tensor

_LATENT_CHANNELS = 16
_PART = "convolutions"


def _convolved(tape: Tape, x: Tensor, channels: int, *taps: int, frames: int | None = None) -> Tensor:
    inputs = {"input": x, "weight": tape.weight(channels, x.shape[1], *taps), "bias": tape.weight(channels)}
    result = tape.empty(x.shape[0], channels, *([frames] if frames else []), *x.shape[-2:])
    return tape.launch("aten::convolution", inputs, result, _PART)


def _attended(tape: Tape, x: Tensor) -> Tensor:
    batch, channels, *_, height, width = x.shape
    flat = x.view(batch, channels, height, width)
    tensors = [_convolved(tape, flat, channels, 1, 1).view(batch, height * width, 1, channels) for _ in range(3)]
    found = _convolved(tape, attention.dense(tape, tensors).view(*flat.shape), channels, 1, 1)
    return tape.apply("add", x, found.view(*x.shape))


def _doubled(tape: Tape, x: Tensor, channels: int) -> Tensor:
    *rest, height, width = x.shape
    large = tape.apply("upsample_nearest2d", x, like=tape.empty(*rest, 2 * height, 2 * width, dtype=x.dtype))
    return _convolved(tape, tape.cast(large), channels, 3, 3)


def of_images(tape: Tape, batch: int, frames: int, height: int, width: int) -> None:
    """AutoencoderKL, as FLUX has it."""

    def layer(x: Tensor, channels: int) -> Tensor:
        return _convolved(tape, tape.apply("silu", tape.apply("native_group_norm", x)), channels, 3, 3)

    def residual(x: Tensor, channels: int) -> Tensor:
        change = layer(layer(x, channels), channels)
        return tape.apply(
            "div", tape.apply("add", x if x.shape[1] == channels else _convolved(tape, x, channels, 1, 1), change)
        )

    x = _convolved(tape, tape.empty(batch, _LATENT_CHANNELS, height, width), 512, 3, 3)
    x = residual(_attended(tape, residual(x, 512)), 512)
    for channels in (512, 512, 256, 128):
        for _ in range(3):
            x = residual(x, channels)
        x = _doubled(tape, x, channels) if channels > 128 else layer(x, 3)


class _Causal:
    """One latent frame through Wan's decoder. Each convolution keeps its last two frames for the next."""

    def __init__(self, tape: Tape, is_first: bool) -> None:
        self._tape, self._is_first = tape, is_first
        self._kept: list[Tensor] = []

    def _convolved(self, x: Tensor, channels: int, side: int = 3) -> Tensor:
        tape, (batch, depth, frames, height, width) = self._tape, x.shape
        self._kept.append(tape.apply("clone", x.view(batch, depth, min(2, frames), height, width)))
        if not self._is_first:
            x = tape.join([tape.empty(batch, depth, 2, height, width), x], 2)
        padded = tape.apply("constant_pad_nd", x, like=tape.empty(batch, depth, frames + 2, height, width))
        return _convolved(tape, padded, channels, 3, side, side, frames=frames)

    def _layer(self, x: Tensor, channels: int) -> Tensor:
        tape, wide = self._tape, self._tape.cast(x, FLOAT)
        norms = tape.apply("linalg_vector_norm", wide, like=tape.empty(x.shape[0], 1, *x.shape[2:], dtype=FLOAT))
        x = tape.cast(tape.apply("div", wide, norms))
        del wide
        for op in ("mul", "mul", "add", "silu"):
            x = tape.apply(op, x)
        return self._convolved(x, channels)

    def _residual(self, x: Tensor, channels: int) -> Tensor:
        same = x if x.shape[1] == channels else _convolved(self._tape, x, channels, 1, 1, 1, frames=x.shape[2])
        return self._tape.apply("add", same, self._layer(self._layer(x, channels), channels))

    def decode(self, x: Tensor) -> None:
        tape = self._tape
        x = self._residual(_attended(tape, self._residual(self._convolved(x, 384), 384)), 384)
        for channels in (384, 384, 192, 96):
            for _ in range(3):
                x = self._residual(x, channels)
            batch, _, frames, height, width = x.shape
            if channels == 384 and not self._is_first:
                x, frames = tape.apply("stack", self._convolved(x, 2 * channels, 1)), 2 * frames
            if channels > 96:
                x = _doubled(tape, tape.cast(x.view(batch * frames, channels, height, width), FLOAT), channels // 2)
                x = x.view(batch, channels // 2, frames, 2 * height, 2 * width)
        self._layer(x, 3)


def of_videos(tape: Tape, batch: int, frames: int, height: int, width: int) -> None:
    """Wan 2.1's, which Wan 2.2's larger models and Qwen-Image have too."""
    for is_first, times in ((True, 1), (False, frames - 1)):
        if times:
            with tape.repeated(times):
                _Causal(tape, is_first).decode(tape.empty(batch, _LATENT_CHANNELS, 1, height, width))
