"""An MCAP file's messages, read from the front. A recorder that dies writes no index, which other readers need."""

import io
import struct
import sys
import zlib
from collections.abc import Iterator
from typing import IO, Any

from trundle.core.files import MB

RECORD_LIMIT_MB = 1024
_MAGIC = b"\x89MCAP0\r\n"
_FOOTER, _SCHEMA, _CHANNEL, _MESSAGE, _CHUNK = 2, 3, 4, 5, 6

Entry = tuple[str, str, int | None, bytes]
"""A message's topic, type, log time in ns and data. With no time, it only announces the topic."""


def unpacking(stream: IO[bytes], compression: str) -> Any:
    """`stream` as it was before it was compressed."""
    if compression == "lz4":
        import lz4.frame

        return lz4.frame.open(stream)
    if compression != "zstd":
        raise ValueError(f"its compression {compression[:20]!r} is unknown")
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd.open(stream)


def read_up_to(stream: Any, size: int) -> bytes:
    """Fewer than `size` bytes where the data stops short, compressed or not."""
    if size > RECORD_LIMIT_MB * MB:
        raise ValueError(f"a record is over the limit of {RECORD_LIMIT_MB} MB")
    parts = []
    try:
        while size and (part := stream.read1(min(size, MB))):
            parts.append(part)
            size -= len(part)
    except EOFError:
        pass
    return b"".join(parts)


def entries(stream: IO[bytes]) -> Iterator[Entry]:
    """In the order of writing. Raises `EOFError` after the last whole message of a file that stops short."""
    if not _MAGIC.startswith(read_up_to(stream, len(_MAGIC))):
        raise ValueError("it is no MCAP file")
    types: dict[int, str] = {}
    channels: dict[int, tuple[str, str]] = {}
    for kind, body in _records(stream):
        if kind == _MESSAGE:
            channel, _, logged = struct.unpack_from("<HIQ", body)
            yield *channels[channel], logged, body[22:]
        elif kind == _SCHEMA:
            types[struct.unpack_from("<H", body)[0]] = _text(body, 2)
        elif kind == _CHANNEL:
            channel, schema = struct.unpack_from("<HH", body)
            channels[channel] = _text(body, 4), types.get(schema, "")
            yield *channels[channel], None, b""
        elif kind == _FOOTER:
            return
    raise EOFError


def _text(body: bytes, at: int) -> str:
    return body[at + 4 : at + 4 + struct.unpack_from("<I", body, at)[0]].decode()


def _records(stream: IO[bytes], in_chunk: bool = False) -> Iterator[tuple[int, bytes]]:
    """Each whole record's kind and body, with chunks opened. Zeros are disk space that was never written."""
    held = None
    while len(head := read_up_to(stream, 9)) == 9 and head[0]:
        if held:
            yield held
        kind, size = struct.unpack("<BQ", head)
        body = read_up_to(stream, size)
        held = (kind, body) if len(body) == size else None
        if kind == _CHUNK and not in_chunk:
            held = None
            yield from _chunk(body, whole=len(body) == size and stream.peek(1)[:1] != b"\0")  # type: ignore[attr-defined]
    if held and head[:1] != b"\0":  # Or else the zeros may have begun within it.
        yield held


def _chunk(body: bytes, whole: bool) -> Iterator[tuple[int, bytes]]:
    if not whole:
        body = body.rstrip(b"\0")
    if len(body) < 44:
        return
    size, checksum = struct.unpack_from("<QI", body, 16)
    compression = _text(body, 28)
    data = body[40 + len(compression) :]
    if compression:
        data = read_up_to(unpacking(io.BytesIO(data), compression), size)
    if whole and (len(data) < size or checksum not in (0, zlib.crc32(data))):
        raise ValueError("a chunk fails its checksum")
    yield from _records(io.BytesIO(data), in_chunk=True)
