"""MXNet's files: bytes to plain data and back."""
