import weakref

import numpy as np
import pytest

from trundle.core.jit import kernel


def triple(number):
    return 3 * number


def flip(data):
    at = data.index(b"ELF") + 200 if b"ELF" in data else len(data) // 2
    return data[:at] + bytes([data[at] ^ 0xFF]) + data[at + 1 :]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-40], lambda data: bytes(len(data)), flip])
def test_a_damaged_cache_is_rebuilt(tmp_path, monkeypatch, suffix, damage):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    kernel(triple)(1)
    [file] = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    rebuilt, cached = kernel(triple), kernel(triple)
    assert (rebuilt(2), len(rebuilt.stats.cache_hits)) == (6, 0)
    assert (cached(3), len(cached.stats.cache_hits)) == (9, 1)


def test_an_argument_that_is_returned_outlives_its_owner_and_none_leaks():
    tail, total = kernel(lambda values: values[1:]), kernel(lambda pair: pair[0][1:].sum() + pair[1])
    values = np.arange(4.0)
    gone, kept = weakref.ref(values), tail(values)
    assert total((values, 1)) == 7
    del values
    assert gone() is not None and kept.tolist() == [1, 2, 3]
    del kept
    assert gone() is None
