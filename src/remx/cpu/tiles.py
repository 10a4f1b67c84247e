"""The register-tile template, which serves every matrix product and convolution.

The second operand comes packed in panels. The first is read where it lies, through a table of
offsets for its rows and one for its depth, so it may be any view: transposed, strided, or the
sliding windows of a convolution. A tile of it stays in the first-level cache while a block of
panels streams from the second. What follows the product runs on the tile while it is in registers.
Narrow operands are multiplied a word at a time, and their depth counts words.
"""

from collections.abc import Sequence
from typing import NamedTuple

from remx.cpu.accumulation import Accumulation, sum_dtype, word_size
from remx.cpu.builder import TRUE, Builder, Value, Variable, constant, element_of
from remx.cpu.emitter import KERNEL_PARAMETERS, Emitter, in_memory
from remx.cpu.launch import SCRATCH_BYTES, Launch, Split, band, blocks, even_block
from remx.cpu.listing import (
    Instruction,
    Listing,
    Write,
    counted,
    short_name,
    spans_of,
)
from remx.cpu.products import Tile, Tiled
from remx.graph import Binding, Dim, Shape, hint, product, same
from remx.kernel.index import Index, Loop
from remx.kernel.kernels import Kernel
from remx.kernel.nests import Axis, collapse, indices_of

_MOST_DEPTH, _COPIED_DEPTH = 768, 256
_MOST_ROWS = 2048
_PANEL_BYTES = 144 << 10  # This block and the next, being fetched, fit the second-level cache.
_PARTIAL_BYTES = 128 << 10
_TASK_CYCLES = 40_000
_TASK_COST = 0.25  # In tiles or panels.
_UNROLL = 4
_FETCHED_BYTES = 256
_NEXT_ROWS = 96  # Bytes to the line that holds the rows of the coming tiles.
_LEAST_BAND_ROWS = {False: 48, True: 64}
_LONGEST_UNROLLED_EPILOGUE = 10
_LEAST_PANELS_TO_A_COPY = 3
_LEAST_FETCHING_DEPTH = 48
_MOST_COPIED_BYTES = 8 * 8 * _MOST_DEPTH
# The scratch memory holds the two tables, a tile's rows, then the sums between blocks of depth.
_DEPTH_TABLE = 8 * (_MOST_ROWS + 64)
_COPIED_ROWS = _DEPTH_TABLE + 8 * (_MOST_DEPTH + 64)
_PARTIALS = _COPIED_ROWS + _MOST_COPIED_BYTES
assert _PARTIALS + 2 * _PARTIAL_BYTES <= SCRATCH_BYTES


class Walk(NamedTuple):
    """One axis of the first operand, as instructions. No stride means 1."""

    extent: int
    stride: int | None


class Blocking(NamedTuple):
    """The parameters that follow the listing's, as integers or as values in the kernel."""

    rows: int
    depth: int
    columns: int
    panels: int
    block_rows: int
    block_depth: int
    block_panels: int
    row_blocks: int
    panel_blocks: int
    row_block_tasks: int  # From one block of rows to the next.
    panel_block_tasks: int


class Tiles(NamedTuple):
    """Loops are numbered: the batch, the rows as the epilogue sees them, then the columns."""

    instructions: tuple[Instruction, ...]
    parameters: int
    dtypes: tuple[str, str, str]  # Of the first operand, the panels and the sums.
    accumulation: Accumulation
    tile: Tile
    left: int  # Pointers to the two operands of one member of the batch.
    right: int
    batch: tuple[int, ...]  # Extents.
    result_rows: tuple[int, ...]
    rows: tuple[Walk, ...]
    depth: tuple[Walk, ...]
    writes: tuple[Write, ...]
    across: bool  # Rows are neighbours in memory, and each step of depth is on another line.
    copies_rows: bool  # Such lines evict each other, so a tile's rows are first put together.

    def generate(self, builder: Builder, name: str) -> None:
        with builder.function(name, *KERNEL_PARAMETERS) as (arguments, arrays, task, scratch):
            _Generator(self, builder, arguments, arrays, scratch).run(task)


class _Generator:
    def __init__(
        self, recipe: Tiles, builder: Builder, arguments: Value, arrays: Value, scratch: Value
    ):
        self.recipe, self.builder, self.tile = recipe, builder, recipe.tile
        self.emit = Emitter(builder, recipe.instructions, arguments, arrays)
        self.left_element, self.word, self.element = map(element_of, recipe.dtypes)
        values: list = [
            self.emit.parameter(recipe.parameters + n) for n in range(len(Blocking._fields))
        ]
        self.sizes = Blocking(*values)
        self.row_table, self.depth_table, self.copied_rows, self.partials = (
            builder.offset(scratch, "i8", at) for at in (0, _DEPTH_TABLE, _COPIED_ROWS, _PARTIALS)
        )

    def run(self, task: Value) -> None:
        builder, sizes = self.builder, self.sizes

        def block(tasks: int, count: int, size: int, extent: int) -> tuple[Value, Value]:
            start = builder.mul(
                builder.binary("urem", builder.binary("udiv", task, tasks), count), size
            )
            return start, builder.least(builder.add(start, size), extent)

        first_row, end_row = block(
            sizes.row_block_tasks, sizes.row_blocks, sizes.block_rows, sizes.rows
        )
        panels = block(
            sizes.panel_block_tasks, sizes.panel_blocks, sizes.block_panels, sizes.panels
        )
        last_row = builder.sub(end_row, self.tile.rows)
        first_row = builder.least(first_row, last_row)
        member = builder.binary("udiv", task, builder.mul(sizes.row_blocks, sizes.panel_blocks))
        batch = builder.unravel(member, [self.emit(extent) for extent in self.recipe.batch])
        with self.emit.scope({("counter", number): value for number, value in enumerate(batch)}):
            self._fill_table(self.row_table, self.recipe.rows, first_row, end_row)
            with builder.loop(0, sizes.depth, sizes.block_depth, entered=True) as first_step:
                end_step = builder.least(builder.add(first_step, sizes.block_depth), sizes.depth)
                self._fill_table(self.depth_table, self.recipe.depth, first_step, end_step)
                self._block(first_row, end_row, last_row, panels, first_step, end_step)

    def _fill_table(self, table: Value, walks: Sequence[Walk], start: Value, stop: Value) -> None:
        """The offsets of positions `start` to `stop`, a run of the innermost axis at a time."""
        if len(walks) == 1:
            return
        builder = self.builder
        extents = [self.emit(walk.extent) for walk in walks]
        strides = [1 if walk.stride is None else self.emit(walk.stride) for walk in walks]
        position = builder.variable(start)
        with builder.forever() as leave_if:
            at = position.value
            digits = builder.unravel(at, extents)
            offset: Value | int = 0
            for digit, stride in zip(digits, strides):
                offset = builder.add(offset, builder.mul(digit, stride))
            length = builder.least(builder.sub(extents[-1], digits[-1]), builder.sub(stop, at))
            run = builder.offset(table, "i64", builder.sub(at, start))
            # Whole vectors: what they write past the run is overwritten, or is slack.
            step = builder.splat(builder.mul(strides[-1], 1), 4)
            first = builder.splat(builder.add(offset, 0), 4)
            offsets = builder.variable(
                builder.add(first, builder.mul(builder.ramp(builder.add(0, 0), 4), step))
            )
            with builder.loop(0, length, 4, entered=True) as number:
                builder.store(offsets.value, run, number)
                offsets.value = builder.add(offsets.value, builder.mul(step, constant("i64", 4, 4)))
            position.value = builder.add(at, length)
            leave_if(builder.compare("sge", position.value, stop))

    def _offset(self, table: Value, walks: Sequence[Walk], number: Value) -> Value:
        """How far position `number` of a block is from the pointer that `_origin` gives."""
        if len(walks) > 1:
            return self.builder.load(table, "i64", number)
        return (
            number
            if walks[0].stride is None
            else self.builder.mul(number, self.emit(walks[0].stride))
        )

    def _origin(self, pointer: Value, table: Value, walks: Sequence[Walk], start: Value) -> Value:
        if len(walks) > 1:
            return pointer
        return self.builder.offset(pointer, self.left_element, self._offset(table, walks, start))

    def _block(
        self,
        first_row: Value,
        end_row: Value,
        last_row: Value,
        panels: tuple[Value, Value],
        first_step: Value,
        end_step: Value,
    ) -> None:
        recipe, builder, sizes, tile = self.recipe, self.builder, self.sizes, self.tile
        left = self._origin(self.emit(recipe.left), self.row_table, recipe.rows, first_row)
        left = self._origin(left, self.depth_table, recipe.depth, first_step)
        right, steps = self.emit(recipe.right), builder.sub(end_step, first_step)
        is_first, is_last = (
            builder.compare("eq", first_step, 0),
            builder.compare("eq", end_step, sizes.depth),
        )
        # The panels to fetch ahead: further down these, or the top of the next block's.
        next_block = builder.sub(builder.mul(sizes.block_panels, sizes.depth), first_step)
        ahead = builder.select(is_last, next_block, steps)
        is_deep = builder.compare("sge", steps, _LEAST_FETCHING_DEPTH)
        is_fetching = builder.binary("and", is_last, is_deep)
        add = "add" if self.element == "i32" else "fadd"
        partial, quarter = builder.variable(self.partials), builder.variable(0)

        def rows_from(row: Value) -> list[Value]:
            numbers = [builder.add(builder.sub(row, first_row), n) for n in range(tile.rows)]
            offsets = [self._offset(self.row_table, recipe.rows, number) for number in numbers]
            return [builder.offset(left, self.left_element, offset) for offset in offsets]

        with builder.loop(first_row, end_row, tile.rows, entered=True) as nominal_row:
            row = builder.least(nominal_row, last_row)
            rows = rows_from(row)
            if len(recipe.depth) == 1 and recipe.depth[0].stride is None:
                following = builder.least(builder.add(row, tile.rows), last_row)
                self._fetch_rows(rows_from(following), steps)
            if recipe.copies_rows:
                rows = self._copied(rows, steps)
            # Each tile fetches a quarter of the next block.
            lead = builder.add(ahead, builder.mul(quarter.value, builder.binary("lshr", steps, 2)))
            quarter.value = builder.binary("and", builder.add(quarter.value, 1), _UNROLL - 1)
            with builder.loop(*panels, entered=True) as panel:
                top = builder.add(builder.mul(panel, sizes.depth), first_step)
                columns = builder.offset(right, self.word, builder.mul(top, tile.columns))
                with builder.when(is_fetching):
                    self._fetch_for_epilogue(row, panel)
                sums = self._multiply(rows, columns, steps, lead)
                saved = partial.value
                with builder.when(is_first, False):
                    for at, total in enumerate(sums):
                        earlier = builder.load(saved, self.element, at * tile.width, tile.width)
                        total.value = builder.binary(add, total.value, earlier)
                with builder.when(is_last, False):
                    self._spill(sums, saved)
                with builder.when(is_last):
                    self._epilogue(sums, saved, row, panel)
                advance = builder.select(
                    builder.binary("and", is_first, is_last), 0, tile.rows * tile.columns
                )
                partial.value = builder.offset(saved, self.element, advance)

    def _fetch_rows(self, rows: list[Value], steps: Value) -> None:
        """The start of each row. The processor finds the rest of a long one by itself."""
        builder = self.builder
        size = builder.least(builder.mul(steps, int(self.recipe.dtypes[0][1])), _FETCHED_BYTES)
        with builder.loop(0, size, 64, entered=True) as at:
            for row in rows:
                builder.prefetch(builder.offset(row, "i8", at))

    def _copied(self, rows: list[Value], steps: Value) -> list[Value]:
        """Copy a tile's rows, with the values of each step side by side."""
        builder, element, count = self.builder, self.left_element, len(rows)
        are_neighbours = TRUE
        if len(self.recipe.rows) > 1:
            for number, row in enumerate(rows[1:], 1):
                is_next = builder.compare("eq", row, builder.offset(rows[0], element, number))
                are_neighbours = builder.binary("and", are_neighbours, is_next)
        for at_once in (True, False) if len(self.recipe.rows) > 1 else (True,):
            with builder.when(are_neighbours, at_once), builder.loop(0, steps) as step:
                at = self._offset(self.depth_table, self.recipe.depth, step)
                places = [
                    builder.offset(row, element, at) for row in rows[: 1 if at_once else None]
                ]
                builder.prefetch(builder.offset(places[0], "i8", _NEXT_ROWS))
                copy = builder.offset(self.copied_rows, element, builder.mul(step, count))
                for number, place in enumerate(places):
                    values = builder.load(place, element, width=count // len(places))
                    builder.store(values, copy, number)
        return [builder.offset(self.copied_rows, element, number) for number in range(count)]

    def _fetch_for_epilogue(self, row: Value, panel: Value) -> None:
        """What the epilogue reads and writes arrives while the tile is multiplied."""
        recipe, builder, tile = self.recipe, self.builder, self.tile
        if len(recipe.result_rows) > 1:
            return
        dtypes = {i.args[0]: i.dtype for i in recipe.instructions if i.is_plain_load}
        dtypes |= {
            w.pointer: recipe.instructions[w.value].dtype for w in recipe.writes if w.stride is None
        }
        counter, column = ("counter", len(recipe.batch)), builder.mul(panel, tile.columns)
        with (
            builder.loop(row, builder.add(row, tile.rows), entered=True) as number,
            self.emit.scope({counter: number}),
        ):
            for pointer, dtype in dtypes.items():
                if self.emit.depends_only_on_bound(pointer):
                    start = builder.offset(self.emit(pointer), in_memory(dtype), column)
                    for line in range(0, tile.columns * int(dtype[1]), 64):
                        builder.prefetch(builder.offset(start, "i8", line))

    def _spill(self, sums: list[Variable], memory: Value) -> None:
        for at, total in enumerate(sums):
            self.builder.store(total.value, memory, at * self.tile.width)

    def _multiply(
        self, rows: list[Value], columns: Value, steps: Value, lead: Value
    ) -> list[Variable]:
        """One tile's sums over a block of depth, row by row."""
        builder, tile, element = self.builder, self.tile, self.word
        add_products = self.recipe.accumulation.add_products
        sums = [
            builder.variable(constant(self.element, 0, tile.width))
            for _ in range(tile.rows * tile.vectors)
        ]

        walks, is_copied = self.recipe.depth, self.recipe.copies_rows
        stride = (
            self.emit(walks[0].stride) if len(walks) == 1 and walks[0].stride is not None else None
        )
        line, along = builder.variable(columns), builder.variable(0)
        fetched = builder.variable(
            builder.offset(columns, element, builder.mul(lead, tile.columns))
        )

        def step(number: Value, ahead: int) -> None:
            shift = 0
            if is_copied:
                at, shift = builder.mul(number, tile.rows), ahead * tile.rows
            elif len(walks) > 1:
                at = builder.load(builder.offset(self.depth_table, "i64", number), "i64", ahead)
            elif stride is None:
                at, shift = number, ahead
            else:
                at = along.value
                along.value = builder.add(at, stride)
            vectors = [
                builder.load(line.value, element, ahead * tile.columns + n * tile.width, tile.width)
                for n in range(tile.vectors)
            ]
            for n, row in enumerate(rows):
                place = builder.offset(
                    builder.offset(row, self.left_element, at), self.left_element, shift
                )
                if n == 0 and self.recipe.across and not is_copied:
                    builder.prefetch(builder.offset(place, "i8", _NEXT_ROWS))
                factor = builder.splat(builder.load(place, element), tile.width)
                for vector, total in zip(vectors, sums[n * tile.vectors :]):
                    total.value = add_products(builder, total.value, factor, vector)

        whole = builder.binary("and", steps, -_UNROLL)
        with builder.loop(0, whole, _UNROLL) as number:
            for at in range(0, tile.columns, 64 // int(self.recipe.dtypes[1][1])):
                builder.prefetch(builder.offset(fetched.value, element, at))
            for n in range(_UNROLL):
                step(number, n)
                builder.keep_order()  # Or the loads of all the steps come first, and spill.
            line.value = builder.offset(line.value, element, _UNROLL * tile.columns)
            fetched.value = builder.offset(fetched.value, element, tile.columns)
        with builder.loop(whole, steps) as number:
            step(number, 0)
            line.value = builder.offset(line.value, element, tile.columns)
        return sums

    def _epilogue(self, sums: list[Variable], memory: Value, row: Value, panel: Value) -> None:
        recipe, builder, tile = self.recipe, self.builder, self.tile
        column_loop = len(recipe.batch) + len(recipe.result_rows)

        def column(vector: Value | int) -> Value:
            start = builder.add(builder.mul(panel, tile.columns), builder.mul(vector, tile.width))
            return builder.least(start, builder.sub(self.sizes.columns, tile.width))

        def finish(number: Value | int, total: Value, counter: Value) -> None:
            extents = [self.emit(extent) for extent in recipe.result_rows]
            digits = builder.unravel(builder.add(row, number), extents)
            counters: dict = {
                ("counter", len(recipe.batch) + n): digit for n, digit in enumerate(digits)
            }
            with self.emit.scope(counters | {("total", 0): total}):
                self.emit.write(recipe.writes, counter)

        is_short = sum(i.varies for i in recipe.instructions) <= _LONGEST_UNROLLED_EPILOGUE
        if (
            is_short
            and len(recipe.result_rows) == 1
            and all(w.stride is None for w in recipe.writes)
        ):
            for vector in range(tile.vectors):
                counter = column(vector)
                with self.emit.scope({("counter", column_loop): counter}, tile.width):
                    for number in range(tile.rows):
                        finish(number, sums[number * tile.vectors + vector].value, counter)
            return
        self._spill(sums, memory)
        with builder.loop(0, tile.vectors, entered=True) as across:
            counter = column(across)
            with (
                self.emit.scope({("counter", column_loop): counter}, tile.width),
                builder.loop(0, tile.rows, entered=True) as down,
            ):
                at = builder.mul(builder.add(builder.mul(down, tile.vectors), across), tile.width)
                finish(down, builder.load(memory, self.element, at, tile.width), counter)


def _merged(shape: Shape, strides: Shape) -> list[tuple[Dim, Dim]]:
    """The extent and the stride of each axis, with those that step evenly made one."""
    axes = [(Loop(size), stride) for size, stride in zip(shape, strides) if size != 1]
    index = Index(dict(axes))
    merged = collapse([loop for loop, _ in axes], [index])
    return [(extent, index.strides[loop]) for loop, extent in merged] or [(1, 1)]


def tile_launch(kernel: Kernel) -> Launch:
    assert kernel.contraction is not None
    tiled, (left, right), axes = kernel.contraction
    assert isinstance(tiled, Tiled) and axes[-1] is not None
    if word_size(left.buffer.dtype) > 1:
        assert same(left.strides[-1], 1), "a word must lie in one piece"
        left = left._replace(shape=left.shape[:-1], strides=left.strides[:-1])
    expressions, kept = kernel.expressions(), len(axes) - 1
    batch = [Axis(loop, loop.extent) for loop in axes[: tiled.batch] if loop]
    rows = collapse(filter(None, axes[tiled.batch : kept]), indices_of(kernel, expressions))
    vector = Axis(axes[-1], tiled.columns)
    listing = Listing([*batch, *rows, vector], vector, totals_vary=True)
    listing.extend(expressions)
    writes = tuple(listing.write(store, True) for store in kernel.stores)
    pointers = [
        listing.address(
            x.buffer,
            Index({loop: s for loop, s in zip(axes[: tiled.batch], x.strides) if loop}, x.offset),
        )[0]
        for x in (left, right)
    ]
    walks = [
        tuple(
            Walk(listing.parameter(extent), None if same(stride, 1) else listing.parameter(stride))
            for extent, stride in _merged(left.shape[part], left.strides[part])
        )
        for part in (slice(tiled.batch, kept), slice(kept, None))
    ]
    extents = [tuple(listing.parameter(axis.extent) for axis in part) for part in (batch, rows)]
    across = walks[0][-1].stride is None and walks[1][-1].stride is not None
    panel_bytes = _MOST_DEPTH // 2 * tiled.tile.columns * right.buffer.dtype.itemsize
    panels = min(hint(tiled.columns) // tiled.tile.columns, _PANEL_BYTES // panel_bytes)
    recipe = Tiles(
        listing.finished(),
        len(listing.parameters),
        (
            short_name(left.buffer.dtype),
            short_name(right.buffer.dtype),
            short_name(sum_dtype(left.buffer.dtype)),
        ),
        tiled.accumulation,
        tiled.tile,
        left=pointers[0],
        right=pointers[1],
        batch=extents[0],
        result_rows=extents[1],
        rows=walks[0],
        depth=walks[1],
        writes=writes,
        across=across,
        copies_rows=across
        and panels >= _LEAST_PANELS_TO_A_COPY
        and left.buffer.dtype.itemsize >= 4,
    )
    sizes = [
        product(left.shape[part])
        for part in (slice(tiled.batch), slice(tiled.batch, kept), slice(kept, None))
    ]

    by_rows = not batch or kernel.loops[0] is not batch[0].loop

    def split(binding: Binding, threads: int, share: tuple[int, int]) -> Split:
        bound = list(binding.shape((*sizes, tiled.columns)))
        bound[by_rows] = bound[by_rows] * share[0] // share[1]
        members, *matrix = bound
        return _split(members, *matrix, recipe=recipe, threads=threads)

    def summary() -> str:
        members, rows, depth = sizes
        depth *= word_size(left.buffer.dtype)
        shapes = f"{members} of {rows} x {depth} x {tiled.columns} {left.buffer.dtype}"
        return f"{shapes} in tiles of {tiled.tile[:2]}: {counted(recipe.instructions, len(writes))}"

    cut = rows[0] if by_rows else batch[0]
    spans = spans_of(kernel, expressions, cut)
    if spans is None:
        banding = None
    elif by_rows:
        # All the panels are read for each band, which takes many rows to be worth it.
        is_large = hint(right.buffer.size) * right.buffer.dtype.itemsize > _PANEL_BYTES
        extent, stride = _merged(left.shape[tiled.batch : kept], left.strides[tiled.batch : kept])[
            0
        ]
        spans += [(left.buffer, extent * stride), (right.buffer, 0)]
        banding = band(
            sizes[1], _LEAST_BAND_ROWS[is_large], tiled.tile.rows, [cut.extent, extent], spans
        )
    else:
        spans += [(x.buffer, x.strides[axes.index(cut.loop)] * cut.extent) for x in (left, right)]
        banding = band(cut.extent, 1, 1, [cut.extent], spans)
    products = product(sizes) * tiled.columns * word_size(left.buffer.dtype)
    return Launch(
        recipe,
        list(listing.buffers),
        listing.parameters,
        split,
        kernel.written(),
        summary,
        banding,
        products=products,
    )


def _split(
    members: int, rows: int, depth: int, columns: int, *, recipe: Tiles, threads: int
) -> Split:
    """Only the blocks of depth affect rounding, and they do not depend on the threads."""
    tile, itemsize = recipe.tile, int(recipe.dtypes[1][1])
    panels = blocks(columns, tile.columns)
    most_depth = _MOST_DEPTH if depth <= _MOST_DEPTH else _MOST_DEPTH // 2
    # A shallower block has more panels, and so more uses for each copy of a tile's rows.
    block_depth = even_block(depth, _COPIED_DEPTH if recipe.copies_rows else most_depth, _UNROLL)
    panel_bytes = block_depth * tile.columns * itemsize
    block_panels = even_block(panels, _PANEL_BYTES // panel_bytes)
    work = members * rows * panels * (depth + 8) * tile.vectors // 2
    wanted = blocks(min(4 * threads, work // _TASK_CYCLES + 1), members) if threads > 1 else 1

    most_rows = _MOST_ROWS - tile.rows
    if block_depth < depth:
        most_rows = min(most_rows, _PARTIAL_BYTES // (block_panels * tile.columns * itemsize))
    block_rows = even_block(rows, most_rows, tile.rows)
    # Threads divide whichever is larger: the rows of the operand and the result, or the panels.
    by_rows = rows * (depth + columns) >= depth * columns
    if wanted > 1:
        across = blocks(panels, block_panels) if by_rows else blocks(rows, block_rows)
        wanted = max(blocks(wanted, across), min(wanted, threads))
    if by_rows:
        tiles = _shared_out(blocks(rows, tile.rows), block_rows // tile.rows, wanted, threads)
        block_rows = tiles * tile.rows
    else:
        block_panels = _shared_out(panels, block_panels, wanted, threads)
    row_blocks, panel_blocks = blocks(rows, block_rows), blocks(panels, block_panels)
    order = (panel_blocks, 1) if by_rows else (1, row_blocks)
    blocking = Blocking(
        rows,
        depth,
        columns,
        panels,
        block_rows,
        block_depth,
        block_panels,
        row_blocks,
        panel_blocks,
        *order,
    )
    return Split(members * row_blocks * panel_blocks, blocking, work)


def _shared_out(units: int, most: int, wanted: int, threads: int) -> int:
    """A block size up to `most` for at least about `wanted` tasks, and equal shares of them."""
    fewest = max(blocks(units, most), wanted)
    counts = range(fewest, fewest + (min(fewest, 4 * threads) if wanted > 1 else 1))

    def time(size: int) -> float:
        rounds, rest = divmod(units, size * threads)
        return rounds * size + min(rest, size) + _TASK_COST * blocks(units, size) / threads

    return min((blocks(units, count) for count in counts), key=time)
