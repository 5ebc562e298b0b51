raise ImportError("foothill does not support mindiesd.eplb, which is expert load balancing")
