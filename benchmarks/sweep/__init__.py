"""Every operator, timed by itself beside MXNet, and the NumPy functions beside NumPy too."""
