"""Training with checkpoints, in which worker 1 meets the fate named on the command line."""

import os
import signal
import sys
import time
from pathlib import Path

import numpy as np

import mxnet as mx

fate = sys.argv[1]


def fail():
    Path("failed").touch()
    if fate == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if fate == "exit":
        sys.exit()
    raise ValueError("a bad batch")


if fate == "early" and os.environ["PMI_RANK"] == "1":
    fail()

store = mx.kv.create("dist_sync")
net = mx.gluon.nn.Dense(2, in_units=3)
mx.random.seed(store.rank)
net.initialize()
trainer = mx.gluon.Trainer(net.collect_params(), "adam", kvstore=store)
done = max((int(path.stem) for path in Path().glob("*.states")), default=0)
if done:
    net.load_parameters(f"{done}.params")
    trainer.load_states(f"{done}.states")
    print(f"resuming after step {done}")
data = np.random.default_rng(store.rank).normal(size=(8, 3)).astype("f")
loader = mx.gluon.data.DataLoader(data[done:], 1, num_workers=int(fate == "kill"))
for step, batch in enumerate(loader, done + 1):
    if step == 5 and fate != "none":
        if store.rank == 1:
            fail()
        if fate != "exit":
            time.sleep(100)
    with mx.autograd.record():
        loss = (net(batch) - 1) ** 2
    loss.backward()
    trainer.step(2)
    if store.rank == 0 and step % 2 == 0:
        net.save_parameters(f"{step}.params")
        trainer.save_states(f"{step}.states")
    store._barrier()
