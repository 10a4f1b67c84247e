"""Run a script or module written for the CPU with all its arrays on gpu(0), if there is a GPU.

Usage: on_gpu.py SCRIPT [ARGUMENT ...], or on_gpu.py -m MODULE [ARGUMENT ...]
"""

import runpy
import sys

import mxnet as mx


def main() -> None:
    if not mx.context.num_gpus():
        print(f"No GPU: leaving out {' '.join(sys.argv[1:])}")
        return
    mx.test_utils.set_default_context(mx.gpu())
    mx.cpu = mx.gpu
    if sys.argv[1] == "-m":
        del sys.argv[:2]
        runpy.run_module(sys.argv[0], run_name="__main__")
    else:
        del sys.argv[0]
        runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
