from mindiesd._quantised import fa_block_quant_preprocess

__all__ = ["fa_block_quant_preprocess"]
