"""Names that programs import, of what needs the vendor's runtime or hardware."""

from torch_npu._unsupported import unsupported

_REASONS = {
    "NPUPluggableAllocator change_current_allocator": "an allocator is a binary for the vendor's runtime",
    "check_uce_in_memory restart_device stop_device stress_detect": "the virtual NPU has no faults of hardware",
    "finalize_dump init_dump set_aoe set_dump": "it drives a tool of the vendor's; try `foothill run --trace FILE`",
    "host_memory_stats host_memory_stats_as_nested_dict reset_accumulated_host_memory_stats "
    "reset_peak_host_memory_stats": "pinned memory is not counted",
}

ABSENT = {name: unsupported(f"npu.{name}", reason) for names, reason in _REASONS.items() for name in names.split()}
