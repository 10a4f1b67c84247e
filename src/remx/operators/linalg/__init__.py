"""Linear algebra on batches of matrices, which lie on the last two axes."""
