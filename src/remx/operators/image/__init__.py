"""Operators on `(height, width, channels)` images, or batches of them."""
