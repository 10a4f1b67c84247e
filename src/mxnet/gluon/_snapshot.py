"""The files of `Block.save`: the tree of blocks as JSON, and the parameters by their paths."""

import itertools
import json
import os
from collections.abc import Iterator
from typing import Any

from mxnet import symbol
from mxnet.gluon._block import Block
from mxnet.gluon._hybrid_block import HybridBlock
from mxnet.gluon._nesting import _regroup
from mxnet.gluon._parameter_dict import Path, load_arrays, read_arrays
from remx.files import atomic_write, read_bytes


def _key(block: Block, numbers: Iterator[int]) -> str:
    return f"{type(block).__name__.lower()}{next(numbers)}"


def save(network: Block, prefix: Path) -> None:
    tree: dict[str, Any] = {}
    numbers, pending = itertools.count(), [(network, tree)]
    while pending:
        block, parent = pending.pop()
        record: dict[str, Any] = {"orig_name": block.name}
        if isinstance(block, HybridBlock):
            record["hybridized"] = block._active and bool(block._cached_graph)
            if record["hybridized"]:
                inputs, outputs = block._cached_graph
                record |= {"in_format": block._in_format, "out_format": block._out_format}
                record |= {"inputs": [x.tojson() for x in inputs], "symbol": outputs.tojson()}
        record["children"] = {child.name: key for key, child in block._children.items()}
        parent[_key(block, numbers)] = record
        pending += [(child, record) for child in reversed(block._children.values())]
    network.save_parameters(f"{os.fspath(prefix)}-model.params")
    with atomic_write(f"{os.fspath(prefix)}-model.json") as file:
        file.write(json.dumps(tree).encode())


def load(network: Block, prefix: Path) -> None:
    structure_file, values_file = (f"{os.fspath(prefix)}-model.{x}" for x in ("json", "params"))
    tree = json.loads(read_bytes(structure_file))
    params: dict[str, Any] = {}
    hybridized = []
    numbers, pending = itertools.count(), [(network, tree, "")]
    while pending:
        block, parent, path = pending.pop()
        record = parent.get(_key(block, numbers))
        if record is None:
            raise ValueError(f"'{structure_file}' has no block in the place of '{block.name}'")
        params |= {path + name: param for name, param in block._reg_params.items()}
        if isinstance(block, HybridBlock) and record.get("hybridized"):
            hybridized.append((block, record))
        # The keys of children may hold automatic names, which differ from run to run.
        keys = list(record["children"].values())
        keys = keys if len(keys) == len(block._children) else list(block._children)
        children = zip(keys, block._children.values())
        pending += reversed([(child, record, f"{path}{key}.") for key, child in children])
    arrays = read_arrays(values_file)
    load_arrays(params, arrays, values_file, None, False, False, False, "current", owned=True)
    for block, record in hybridized:
        block.hybridize()  # Tracing again gives the saved graph, with today's parameter names.
        inputs = [symbol.load_json(text) for text in record["inputs"]]
        block._get_graph(*_regroup(inputs, record["in_format"]))
