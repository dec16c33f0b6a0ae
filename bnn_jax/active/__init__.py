"""The active-learning loop, its pool and its strategies. It is plain Python that calls jitted kernels."""
