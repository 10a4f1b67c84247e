"""Operators on arrays in general: arithmetic, shapes, reductions and indexing."""
