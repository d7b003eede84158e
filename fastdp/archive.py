"""The file format of saved models, results and checkpoints.

It is an uncompressed `.npz` that `numpy.load` opens too: vectors, and a JSON note with a kind and
a version. Each vector is aligned in the file, so that a large file can be memory-mapped.
"""

import hashlib
import io
import json
import mmap
import os
import re
import struct
import sys
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

from fastdp import memory
from fastdp.errors import ModelError
from fastdp.files import PathLike, replacing

VERSION = 2
_SINCE = {"scales": 2}  # Vectors that an earlier version's reader would wrongly leave out.
MAPPED_FROM = 64 << 20  # Bytes. A smaller file is read, and can then be changed freely.
_NOTE = "fastdp.json"
_TOO_SMALL = "it is compressed, or claims more data than it holds"
_ALIGNMENT = 64  # NumPy pads an array's header to this too.
_LOCAL_HEADER = struct.Struct("<26xHH")  # It ends with the lengths of the name and the extra field.
_ZIP64_FIELD = 20
_PIECE = 16 << 20  # Bytes handled between chances for Ctrl-C.
_VECTOR = re.compile(
    rb"\x93NUMPY\x01\x00..\{'descr': '([<>|](?:b1|[iu][1248]|f[48]))', 'fortran_order': False, "
    rb"'shape': \((\d{1,19}),\), \} *\n",
    re.DOTALL,
)


class _Mapping(mmap.mmap):
    """A read-only map of an archive, whose pages can be dropped with nothing lost."""


def write(
    path: PathLike, kind: str, note: Mapping[str, Any], vectors: Mapping[str, np.ndarray]
) -> None:
    """Replace `path`, all at once, with `note` (anything that JSON holds) and numeric `vectors`."""
    version = max((_SINCE.get(name, 1) for name in vectors), default=1)
    label = {"kind": kind, "version": version, "vectors": list(vectors), "note": note}
    text = json.dumps(label, default=np.generic.item)
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_NOTE), text)
        for name, vector in vectors.items():
            member = zipfile.ZipInfo(f"{name}.npy")
            used = archive.start_dir + _LOCAL_HEADER.size + len(member.filename) + _ZIP64_FIELD
            padding = -(used + 4) % _ALIGNMENT
            member.extra = struct.pack(f"<HH{padding}x", 0xFDFD, padding)  # Readers skip it.
            header = {"descr": vector.dtype.str, "fortran_order": False, "shape": (vector.size,)}
            with archive.open(member, "w", force_zip64=True) as stream:
                np.lib.format.write_array_header_1_0(stream, header)
                stream.writelines(_pieces(vector))


def read(
    path: PathLike, kind: str, *, checksums: slice = slice(None)
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The note and the read-only vectors of a file that holds a `kind`.

    `checksums` picks the vectors to verify, so that processes can share that work. Of a large
    file, only what the caller touches comes to be held in memory.
    """
    with open(path, "rb") as file, checking(path, kind):
        data = _contents(file, shared=checksums != slice(None))
        archive = zipfile.ZipFile(io.BytesIO(data) if isinstance(data, bytes) else file)
        label = _label(archive)
        if label["kind"] != kind:
            raise ValueError(f"it holds a {label['kind']}")
        if label["version"] > VERSION:
            raise ValueError(f"its format is version {label['version']}; upgrade fastdp")
        listed = {member.filename: member for member in archive.infolist()}
        members = {name: listed[f"{name}.npy"] for name in label["vectors"]}
        if sum(member.file_size for member in members.values()) > len(data):
            raise ValueError(_TOO_SMALL)
        checked = list(members)[checksums]
        vectors = {name: _vector(data, member, name in checked) for name, member in members.items()}
        return dict(label["note"]), vectors


def release(vector: np.ndarray) -> None:
    """If `vector` is mapped, drop its file's pages from this process. They return if touched."""
    source: Any = vector
    while isinstance(source, np.ndarray | memoryview):
        source = source.obj if isinstance(source, memoryview) else source.base
    if isinstance(source, _Mapping) and hasattr(mmap, "MADV_DONTNEED"):
        source.madvise(mmap.MADV_DONTNEED)


def kind_of(path: PathLike) -> str | None:
    """What a file says it holds, such as "model" or "result"; None if it is in another format."""
    if not os.path.isfile(path):  # Looking into a pipe would use it up.
        return None
    try:
        with checking(path, "file"), zipfile.ZipFile(path) as archive:
            return str(_label(archive)["kind"])
    except ModelError:
        return None


@contextmanager
def checking(path: PathLike, kind: str) -> Iterator[None]:
    """Report whatever goes wrong in making sense of a file as one error that names the file."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        if isinstance(error, zipfile.BadZipFile):
            cause = "it is damaged, cut short or in another format"
        else:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise ModelError(f"cannot load a {kind} from {os.fspath(path)}: {cause}") from None


def fingerprint(vectors: Iterable[np.ndarray]) -> str:
    """A name for these contents that tells them from others, though not from a forgery."""
    parts = [(vector.dtype.str, vector.size, _checksum(vector)) for vector in vectors]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _pieces(array: np.ndarray) -> Iterator[memoryview]:
    raw = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
    return (raw[start : start + _PIECE] for start in range(0, len(raw), _PIECE))


def _checksum(array: np.ndarray) -> int:
    total = 0
    for piece in _pieces(array):
        total = zlib.crc32(piece, total)
        release(array)
    return total


def _contents(file: BinaryIO, shared: bool) -> bytes | mmap.mmap:
    if (size := os.fstat(file.fileno()).st_size) < MAPPED_FROM:
        return file.read(MAPPED_FROM)
    # Windows lets nobody replace a mapped file, so there a copy is better if there is room for it.
    if sys.platform == "win32" and not shared and size < memory.available() / 2:
        return file.read(size)
    return _Mapping(file.fileno(), 0, access=mmap.ACCESS_READ)


def _label(archive: zipfile.ZipFile) -> dict[str, Any]:
    if _NOTE not in archive.namelist():
        raise ValueError("it is an archive in another format")
    member = archive.getinfo(_NOTE)
    if member.compress_type != zipfile.ZIP_STORED or member.compress_size > archive.start_dir:
        raise ValueError(_TOO_SMALL)
    return json.loads(archive.read(_NOTE))


def _vector(data: bytes | mmap.mmap, member: zipfile.ZipInfo, checksum: bool) -> np.ndarray:
    start = member.header_offset + _LOCAL_HEADER.size
    start += sum(_LOCAL_HEADER.unpack_from(data, member.header_offset))
    raw = np.frombuffer(data, np.uint8, member.file_size, start)
    header = _VECTOR.match(raw[:256].tobytes())
    if not header or (checksum and _checksum(raw) != member.CRC):
        raise ValueError(f"{member.filename} is damaged")
    vector = raw[header.end() :].view(header[1].decode())
    if len(vector) != int(header[2]):
        raise ValueError(f"{member.filename} claims {int(header[2]):,} items, not {len(vector):,}")
    vector = np.require(vector, vector.dtype.newbyteorder("="), ["A"])
    vector.flags.writeable = False
    return vector
