"""The native code that runs a list of kernels and shares their tasks among threads.

Each thread has a queue, a contiguous range of the tasks, so that it meets the same rows from one
kernel to the next. When its own is empty it takes from the others', so a thread that is late or
descheduled holds up at most the one task that it has begun.
"""

from typing import NamedTuple

from remx.cpu.builder import Builder, Integer, Value, constant

LINE = 16  # Words of the control block that different threads write lie this far apart.
BUSY, EPOCH, DONE, JOB, QUEUES = (LINE * n for n in range(5))
THREADS, YIELD = JOB + 4, JOB + 5  # Set once: the size of the pool, and how to give way.
STEP_WORDS = 3  # A kernel's address, its number of tasks, and the address of its arguments.
_SPINS_PER_YIELD = 256


class _Control:
    def __init__(self, builder: Builder, block: Value, scratch: Value, is_x86: bool) -> None:
        self.builder, self.block, self.scratch, self.is_x86 = builder, block, scratch, is_x86
        self.threads = builder.load(block, "i64", THREADS)

    def word(self, at: Integer) -> Value:
        return self.builder.offset(self.block, "i64", at)

    def read(self, at: Integer) -> Value:
        return self.builder.emit("i64", 1, f"load atomic i64, {self.word(at)} acquire, align 8")

    def publish(self, value: Integer, at: Integer) -> None:
        self.builder.lines.append(
            f"store atomic {self.builder.add(value, 0)}, {self.word(at)} release, align 8"
        )

    def increment(self, at: int) -> None:
        self.builder.emit("i64", 1, f"atomicrmw add {self.word(at)}, i64 1 acq_rel")

    def exchange(self, at: Integer, old: Value, new: Value) -> Value:
        pair = self.builder.emit("", 1, f"cmpxchg {self.word(at)}, {old}, {new} acq_rel acquire")
        return self.builder.emit("i1", 1, f"extractvalue {{i64, i1}} {pair.name}, 1")

    def pause(self, spins: Value) -> None:
        builder = self.builder
        if self.is_x86:
            builder.call("llvm.x86.sse2.pause", None)
        else:
            builder.call("llvm.aarch64.isb", None, constant("i32", 15))
        turn = builder.binary("and", spins, _SPINS_PER_YIELD - 1)
        with builder.when(builder.compare("eq", turn, _SPINS_PER_YIELD - 1)):
            builder.emit("i32", 1, f"call i32 {builder.load(self.block, 'ptr', YIELD).name}()")

    def drain(self, me: Integer) -> None:
        """Run tasks until no queue has any. The job is read after the claim, which pins it."""
        builder = self.builder
        with builder.loop(0, self.threads, entered=True) as turn, builder.forever() as leave_if:
            owner = builder.binary("urem", builder.add(me, turn), self.threads)
            queue = builder.add(builder.mul(owner, LINE), QUEUES)
            remaining = self.read(queue)
            leave_if(builder.compare("eq", remaining, 0))
            with builder.when(self.exchange(queue, remaining, builder.sub(remaining, 1))):
                end = builder.load(self.block, "i64", builder.add(queue, 1))
                kernel, arguments, arrays = (
                    builder.load(self.block, "ptr", JOB + n) for n in range(3)
                )
                task = builder.sub(end, remaining)
                builder.call_pointer(kernel, arguments, arrays, task, self.scratch)
                self.increment(DONE)

    def share(self, job: list[Value], tasks: Value) -> None:
        builder = self.builder
        for number, pointer in enumerate(job):
            builder.store(pointer, self.block, JOB + number)
        self.publish(0, DONE)
        with builder.loop(0, self.threads, entered=True) as owner:
            start, end = (
                builder.binary("udiv", builder.mul(tasks, builder.add(owner, n)), self.threads)
                for n in (0, 1)
            )
            queue = builder.add(builder.mul(owner, LINE), QUEUES)
            builder.store(end, self.block, builder.add(queue, 1))
            self.publish(builder.sub(end, start), queue)
        self.increment(EPOCH)
        self.drain(0)
        spins = builder.variable(0)
        with builder.forever() as leave_if:
            leave_if(builder.compare("eq", self.read(DONE), tasks))
            spins.value = builder.add(spins.value, 1)
            self.pause(spins.value)


class Runner(NamedTuple):
    """`run(steps, end, arrays, control, scratch)`. A caller who finds the pool busy works alone."""

    is_x86: bool
    role: str = "runner"

    def generate(self, builder: Builder, name: str) -> None:
        with builder.function(name, "i64", "i64", "ptr", "ptr", "ptr") as (
            steps,
            end,
            arrays,
            block,
            scratch,
        ):
            control = _Control(builder, block, scratch, self.is_x86)
            owns_pool = control.exchange(BUSY, constant("i64", 0), constant("i64", 1))
            with builder.loop(steps, end, 8 * STEP_WORDS) as address:
                step = builder.convert("inttoptr", address, "ptr")
                kernel, arguments = builder.load(step, "ptr", 0), builder.load(step, "ptr", 2)
                tasks = builder.load(step, "i64", 1)
                divisible = builder.compare("sgt", builder.least(tasks, control.threads), 1)
                shared = builder.binary("and", owns_pool, divisible)
                with builder.when(shared):
                    control.share([kernel, arguments, arrays], tasks)
                with builder.when(shared, False), builder.loop(0, tasks) as task:
                    builder.call_pointer(kernel, arguments, arrays, task, scratch)
            with builder.when(owns_pool):
                control.publish(0, BUSY)


class Worker(NamedTuple):
    """`work(control, scratch, me, patience)`: help until the pool has idled for so many spins."""

    is_x86: bool
    role: str = "worker"

    def generate(self, builder: Builder, name: str) -> None:
        with builder.function(name, "ptr", "ptr", "i64", "i64") as (block, scratch, me, patience):
            control = _Control(builder, block, scratch, self.is_x86)
            seen, spins = builder.variable(-1), builder.variable(0)
            with builder.forever() as leave_if:
                epoch = control.read(EPOCH)
                with builder.when(builder.compare("ne", epoch, seen.value)):
                    seen.value, spins.value = epoch, 0
                    control.drain(me)
                spins.value = builder.add(spins.value, 1)
                control.pause(spins.value)
                with builder.when(builder.compare("sgt", spins.value, patience)):
                    leave_if(builder.compare("eq", control.read(BUSY), 0))
