"""Sharing library calls among threads."""

import subprocess
import sys

import pytest

from remx import threads

AFTER_THE_MAIN_THREAD = """
import threading
import mxnet as mx

def work():
    threading.main_thread().join()
    print(mx.nd.softmax(mx.nd.random.gamma(shape=(1024, 1024))).sum().round().asscalar())

threading.Thread(target=work).start()
"""


@pytest.mark.parametrize("count", [1, 5])
def test_results_keep_their_order_and_errors_reach_the_caller(count, monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: count)
    assert threads.in_parallel(str, range(100)) == list(map(str, range(100)))
    assert threads.in_parallel(str, []) == []
    with pytest.raises(ZeroDivisionError):
        threads.in_parallel(lambda n: 1 / (n - 50), range(100))


def test_a_thread_computes_after_the_main_one_has_ended():
    command = [sys.executable, "-c", AFTER_THE_MAIN_THREAD]
    assert subprocess.check_output(command, text=True, timeout=60) == "1024.0\n"
