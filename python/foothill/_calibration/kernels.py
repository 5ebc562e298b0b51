"""What a row of a profile says was run, as work for the cost model."""

import functools
from collections.abc import Callable

from foothill import _core
from foothill._calibration.readers import attention, convolutions, exchanges, names, products, tiles, vector
from foothill._calibration.readers.cells import Kernel, Reading, Unusable, shapes_of

__all__ = ["Kernel", "Reading", "Unusable", "is_known", "read", "reader_of", "shapes_of", "skips_padding", "work_of"]

# How the published layer benchmarks treat their weights and caches.
_WEIGHT_COPIES = 6
_CACHE_COPIES = 1

_Reader = Callable[[Kernel], Reading]
_OWN_READERS: dict[_Reader, str] = {
    products.matmul: "MatMul MatMulCommon BatchMatMul Gemm QuantMatmul QuantBatchMatmul WeightQuantBatchMatmul "
    "PpMatMul",
    products.transposed_batch: "TransposeBatchMatMul batch_matmul_transpose",
    products.grouped_matmul: "GroupedMatmul GroupedMatmulAdd GroupedMatmulFinalizeRouting GroupedMatmulSwigluQuant "
    "GroupedMatmulSwigluQuantWeightNzTensorList MoeGroupedMatmul",
    products.latent_prolog: "MlaProlog",
    convolutions.forward: "Conv2D Conv3D DepthwiseConv2D",
    convolutions.transposed: "Conv2DTranspose Conv3DTranspose Deconvolution",
    convolutions.backward: "Conv2DBackpropInput Conv2DBackpropFilter Conv3DBackpropInput Conv3DBackpropFilter "
    "DepthwiseConv2DBackpropInput DepthwiseConv2DBackpropFilter",
    attention.training: "FlashAttentionScore FlashAttentionScoreGrad",
    attention.inference: "FusedInferAttentionScore IncreFlashAttention PromptFlashAttention PagedAttention "
    "PagedAttentionMask UnpadFlashAttention",
    attention.laser: "AscendLaserAttention",
    attention.latent: "MLA MultiLatentAttention RingMLA RingMLAPrefill",
    attention.sparse: "SparseFlashAttention KvQuantSparseFlashAttention",
    attention.indexer: "LightningIndexer LightningIndexerQuant QuantLightningIndexer",
    attention.recurrent: "RecurrentGatedDeltaRule",
    exchanges.with_matmul: "MatmulAllReduce MatmulAllReduceAddRmsNorm AllGatherMatmul MatmulReduceScatter",
    exchanges.dispatch: "MoeDistributeDispatch",
    exchanges.combine: "MoeDistributeCombine",
    exchanges.experts: "DispatchFFNCombine DispatchFFNCombineW4A8 DispatchGmmCombineDecode",
}
_READERS: dict[str, _Reader] = {
    **{key: functools.partial(vector.read, signature=each) for key, each in names.SIGNATURES.items()},
    **names.keyed(_OWN_READERS),
}


@functools.lru_cache(maxsize=1024)
def reader_of(kernel_type: str) -> _Reader | None:
    if tiles.is_tile_kernel(kernel_type):
        return tiles.read
    return exchanges.collective if exchanges.is_collective(kernel_type) else names.look_up(_READERS, kernel_type)


def skips_padding(kernel_type: str) -> bool:
    """Whether it is told how many rows each expert has."""
    return reader_of(kernel_type) is products.grouped_matmul or "swigluquant" in kernel_type.lower()


def is_known(kernel_type: str) -> bool:
    """Whether the name is that of a kernel, and not one that a file has been given."""
    is_as_written = kernel_type[:1].isupper() if kernel_type.isalnum() else kernel_type.islower()
    return is_as_written and reader_of(kernel_type) is not None


def read(kernel: Kernel) -> Reading:
    if not kernel.type.isprintable():
        raise Unusable("its type is not a name")
    if (reader := reader_of(kernel.type)) is None:
        raise Unusable("kernels of an unknown type")
    found = reader(kernel)
    copies = _WEIGHT_COPIES if reader is products.matmul else _CACHE_COPIES
    for work in found.works:
        work.has_call = kernel.layer
        work.benchmark_copies = copies if kernel.layer else int(min(dict(kernel.sizes).get("copies", 0), 1 << 20))
    return found


def work_of(kernel: Kernel) -> _core.Work:
    """For a kernel that a measurement can be put down to: one piece of work, of which nothing is assumed."""
    works, assumed = read(kernel)
    if assumed or len(works) > 1:
        raise Unusable(f"priced only by assuming {assumed}" if assumed else "kernels that do the work of several")
    return works[0]
