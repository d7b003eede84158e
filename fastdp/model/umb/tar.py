"""The archive around a UMB model. Nothing is unpacked that the index does not account for."""

import gzip
import io
import os
import posixpath
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

from fastdp import memory
from fastdp.errors import ModelError
from fastdp.files import PathLike, replacing

INDEX = "index.json"
_MARKS = {"gzip": (0, b"\x1f\x8b\x08"), "xz": (0, b"\xfd7zXZ\x00"), "plain": (257, b"ustar")}
_BEST_RATIO = {"gzip": 1_100, "xz": 7_000, "plain": 1}  # No data compresses further.
# What may be unpacked on trust: the index, headers, strings, and files that are passed over.
_TRUSTED_BYTES, _TRUSTED_RATIO = 16 << 20, 100
_PARSED_RATIO = 30  # Bytes that Python may need for a byte of JSON, or of a table of strings.
_PIECE = 1 << 20


def recognises(path: PathLike) -> bool:
    """Whether the file starts as a tar archive, or a compressed one, does."""
    if not os.path.isfile(path):  # Looking into a pipe would use it up.
        return False
    with open(path, "rb") as file:
        return _packing(file) is not None


def _packing(file: BinaryIO) -> str | None:
    head = file.read(tarfile.BLOCKSIZE)
    file.seek(0)
    return next((name for name, (at, mark) in _MARKS.items() if head.startswith(mark, at)), None)


def _unpacking(file: BinaryIO, packing: str) -> Any:
    if packing == "xz":
        import lzma  # Python can be built without it.

        return lzma.LZMAFile(file)
    return gzip.GzipFile(fileobj=file) if packing == "gzip" else file


class _Metered:
    """A stream that refuses to pass `limit`. tarfile itself reads as much as any header says."""

    def __init__(self, stream: BinaryIO, limit: int) -> None:
        self._stream, self.limit, self.tell = stream, limit, stream.tell
        self.last = b""  # What was read last.

    def check(self, position: int) -> None:
        if position > self.limit:
            raise ValueError(f"it unpacks to over {self.limit:,} bytes, more than its model needs")

    def read(self, size: int) -> bytes:
        self.check(self.tell() + size)
        self.last = self._stream.read(size)
        return self.last

    def seek(self, position: int) -> int:
        self.check(position)
        return self._stream.seek(position)

    def seekable(self) -> bool:
        return True


class Reader:
    """Reads the `index`, and then the `files` that it calls for."""

    def __init__(self, file: BinaryIO) -> None:
        packing, size = _packing(file) or "plain", os.fstat(file.fileno()).st_size
        self.capacity = size * _BEST_RATIO[packing]  # The most bytes that it could hold.
        self._stream = _Metered(_unpacking(file, packing), _TRUSTED_BYTES + _TRUSTED_RATIO * size)
        self._place = "at its start"
        with self._locating():
            self._tar = tarfile.TarFile(fileobj=self._stream)  # type: ignore[arg-type]

    def index(self) -> bytes:
        with self._locating():
            for name, member in self._members():
                if name == INDEX:
                    return self._contents(member, None).tobytes()
        raise ModelError(f"it is an archive with no {INDEX}, so it is not UMB")

    def files(self, sizes: Mapping[str, int | None], spare: int) -> dict[str, np.ndarray]:
        """The bytes of those files in `sizes` that are present. A size of None is not known.

        Such files, and all the unwanted ones, get `spare` more bytes between them.
        """
        found = {}
        self._stream.limit += spare
        with self._locating():
            for name, member in self._members():
                if name in found:
                    raise ValueError("the file comes twice")
                if name in sizes:
                    found[name] = self._contents(member, sizes[name])
            # tarfile takes a bad header for the end, after which files would seem to be omitted.
            if self._stream.last != bytes(tarfile.BLOCKSIZE):
                raise ValueError("neither a header nor the end of the archive follows")
            self._place = "at its end"
            while self._stream.read(_PIECE):  # The checksum of a compressed file comes last.
                pass
        return found

    def _members(self) -> Iterator[tuple[str, tarfile.TarInfo]]:
        for member in self._tar:
            name = posixpath.normpath(member.name).lstrip("/")
            self._place = f"at {name[:200]!r}"
            yield name, member

    def _contents(self, member: tarfile.TarInfo, size: int | None) -> np.ndarray:
        if not member.isfile() or (source := self._tar.extractfile(member)) is None:
            raise ValueError("that is not a file")
        if size not in (None, member.size):
            raise ValueError(f"it has {member.size:,} bytes, but {INDEX} calls for {size:,}")
        self._stream.limit += size or 0
        self._stream.check(member.offset_data + member.size)
        if size is None:
            memory.require(_PARSED_RATIO * member.size, f"reading {member.name}")
        data = np.empty(member.size, np.uint8)
        for start in range(0, len(data), _PIECE):
            data[start : start + _PIECE] = np.frombuffer(source.read(_PIECE), np.uint8)
        return data

    @contextmanager
    def _locating(self) -> Iterator[None]:
        """Each library that unpacks has errors of its own, and none says where it was."""
        try:
            yield
        except MemoryError, ImportError:
            raise
        except Exception as error:
            raise ModelError(f"it is damaged or cut short {self._place}: {error}") from None


def write(path: PathLike, files: Mapping[str, bytes | np.ndarray]) -> None:
    """Replace `path`, all at once. Even the quickest gzip adds the checksum that tar lacks."""
    with (
        replacing(path) as file,
        gzip.GzipFile("", "wb", 1, file, mtime=0) as packed,
        tarfile.TarFile(mode="w", fileobj=packed, copybufsize=_PIECE) as tar,
    ):
        for name, contents in files.items():
            member, data = tarfile.TarInfo(name), bytes(memoryview(contents))  # type: ignore[arg-type]
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
