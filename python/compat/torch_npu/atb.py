"""torch_npu.atb"""
