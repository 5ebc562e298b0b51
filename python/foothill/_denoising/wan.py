"""A pass of Wan's transformer, whose blocks attend to the text apart."""

from foothill._denoising import attention
from foothill._denoising.layers import ENDS, PROJECTIONS, Layers, Streams
from foothill._denoising.tape import FLOAT, Tensor

_CLIP_TOKENS = 257


def _context(net: Layers) -> list[Tensor]:
    """The text, and the first frame of a model that takes one."""
    tape, keys, batch = net.tape, net.model.keys, net.job.batch
    found = [net.mlp(tape.empty(batch, net.job.text_len, keys.size("text_dim")), net.model.hidden, ENDS)]
    if width := keys.count("image_dim"):
        tape.weight(keys.count("pos_embed_seq_len"), width)
        image = tape.empty(batch, keys.count("pos_embed_seq_len") or _CLIP_TOKENS, width)
        found.append(net.layer_norm(net.mlp(net.layer_norm(image, True), width, ENDS), True))
    return found


def forward(net: Layers) -> None:
    tape, model, job, hidden = net.tape, net.model, net.job, net.model.hidden
    frames, rows, columns = model.grid(job)
    tokens = frames * rows * columns
    angles = net.share(tape.empty(2, tokens, model.head_size, dtype=FLOAT))
    embedded = net.linear(tape.empty(job.batch, tokens, model.input_size), hidden, ENDS)
    x = net.share(tape.apply("clone", embedded.view(*embedded.shape, run=1)))
    del embedded
    time = net.embedded_number(x.shape[1] if model.times_each_token else 1, model.keys.size("freq_dim"))
    shifts = net.modulation(time, 6)
    context = _context(net)
    tape.views(60)

    def projected(source: Tensor) -> Tensor:
        return net.linear(source, hidden, PROJECTIONS)

    def self_attention(normed: Tensor) -> Streams:
        query, key, value = (projected(normed) for _ in range(3))
        query, key = (net.heads(net.rms_norm(each)) for each in (query, key))
        query, key = (net.rotated(each, angles) for each in (query, key))
        return (projected(net.attend([query, key, net.heads(value)], rows * columns)),)

    def cross_attention(normed: Tensor) -> Tensor:
        query, found = net.heads(net.rms_norm(projected(normed))), None
        for source in context:
            keys_and_values = net.heads(net.rms_norm(projected(source))), net.heads(projected(source))
            one = attention.dense(tape, [query, *keys_and_values])
            found = tape.apply("add", found, one) if found else one
        assert found
        return projected(found.view(*normed.shape))

    def block(x: Tensor) -> Streams:
        tape.views(69)
        table = tape.apply("add", tape.cast(shifts.view(*time.shape[:2], 6, hidden), FLOAT), tape.weight(6, hidden))
        by = table.view(*time.shape, run=hidden * model.times_each_token)
        (change,) = net.cached_attention(self_attention, normed := net.modulated(x, by))
        y = net.gated(x, change, by)
        normed = tape.cast(net.layer_norm(tape.cast(y, FLOAT), True)) if model.keys.flag("cross_attn_norm") else y
        y = tape.apply("add", y, change := cross_attention(normed))
        change = net.mlp(normed := net.modulated(y, by), model.mlp_size)
        return (net.gated(y, change if net.fuses else tape.cast(change, FLOAT), by),)

    (x,) = net.blocks(model.blocks, block, x)
    net.head(x, tape.apply("add", tape.cast(time, FLOAT), tape.weight(2, hidden).view(hidden)))
