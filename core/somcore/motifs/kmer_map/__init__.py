"""The kernels that train a self-organizing map of k-mers."""
