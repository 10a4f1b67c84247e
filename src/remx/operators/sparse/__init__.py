"""Sparse arrays. Storage is chosen above the primitives, by a rule for each operator."""
