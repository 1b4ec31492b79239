"""Stream voxels out of, and into, plain and compressed files. Memory stays at one chunk."""

import bz2
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np
from isal import isal_zlib
from zlib_ng import gzip_ng, zlib_ng

from tubule.errors import InputError

Encoding = Literal["raw", "gzip", "zlib", "bzip2"]

CHUNK_BYTES = 1 << 20
"""Small enough that a chunk is still in the processor's cache when it is scanned."""
MAX_HEADER_BYTES = 1 << 25


class _Inflated(io.RawIOBase):
    """The content of a zlib or gzip stream."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._inflater = zlib_ng.decompressobj(zlib_ng.MAX_WBITS + 32)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._inflater.eof:
            piece = self._inflater.unconsumed_tail or self._file.read(1 << 14)
            if data := self._inflater.decompress(piece, len(buffer)):
                buffer[: len(data)] = data
                return len(data)
            if not piece and not self._inflater.eof:
                raise EOFError
        return 0


@contextmanager
def decoded(path: Path, encoding: Encoding, start: int = 0) -> Iterator[Any]:
    """Open the bytes that `path` holds from `start` on. A read is short only at the end."""
    with path.open("rb") as file:
        file.seek(start)
        if encoding == "raw":
            yield file
        elif encoding == "zlib":
            yield io.BufferedReader(_Inflated(file))
        else:
            with (gzip_ng.open if encoding == "gzip" else bz2.open)(file) as stream:
                yield stream


def read_exactly(stream: BinaryIO, count: int) -> bytes:
    """Read a header, or a part of one."""
    if not 0 <= count <= MAX_HEADER_BYTES:
        raise InputError(f"its header is damaged: it claims to be {count:,} bytes long.")
    data = stream.read(count)
    if len(data) < count:
        raise EOFError
    return data


def header_lines(file: BinaryIO) -> Iterator[str]:
    """Yield the lines of a text header, leaving `file` just after the last one yielded."""
    while line := file.readline(MAX_HEADER_BYTES - file.tell()):
        yield line.decode(errors="replace").rstrip()


def stream_values(
    stream: Any, dtype: np.dtype, count: int, *, group: int = 1, slack: int = 0
) -> Iterator[np.ndarray]:
    """Yield `count` values in multiples of `group`; then require the end, within `slack` bytes."""
    step = max(CHUNK_BYTES // dtype.itemsize // group, 1) * group
    for done in range(0, count, step):
        size = min(step, count - done) * dtype.itemsize
        if len(data := stream.read(size)) < size:
            raise EOFError
        # Reading on also makes the decompressor verify its checksum.
        if done + step >= count and len(stream.read(slack + 1)) > slack:
            raise InputError(
                f"it holds more than the {count * dtype.itemsize:,} bytes of data that its header declares, "
                "so one of them is damaged. Export it again."
            )
        yield np.frombuffer(data, dtype)


def file_values(
    path: Path,
    encoding: Encoding,
    dtype: np.dtype,
    shape: Sequence[int],
    *,
    channels: int = 1,
    start: int = 0,
    skip: int = 0,
) -> Iterator[np.ndarray]:
    """Stream the values that begin at byte `start` of a file, `skip` decoded bytes in."""
    # Some programs end an uncompressed file with a line break or pad it to a block.
    slack = min(math.prod(shape[:-1]) * dtype.itemsize - 1, 4096) if encoding == "raw" else 0
    with decoded(path, encoding, start) as stream:
        read_exactly(stream, skip)
        yield from stream_values(stream, dtype, math.prod(shape) * channels, group=channels, slack=slack)


def write_values(file: BinaryIO, pieces: Iterable[Any], encoding: Encoding) -> None:
    """Write contiguous buffers, as they are or as one gzip or zlib stream."""
    if encoding == "raw":
        file.writelines(pieces)
        return
    # On label maps ISA-L deflates 2.5 times as fast as zlib-ng, which inflates 4 times as fast.
    deflater = isal_zlib.compressobj(1, wbits=31 if encoding == "gzip" else 15)
    file.writelines(map(deflater.compress, pieces))
    file.write(deflater.flush())
