"""The options that a launch may have beside the kernel's arguments, in any release of Triton-Ascend.

Only `multibuffer` and `debug` have an effect here.
"""

OPTIONS = frozenset(
    """
    add_auto_scheduling allow_fp8e4nv allowed_dot_input_precisions auto_blockify_size auto_tile_and_bind_subblock
    bisheng_options cluster_dims code_motion compile_mode compile_on_910_95 debug disable_auto_inject_block_sync
    disable_fma disable_size_align_for_cast disable_tightly_coupled_buffer_reuse enable_auto_bind_sub_block
    enable_auto_blockify enable_drop_unit_dims enable_dynamic_cv_pipeline enable_flatten enable_fp_fusion
    enable_hivm_auto_cv_balance enable_linearize enable_mask_fallback_conversion enable_mixed_cv enable_nd2nz_on_vector
    enable_persistent enable_preload enable_select_analysis enable_sync_block_lock enable_ubuf_saving enable_vf_fusion
    enable_warp_specialization extern_libs force_simt_only force_simt_template inject_barrier_all inject_block_all
    inter_cache_num intra_cache_num ir_override kernel_name launch_cooperative_grid limit_auto_multi_buffer_buffer
    limit_auto_multi_buffer_of_local_buffer limit_auto_multi_buffer_only_for_local_buffer llvm_version load_cache_num
    max_num_imprecise_acc_default maxnreg mix_mode multibuffer num_buffers_warp_spec num_consumer_groups num_ctas
    num_stages num_warps ops_reorder optimize_dynamic_offset optimize_epilogue parallel_mode reg_dec_producer
    reg_inc_consumer sanitize_overflow set_workspace_multibuffer shared_mem_dynamic_size storage_align stream
    sync_solver tile_mix_cube_loop tile_mix_vector_loop unit_flag use_bytecode vf_merge_level warp_size
    """.split()  # noqa: SIM905
)

# With one of these, a kernel may need less memory than foothill can tell.
SAVE_MEMORY = frozenset(
    ("enable_ubuf_saving", "tile_mix_vector_loop", "tile_mix_cube_loop", "force_simt_only", "compile_mode")
)
