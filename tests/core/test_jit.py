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
