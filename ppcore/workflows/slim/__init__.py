"""The runs that distil, prune, quantize and compress a model, and the measurements that end them."""
