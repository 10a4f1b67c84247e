"""The operators behind `mx.np`: NumPy's rules for shapes, and one table for dtypes."""
