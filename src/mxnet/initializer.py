"""Ways to give parameters their first values."""

import json
import logging
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from mxnet import ndarray as nd
from mxnet import registry
from mxnet.ndarray import NDArray
from remx.errors import ShapeError

_log = logging.getLogger(__name__)

# The method that fills a parameter, by the end of its name.
_BY_SUFFIX = {
    "weight": "_init_weight",
    "bias": "_init_bias",
    "gamma": "_init_gamma",
    "beta": "_init_beta",
    "min": "_init_zero",
    "max": "_init_one",
    "weight_quantize": "_init_quantized_weight",
    "bias_quantize": "_init_quantized_bias",
}
# Plain strings carry no `__init__` attribute, so more is read from the name.
_BY_PLAIN_SUFFIX = _BY_SUFFIX | {
    "moving_mean": "_init_zero",
    "moving_var": "_init_one",
    "moving_inv_var": "_init_zero",
    "moving_avg": "_init_zero",
}


class InitDesc(str):
    """A parameter's name, with its symbol's `attrs` and the initializer of the whole model."""

    attrs: Mapping[str, Any]
    global_init: Any

    def __new__(
        cls, name: str, attrs: Mapping[str, Any] | None = None, global_init: Any = None
    ) -> Self:
        desc = super().__new__(cls, name)
        desc.attrs, desc.global_init = attrs or {}, global_init
        return desc


def _root_mean_square(array: NDArray) -> str:
    return str(np.sqrt(np.mean(np.square(np.asarray(array), dtype=np.float64))))


class Initializer:
    """Fills a parameter according to its name. Subclasses define `_init_weight`.

    Pass the constructor's arguments up as `kwargs`, so that `dumps` can describe the instance.
    """

    # Defaults for subclasses that do not call __init__.
    _kwargs: dict[str, Any] = {}
    _verbose = False

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs
        self._print_func: Callable[[NDArray], str] = _root_mean_square

    def __eq__(self, other: object) -> bool:
        """Blocks may share a parameter if their initializers are of one kind and configuration."""
        if not isinstance(other, Initializer) or type(other) is not type(self):
            return False
        mine, theirs = ({k: _plain(v) for k, v in x._kwargs.items()} for x in (self, other))
        return mine == theirs

    def __hash__(self) -> int:
        return hash(type(self))

    def set_verbosity(
        self, verbose: bool = False, print_func: Callable[[NDArray], str] | None = None
    ) -> Self:
        """Log each parameter that is filled, summarised by `print_func` or else by its RMS."""
        self._verbose, self._print_func = verbose, print_func or _root_mean_square
        return self

    def _verbose_print(self, desc: str, init: str, arr: NDArray) -> None:
        if self._verbose:
            _log.info("Filled %s as %s: %s", desc, init, self._print_func(arr))

    def dumps(self) -> str:
        """The JSON text `[name, arguments]`, from which `create` makes an equal initializer."""
        self._kwargs = {name: _plain(value) for name, value in self._kwargs.items()}
        return json.dumps([type(self).__name__.lower(), self._kwargs])

    def __call__(self, desc: str, arr: NDArray) -> None:
        """Fill `arr`: as the `__init__` attribute of `desc` says, or else as its name suggests."""
        if not isinstance(desc, InitDesc):
            self._legacy_init(desc, arr)
            return
        if desc.global_init is None:
            desc.global_init = self
        if own := desc.attrs.get("__init__"):
            create(own)._init_weight(desc, arr)
            self._verbose_print(desc, own, arr)
        else:
            self._init_by_suffix(_BY_SUFFIX, desc, arr)

    def _init_by_suffix(self, methods: Mapping[str, str], name: str, arr: NDArray) -> None:
        suffix = next(filter(name.endswith, methods), "default")
        getattr(self, methods.get(suffix, "_init_default"))(name, arr)
        self._verbose_print(name, suffix, arr)

    def _legacy_init(self, name: str, arr: NDArray) -> None:
        if not isinstance(name, str) or not isinstance(arr, NDArray):
            raise TypeError("an initializer is called with a parameter's name and its NDArray")
        if name.startswith("upsampling"):
            self._init_bilinear(name, arr)
        elif name.startswith("stn_loc") and name.endswith(("weight", "bias")):
            (self._init_loc_bias if name.endswith("bias") else self._init_zero)(name, arr)
        else:
            self._init_by_suffix(_BY_PLAIN_SUFFIX, name, arr)

    def _init_zero(self, _: str, arr: NDArray) -> None:
        arr[...] = 0

    def _init_one(self, _: str, arr: NDArray) -> None:
        arr[...] = 1

    _init_bias = _init_beta = _init_quantized_bias = _init_zero
    _init_gamma = _init_one

    def _init_bilinear(self, name: str, arr: NDArray) -> None:
        if arr.ndim != 4:
            raise ShapeError(f"a bilinear kernel has 4 axes, but {name} has shape {arr.shape}")
        rows, columns = map(_tent, arr.shape[2:])
        arr[...] = np.broadcast_to(np.outer(rows, columns), arr.shape)

    def _init_loc_bias(self, _: str, arr: NDArray) -> None:
        """The identity, as an affine map of the plane."""
        arr[...] = np.eye(2, 3).ravel()

    def _init_quantized_weight(self, _: str, arr: NDArray) -> None:
        arr[...] = nd.random.randint(-127, 127, arr.shape, ctx=arr.context).astype(arr.dtype)

    def _init_weight(self, name: str, arr: NDArray) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _init_weight")

    def _init_default(self, name: str, _: NDArray) -> None:
        raise ValueError(
            f"cannot tell how to initialize {name!r}: its name does not end in weight, bias, gamma "
            "or beta. Give the variable its own initializer, as in mx.sym.var(name, init=...)"
        )


def _plain(value: Any) -> Any:
    value = np.asarray(value) if isinstance(value, NDArray) else value
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _tent(size: int) -> np.ndarray:
    """The weights of linear interpolation, when upsampling by half of `size`."""
    scale = (size + 1) // 2
    return 1 - abs(np.arange(size) - (size - 1) / 2) / scale


register = registry.get_register_func(Initializer, "initializer")
alias = registry.get_alias_func(Initializer, "initializer")
create = registry.get_create_func(Initializer, "initializer")


class Load:
    """Take values from a parameter file or a dict, and use `default_init` for those it lacks."""

    def __init__(
        self,
        param: str | os.PathLike[str] | Mapping[str, NDArray],
        default_init: Any = None,
        verbose: bool = False,
    ) -> None:
        arrays = nd.load(param) if isinstance(param, str | os.PathLike) else param
        if not isinstance(arrays, Mapping):
            raise TypeError("param must be a dict of named arrays, or a file that holds one")
        self.param = {re.sub("^(arg|aux):", "", name): array for name, array in arrays.items()}
        self.default_init, self.verbose = default_init, verbose

    def __call__(self, name: str, arr: NDArray) -> None:
        if (saved := self.param.get(name)) is not None:
            if saved.shape != arr.shape:
                raise ShapeError(f"{name} has shape {arr.shape}, the saved one {saved.shape}")
            arr[...] = saved
        elif self.default_init is None:
            raise ValueError(f"{name} is not among the saved arrays, and there is no default_init")
        else:
            self.default_init(name, arr)
        if self.verbose:
            _log.info("Filled %s %s", name, "by default" if saved is None else "with saved values")


class Mixed:
    """Use the initializer of the first regular expression that matches the start of the name."""

    def __init__(self, patterns: Sequence[str], initializers: Sequence[Any]) -> None:
        if len(patterns) != len(initializers):
            raise ValueError(f"{len(patterns)} patterns, but {len(initializers)} initializers")
        self.map = list(zip(map(re.compile, patterns), initializers))

    def __call__(self, name: str, arr: NDArray) -> None:
        chosen = next((init for pattern, init in self.map if pattern.match(name)), None)
        if chosen is None:
            raise ValueError(f"no pattern matches {name!r}; end the list with '.*' to catch all")
        chosen(name, arr)


@register
@alias("zeros")
class Zero(Initializer):
    """All zeros."""

    def __init__(self) -> None:
        super().__init__()

    _init_weight = Initializer._init_zero  # type: ignore[assignment]


@register
@alias("ones")
class One(Initializer):
    """All ones."""

    def __init__(self) -> None:
        super().__init__()

    _init_weight = Initializer._init_one  # type: ignore[assignment]


@register
class Constant(Initializer):
    """A number, or an array that broadcasts to the parameter's shape."""

    def __init__(self, value: Any) -> None:
        super().__init__(value=value)
        self.value = value

    def _init_weight(self, _: str, arr: NDArray) -> None:
        arr[...] = self.value


@register
class Uniform(Initializer):
    """Uniform between `-scale` and `scale`."""

    def __init__(self, scale: float = 0.07) -> None:
        super().__init__(scale=scale)
        self.scale = scale

    def _init_weight(self, _: str, arr: NDArray) -> None:
        _draw("uniform", self.scale, arr)


@register
class Normal(Initializer):
    """Normal, with mean zero and standard deviation `sigma`."""

    def __init__(self, sigma: float = 0.01) -> None:
        super().__init__(sigma=sigma)
        self.sigma = sigma

    def _init_weight(self, _: str, arr: NDArray) -> None:
        _draw("normal", self.sigma, arr)


def _draw(distribution: str, scale: float, arr: NDArray) -> None:
    if distribution == "uniform":
        nd.random.uniform(-scale, scale, arr.shape, dtype=arr.dtype, out=arr)
    else:
        nd.random.normal(0, scale, arr.shape, dtype=arr.dtype, out=arr)


def _check_choice(argument: str, value: str, *choices: str) -> None:
    if value not in choices:
        raise ValueError(f"{argument} is {value!r}; it must be one of {', '.join(choices)}")


@register
class Orthogonal(Initializer):
    """`scale` times a random matrix with orthonormal rows or columns (Saxe et al., 2013).

    The first axis gives the rows. `rand_type` is 'uniform' or 'normal'.
    """

    def __init__(self, scale: float = 1.414, rand_type: str = "uniform") -> None:
        super().__init__(scale=scale, rand_type=rand_type)
        self.scale, self.rand_type = scale, rand_type

    def _init_weight(self, _: str, arr: NDArray) -> None:
        _check_choice("rand_type", self.rand_type, "uniform", "normal")
        noise = nd.empty((arr.shape[0], math.prod(arr.shape[1:])), arr.context)
        _draw(self.rand_type, 1.0, noise)
        left, _values, right = np.linalg.svd(noise.asnumpy().astype(float), full_matrices=False)
        arr[...] = self.scale * (left @ right).reshape(arr.shape)


@register
class Xavier(Initializer):
    """Random values on the scale `sqrt(magnitude / fan)` (Glorot and Bengio, 2010).

    Args:
        rnd_type: With 'uniform' the scale is the bound, with 'gaussian' the standard deviation.
        factor_type: The fan counts a unit's inputs ('in'), its outputs ('out') or their 'avg'.
    """

    def __init__(
        self, rnd_type: str = "uniform", factor_type: str = "avg", magnitude: float = 3
    ) -> None:
        super().__init__(rnd_type=rnd_type, factor_type=factor_type, magnitude=magnitude)
        self.rnd_type, self.factor_type, self.magnitude = rnd_type, factor_type, float(magnitude)

    def _init_weight(self, name: str, arr: NDArray) -> None:
        _check_choice("rnd_type", self.rnd_type, "uniform", "gaussian")
        _check_choice("factor_type", self.factor_type, "avg", "in", "out")
        if arr.ndim < 2:
            raise ShapeError(f"Xavier needs at least 2 axes, but {name} has shape {arr.shape}")
        outputs, inputs, *window = arr.shape
        units = {"in": inputs, "out": outputs, "avg": (inputs + outputs) / 2}[self.factor_type]
        if arr.size:
            _draw(self.rnd_type, math.sqrt(self.magnitude / (units * math.prod(window))), arr)


@register
class MSRAPrelu(Xavier):
    """Normal values suited to rectifiers whose negative side has this `slope` (He et al., 2015)."""

    def __init__(self, factor_type: str = "avg", slope: float = 0.25) -> None:
        super().__init__("gaussian", factor_type, 2 / (1 + slope * slope))
        self._kwargs = {"factor_type": factor_type, "slope": slope}


@register
class Bilinear(Initializer):
    """Kernels with which a deconvolution interpolates bilinearly."""

    def __init__(self) -> None:
        super().__init__()

    _init_weight = Initializer._init_bilinear


@register
class LSTMBias(Initializer):
    """Zeros, but `forget_bias` for the forget gate, which is the second of the four."""

    def __init__(self, forget_bias: float = 1.0) -> None:
        super().__init__(forget_bias=forget_bias)
        self.forget_bias = forget_bias

    def _init_weight(self, name: str, arr: NDArray) -> None:
        gate = arr.shape[0] // 4
        arr[...] = 0
        arr[gate : 2 * gate] = self.forget_bias


_GATES = {
    "rnn_relu": [""],
    "rnn_tanh": [""],
    "lstm": ["_i", "_f", "_c", "_o"],
    "gru": ["_r", "_z", "_o"],
}


@register
class FusedRNN(Initializer):
    """Fill the flat parameter vector of the RNN operator, one gate's weight or bias at a time.

    `init` fills each piece; if it is None, the model's initializer does. The forget gates of an
    LSTM get `forget_bias`. The other arguments describe the network.
    """

    def __init__(
        self,
        init: Any,
        num_hidden: int,
        num_layers: int,
        mode: str,
        bidirectional: bool = False,
        forget_bias: float = 1.0,
    ) -> None:
        _check_choice("mode", mode, *_GATES)
        self._init = create(init) if isinstance(init, str) else init
        super().__init__(
            init=None if init is None else self._init.dumps(),
            num_hidden=num_hidden,
            num_layers=num_layers,
            mode=mode,
            bidirectional=bidirectional,
            forget_bias=forget_bias,
        )

    def _pieces(self, size: int) -> list[tuple[str, tuple[int, ...]]]:
        """The names and shapes in a vector of `size` values: all weights, then all biases."""
        hidden, layers = self._kwargs["num_hidden"], self._kwargs["num_layers"]
        sides, gates = "lr" if self._kwargs["bidirectional"] else "l", _GATES[self._kwargs["mode"]]
        deeper = hidden * len(sides)
        columns, rest = divmod(size, deeper * len(gates))
        inputs = columns - (layers - 1) * deeper - layers * (hidden + 2)
        if rest or inputs < 1:
            raise ShapeError(f"{size} values are not the parameters of the RNN {self._kwargs}")
        matrices = [
            (f"{side}{layer}_{source}{gate}", width)
            for layer in range(layers)
            for side in sides
            for source, width in (("i2h", deeper if layer else inputs), ("h2h", hidden))
            for gate in gates
        ]
        return [
            *((f"{name}_weight", (hidden, width)) for name, width in matrices),
            *((f"{name}_bias", (hidden,)) for name, _ in matrices),
        ]

    def _init_weight(self, desc: str, arr: NDArray) -> None:
        global_init = getattr(desc, "global_init", None)
        init, flat, start = self._init or global_init, arr.reshape((-1,)), 0
        if init is None:
            raise ValueError("FusedRNN needs `init`, or the initializer of the whole model")
        for name, shape in self._pieces(arr.size):
            piece = flat[start : start + math.prod(shape)].reshape(shape)
            start += piece.size
            if name.endswith("_f_bias"):
                piece[...] = self._kwargs["forget_bias"]
            else:
                init(InitDesc(name, global_init=global_init), piece)
