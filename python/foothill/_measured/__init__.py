"""`foothill calibrate` and `foothill compare`, for kernels and for serving runs alike."""
