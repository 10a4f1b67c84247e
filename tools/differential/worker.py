"""Runs cases on whichever `mxnet` this interpreter has. Arrays travel as bytes, since NumPy 1
cannot read the pickles of NumPy 2."""

import pickle
import sys
import warnings

import numpy as np

import mxnet as mx


def pack(array):
    return array.dtype.str, array.shape, array.tobytes()


def unpack(packed):
    dtype, shape, content = packed
    return np.frombuffer(content, dtype).reshape(shape)


def head(output):
    return np.cos(np.arange(output.size)).reshape(output.shape) + 0.5


def run(graph, inputs, differentiated, training, numpy_shape):
    """The outputs by name, and the gradients of their inner product with fixed numbers."""
    with mx.np_shape(numpy_shape):
        symbol = mx.sym.load_json(graph)
        arrays = {name: mx.nd.array(unpack(x), dtype=x[0]) for name, x in inputs.items()}
        gradients = {name: mx.nd.zeros_like(arrays[name]) for name in differentiated}
        executor = symbol.bind(
            mx.cpu(),
            {name: arrays[name] for name in symbol.list_arguments()},
            args_grad=gradients or None,
            grad_req=dict.fromkeys(gradients, "write") or "null",
            aux_states={name: arrays[name] for name in symbol.list_auxiliary_states()},
        )
        outputs = [x.asnumpy() for x in executor.forward(is_train=training)]
        results = {f"output {number}": pack(x) for number, x in enumerate(outputs)}
        if gradients:
            executor.backward([mx.nd.array(head(x), dtype=x.dtype) for x in outputs])
            results.update({f"gradient {name}": pack(x.asnumpy()) for name, x in gradients.items()})
        return results


def answer(case):
    """The results, or else whether the error was a refusal rather than a fault, and its text."""
    try:
        return run(**case)
    except Exception as error:
        return isinstance(error, mx.MXNetError), f"{type(error).__name__}: {error}"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    while sys.stdin.buffer.peek(1):
        pickle.dump(answer(pickle.load(sys.stdin.buffer)), sys.stdout.buffer, protocol=4)
        sys.stdout.buffer.flush()
