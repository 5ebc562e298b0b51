"""`foothill tune-kernel` against an exhaustive sweep, with under a tenth of its trials. All times are predicted."""

import contextlib
import itertools
import statistics
import sys
from pathlib import Path

import torch

import pypto
from foothill._tile import overrides
from foothill._tile_tuning.launches import Recorder
from foothill._tile_tuning.search import Search
from foothill._tile_tuning.trials import Original, Refused, predict
from pypto import DT_FP16, DT_FP32, Tensor

sys.path.insert(0, str(Path(__file__).parent.parent / "examples/tile"))
from attention import attention

SEEDS = range(5)
TRIALS = 20


@pypto.jit
def flash_attention(queries: Tensor(), keys: Tensor(), values: Tensor(), out: Tensor(), block=256):
    tokens, size = queries.shape
    pypto.set_cube_tile_shapes([16, 16], [32, 32], [32, 32])
    pypto.set_vec_tile_shapes(4, 32)
    for row in pypto.loop(0, tokens, block):
        peak = pypto.full([block, 1], -torch.inf, DT_FP32)
        total, mixed = pypto.zeros(block, 1), pypto.zeros(block, size)
        for first in pypto.loop(0, tokens, block):
            scores = pypto.matmul(queries[row : row + block], keys[first : first + block], DT_FP32, b_trans=True)
            new_peak = pypto.maximum(peak, scores.amax(-1, keepdim=True))
            powers, fade = pypto.exp(scores - new_peak), pypto.exp(peak - new_peak)
            total, peak = total * fade + powers.sum(-1, keepdim=True), new_peak
            mixed = mixed * fade + pypto.matmul(pypto.cast(powers, DT_FP16), values[first : first + block], DT_FP32)
        out[row:, :] = pypto.cast(mixed / total, DT_FP16)


@pypto.jit
def norm_and_project(x: Tensor(), weight: Tensor(), out: Tensor()):
    pypto.set_vec_tile_shapes(1, 512)
    wide = pypto.cast(x, DT_FP32)
    normed = pypto.cast(wide * pypto.rsqrt((wide * wide).sum(-1, keepdim=True) / x.shape[1] + 1e-6), DT_FP16)
    pypto.set_cube_tile_shapes([32, 32], [64, 64], [64, 64])
    product = pypto.matmul(normed, weight, DT_FP32)
    pypto.set_vec_tile_shapes(4, 128)
    out[:] = pypto.cast(pypto.relu(product), DT_FP16)


def grid(rows, columns, blocks):
    """The values to sweep. All lines that set the same thing get the same value."""
    return {
        overrides.VECTOR: [list(tile) for tile in itertools.product(rows, columns)],
        overrides.CUBE: [[[m, m], [128, k], [n, n]] for m, n, k in itertools.product(blocks, blocks, (128, 512))],
        "vec_nbuffer_setting": [{}, {-1: 4}],
        "device_sched_mode": [0, 3],
    }


KERNELS = [
    (attention, [(8, 512, 128)] * 4, grid((4, 8, 16, 32, 64), (128, 512), (64, 128, 256))),
    (flash_attention, [(1024, 128)] * 4, grid((4, 8, 16, 32, 64), (128, 256), (64, 128, 256))),
    (norm_and_project, [(512, 1536), (1536, 2048), (512, 2048)], grid((2, 4, 8, 16, 32), (512, 2048), (64, 128, 256))),
]


def recorded(kernel, shapes):
    recorder = overrides.tuner = Recorder()
    kernel(*(torch.randn(shape).half().npu() for shape in shapes))
    overrides.tuner = None
    return [Original(case) for each in recorder.kernels.values() for case in each.cases]


def sweep(originals, values):
    """The best time, and how many points there are."""
    points = [dict(zip(values, point, strict=True)) for point in itertools.product(*values.values())]
    times = []
    for point in points:
        changes = {line: point[line.name] for line in originals[0].given if line.name in point}
        with contextlib.suppress(Refused):
            times.append(predict(originals, changes).seconds)
    return min(times), len(points)


def searched(originals, seed):
    """Its time, and its trials, with those that drop needless changes."""
    search = Search(originals, seed)
    search.run(TRIALS, lambda: False)
    return search.seconds[search.result()], search.trials


def main():
    print(
        "| kernel | as written | the sweep's best | its points | trials | median of 5 seeds | worst |\n"
        + "|---" * 7
        + "|"
    )
    for kernel, shapes, values in KERNELS:
        originals = recorded(kernel, shapes)
        best, points = sweep(originals, values)
        times, trials = zip(*(searched(originals, seed) for seed in SEEDS), strict=True)
        figures = [f"{1e6 * each:.1f} us" for each in (originals[0].seconds, best)] + [str(points), str(max(trials))]
        ratios = [f"{each / best:.2f}x" for each in (statistics.median(times), max(times))]
        print("|", " | ".join([kernel.__name__, *figures, *ratios]), "|", flush=True)


if __name__ == "__main__":
    main()
