raise ImportError("foothill does not support mindiesd.share_memory, which is sharing weights between processes")
