"""Faster CPU kernels, and exact higher derivatives, for a `forward` that we may not change."""
