"""A pass of FLUX, Qwen-Image or HunyuanVideo, whose blocks attend over the picture and the text together."""

import functools
import math

from foothill._denoising import attention
from foothill._denoising.layers import ENDS, MLP, PROJECTIONS, Layers, Streams
from foothill._denoising.tape import FLOAT, Tensor

_ANGLE_LAUNCHES = 36  # where a pass makes its rotary angles anew
# What HunyuanVideo 1.5 adds to the text: glyphs from ByT5, and a first frame, which is zeros if there is none.
_GLYPH_TOKENS, _GLYPH_SIZE, _IMAGE_TOKENS = 256, 2048, 729


class _Blocks:
    def __init__(self, net: Layers, time: Tensor, angles: Tensor, dense_tokens: int) -> None:
        self._net, self._time, self._angles, self._dense_tokens = net, time, angles, dense_tokens

    def _projected(self, x: Tensor, is_rotated: bool) -> list[Tensor]:
        net = self._net
        *normed, value = (net.heads(net.linear(x, net.model.hidden, PROJECTIONS)) for _ in range(3))
        normed = [net.rms_norm(each) for each in normed]
        return [*(net.rotated(each, self._angles) if is_rotated else each for each in normed), value]

    def _attention(self, picture: Tensor, text: Tensor) -> Streams:
        net, rotates = self._net, self._net.model.family.rotates
        apart = self._projected(picture, rotates != "joined"), self._projected(text, rotates == "each")
        joined = [net.tape.join(pair) for pair in zip(*apart, strict=True)]
        if rotates == "joined":
            joined[:2] = (net.rotated(each, self._angles) for each in joined[:2])
        found = net.attend(joined, self._dense_tokens)
        return tuple(net.linear(found.view(*each.shape), net.model.hidden, PROJECTIONS) for each in (picture, text))

    def _clipped(self, x: Tensor) -> Tensor:
        return self._net.tape.apply("clamp", x) if x.dtype == "float16" else x

    def of_two_streams(self, *streams: Tensor) -> Streams:
        net, tape = self._net, self._net.tape
        tape.views(99 if net.model.family.rotary == "complex" else 91)
        factors = [net.modulation(self._time, 6) for _ in streams]
        if net.model.times_each_token:  # the sources' tokens have a time of their own
            for _ in range(6):
                factors[0] = tape.apply("where", self._time, self._time, like=tape.empty(*streams[0].shape))
        normed = list(map(net.modulated, streams, factors))
        changes = net.cached_attention(self._attention, *normed)
        results = []
        for x, change, by in zip(streams, changes, factors, strict=True):
            x = net.gated(x, change, by)
            results.append(net.gated(x, net.mlp(net.modulated(x, by), net.model.mlp_size), by))
        return results[0], self._clipped(results[1])

    def of_one_stream(self, *streams: Tensor) -> Streams:
        net, tape = self._net, self._net.tape

        def attend(normed: Tensor) -> Streams:
            if net.model.family.rotates == "joined":
                return (net.attend(self._projected(normed, True), self._dense_tokens),)
            tensors = self._projected(tape.join(streams), True)  # it parts the streams and joins them again
            tensors[:2] = (tape.apply("cat", each) for each in tensors[:2])
            return (tape.apply("cat", net.attend(tensors, self._dense_tokens)),)

        tape.views(48)
        x, by = tape.join(streams), net.modulation(self._time, 3)
        normed = net.modulated(x, by)
        wide = net.gelu(net.linear(normed, net.model.mlp_size, MLP))
        (attended,) = net.cached_attention(attend, normed)
        x = self._clipped(net.gated(x, net.linear(tape.join([attended, wide], 2), net.model.hidden, MLP), by))
        return tuple(x.view(*each.shape) for each in streams)


def _refined(net: Layers, text: Tensor) -> Tensor:
    """HunyuanVideo passes the text through a few blocks of its own."""
    tape, hidden = net.tape, net.model.hidden
    pooled = net.mlp(tape.empty(text.shape[0], 1, text.shape[2]), hidden, ENDS)
    time, x = tape.apply("add", net.embedded_number(1), pooled), net.linear(text, hidden, ENDS)
    with tape.repeated(net.model.keys.count("num_refiner_layers")):
        normed, gate = net.layer_norm(x, True), net.modulation(time, 2)
        found = attention.dense(tape, [net.heads(net.linear(normed, hidden, ENDS)) for _ in range(3)])
        x = net.gated(x, net.linear(found.view(*x.shape), hidden, ENDS), gate)
        return net.gated(x, net.mlp(net.layer_norm(x, True), 4 * hidden, ENDS), gate)


def _text(net: Layers) -> Tensor:
    tape, keys, batch, hidden = net.tape, net.model.keys, net.job.batch, net.model.hidden
    text = tape.empty(batch, net.job.text_len, keys.size("joint_attention_dim", "text_embed_dim"))
    if not net.model.family.is_video:
        return net.linear(net.rms_norm(text) if net.model.family.rotary == "complex" else text, hidden, ENDS)
    text = _refined(net, text)
    if not (width := keys.count("text_embed_2_dim")):
        return text
    tape.weight(3, hidden)
    glyphs = net.linear(net.layer_norm(tape.empty(batch, _GLYPH_TOKENS, width), True), _GLYPH_SIZE, ENDS)
    image = net.layer_norm(tape.empty(batch, _IMAGE_TOKENS, keys.size("image_embed_dim")), True)
    image = net.layer_norm(net.mlp(image, image.shape[2], ENDS), True)
    return tape.join([text, net.mlp(net.gelu(glyphs), _GLYPH_SIZE, ENDS), image])


def forward(net: Layers) -> None:
    tape, model, job, keys = net.tape, net.model, net.job, net.model.keys
    grid = model.grid(job)
    tokens = math.prod(grid) + job.source_tokens
    picture = net.linear(net.share(tape.empty(job.batch, tokens, model.input_size)), model.hidden, ENDS)
    has_strength = keys.flag("guidance_embeds") and model.family.rotary != "complex"
    terms = [net.embedded_number(1) for _ in range(1 + has_strength + keys.flag("use_meanflow"))]
    if width := keys.count("pooled_projection_dim"):
        terms.append(net.mlp(tape.empty(job.batch, 1, width), model.hidden, ENDS))
    time = functools.reduce(functools.partial(tape.apply, "add"), terms)
    text = _text(net)
    tape.views(22)
    if model.family.rotary != "complex":
        tape.views(34)
        tape.small_work(_ANGLE_LAUNCHES)
    angles = net.share(tape.empty(2, tokens + text.shape[1], model.head_size, dtype=FLOAT))
    blocks = _Blocks(net, time, angles, grid[1] * grid[2] + text.shape[1])
    singles = keys.count("num_single_layers")
    picture, text = net.blocks(model.blocks - singles, blocks.of_two_streams, picture, net.share(text))
    picture, _ = net.blocks(singles, blocks.of_one_stream, picture, text)
    net.head(picture, net.modulation(time, 2))
