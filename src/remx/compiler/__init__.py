"""Rewrites, layout, fusion and the memory plan: a graph in, a plan of kernels out."""
