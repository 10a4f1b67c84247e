"""Check that memory stays flat over long runs, and time how soon Ctrl-C is heard. Needs POSIX."""

import argparse
import itertools
import os
import resource
import signal
import sys
import threading
import time

import mxnet as mx
from mxnet.gluon import nn

_ALLOWED_GROWTH_MB = 32


def peak_mb():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20


def trainer_step():
    net = nn.HybridSequential()
    net.add(nn.Conv2D(4, 3), nn.BatchNorm(), nn.Activation("relu"), nn.GlobalAvgPool2D())
    net.add(nn.Dropout(0.1), nn.Dense(2))
    net.initialize()
    net.hybridize()
    schedule = mx.lr_scheduler.CosineScheduler(10**6, 0.01)  # A new rate at every step.
    trainer = mx.gluon.Trainer(net.collect_params(), "adam", {"lr_scheduler": schedule})

    def step(shape):
        with mx.autograd.record():
            loss = net(mx.nd.random.normal(shape=shape)).square().sum()
        loss.backward()
        trainer.step(shape[0])
        loss.asscalar()

    return step


def stays_flat(what, shapes, count):
    """Whether the peak stops rising after the first fifth of the steps."""
    step, peaks = trainer_step(), []
    for number, shape in zip(range(1, count + 1), shapes):
        step(shape)
        if number % (count // 5) == 0:
            peaks.append(peak_mb())
    print(f"{count:,} {what}: peak MB after each fifth:", *map(round, peaks), flush=True)
    return peaks[-1] - peaks[0] < _ALLOWED_GROWTH_MB


def interruption_seconds():
    """The longest delay, in a block whose one call takes some seconds."""
    net, x = nn.HybridSequential(), mx.nd.ones((8192, 1024))
    net.add(*(nn.Dense(1024, "tanh") for _ in range(24)))
    net.initialize()
    net.hybridize()
    net(x).wait_to_read()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    delays = []
    for wait in 0.2, 0.5, 0.9:
        due = time.monotonic() + wait
        threading.Timer(wait, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            while True:
                net(x).wait_to_read()
        except KeyboardInterrupt:
            delays.append(time.monotonic() - due)
    return max(delays)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--shapes", type=int, default=5_000)
    options = parser.parse_args()
    sizes = ((2, 3, 4 + n % 71, 4 + n // 71 % 71) for n in itertools.count(0, 2003))
    flat = stays_flat("steps", itertools.repeat((4, 3, 8, 8)), options.steps)
    flat &= stays_flat("shapes", sizes, options.shapes)
    delay = interruption_seconds()
    print(f"Ctrl-C was heard within {delay:.2f} s")
    sys.exit(not flat or delay > 1)


if __name__ == "__main__":
    main()
