import pytest

import mxnet as mx


def on_devices(*values):
    return [mx.nd.full(2, value, mx.cpu(number)) for number, value in enumerate(values)]


def firsts(arrays):
    return [array.asnumpy()[0] for array in arrays]


@pytest.fixture(params=[("local", [3, 5]), ("device", ["a", "b"])])
def store_and_keys(request):
    name, keys = request.param
    store = mx.kv.create(name)
    store.init(keys, [mx.nd.ones(2)] * 2)
    return store, keys


def test_pushed_arrays_are_summed_and_replace_the_value(store_and_keys):
    store, keys = store_and_keys
    values, out = [on_devices(1, 2, 3), on_devices(4)], on_devices(0, 0)
    store.pushpull(keys, values)
    assert [firsts(arrays) for arrays in values] == [[6, 6, 6], [4]]
    values[1][0][:] = 0
    store.pull(keys, out)
    assert firsts(out) == [6, 4] and out[1].context == mx.cpu(1)


def test_a_function_can_be_the_updater(store_and_keys):
    store, keys = store_and_keys
    seen, out = [], on_devices(0, 0)
    store._set_updater(lambda key, pushed, kept: seen.append(key) or kept.__iadd__(pushed))
    store.pushpull(keys, [on_devices(1, 2), on_devices(5)], out)
    assert seen == keys and firsts(out) == [4, 6]


def test_the_optimizer_runs_on_the_store_and_its_states_are_saved(store_and_keys, tmp_path):
    store, keys = store_and_keys
    store.set_optimizer(mx.optimizer.SGD(learning_rate=1, momentum=0.5))
    store.push(keys, on_devices(2, 4))
    store.save_optimizer_states(tmp_path / "states", dump_optimizer=True)
    store.set_optimizer(mx.optimizer.Adam())
    store.load_optimizer_states(tmp_path / "states")
    out = on_devices(0, 0)
    store.pushpull(keys, on_devices(0, 0), out)
    assert firsts(out) == [-2, -5]


def test_a_bad_push_is_named_and_changes_nothing(store_and_keys):
    store, keys = store_and_keys
    good, out = mx.nd.zeros(2), on_devices(0)
    other_kind = "x" if keys[0] == 3 else 0
    for key, value, message in [
        (keys[1] * 2, good, "not been initialized"),
        (other_kind, good, "all integers or all strings"),
        (keys[1], mx.nd.zeros(3), "shape"),
        (keys[1], 1.0, "NDArray"),
    ]:
        with pytest.raises(mx.MXNetError, match=message):
            store.push([keys[0], key], [good, value])
    with pytest.raises(mx.MXNetError, match="already"):
        store.init(keys[0], good)
    store.pull(keys[0], out)
    assert firsts(out) == [1]


def test_compression_carries_over_what_it_holds_back():
    store, out, sums = mx.kv.create("device"), mx.nd.zeros(2), []
    store.set_gradient_compression({"type": "2bit", "threshold": 1})
    store.init(0, out)
    for _ in range(4):
        store.pushpull(0, on_devices(0.375, -5), out)
        sums += firsts([out])
    assert sums == [-1, -1, 0, -1]


@pytest.mark.parametrize("name", ["byteps", "dist_sink", "remote"])
def test_other_stores_are_refused(name):
    with pytest.raises(mx.MXNetError, match=name):
        mx.kv.create(name)


def test_a_registered_store_is_found_by_name():
    store, values = mx.kv.create("TestStore"), on_devices(1, 2)
    store.pushpull(0, values)
    assert firsts(values) == [3, 3] and not store.is_capable("optimizer")
