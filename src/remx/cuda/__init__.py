"""The CUDA back end: device memory, kernels as CUDA C, and running a plan."""
