"""From a file's bytes to its format and its lines, through any compression."""

import codecs
import io
import os
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from sarto.configs.decoding import detect_encoding
from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Reading
from sarto.corpus.readers import limits
from sarto.corpus.readers.files import JSON, TABLES, data_files, extension
from sarto.corpus.readers.findings import Detected, Notes, Unreadable

CHUNK_CHARS = 1 << 20
_HEAD_BYTES = 1 << 16
_COMPRESSIONS = {
    "gzip": rb"\x1f\x8b",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "bzip2": rb"BZh\d1AY&SY",
    "xz": rb"\xfd7zXZ",
}
_XOPEN_FORMATS = {"gzip": "gz", "zstd": "zst", "bzip2": "bz2", "xz": "xz"}
_CONTAINERS = {
    "parquet": rb"PAR1[\x00-\x1f]",
    "arrow": rb"ARROW1\x00|\xff\xff\xff\xff",
    "pdf": rb"\s*%PDF-",
    "zip": rb"PK\x03\x04",
    "office": rb"\xd0\xcf\x11\xe0",
}
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')
_WHOLE_CHARACTERS = re.compile(rb"(?s)(?:....)*..[\0-\x7f]{2}|\xff\xfe|\xfe\xff")
"""Four bytes that end in two of ASCII end a character in every Unicode encoding. So does UTF-16's mark."""

# Decoded text never holds a lone surrogate, so one can mark a bad byte until its line is known.
_BAD_BYTE = "\udcff"
codecs.register_error("sarto.mark", lambda error: (_BAD_BYTE, error.end))


@dataclass(frozen=True)
class Source:
    """A file, and what its first bytes and its name say of it."""

    path: Path
    format: str
    """One of `Reading.format`, or xlsx, parquet, arrow, pdf, docx or folders. Csv is by the name."""
    compression: str | None = None
    encoding: str | None = None
    first_line: str = ""


def open_source(path: Path | str, reading: Reading, notes: Notes) -> Source:
    source = _identify(Path(path), reading)
    notes.detected |= Detected(format=source.format, compression=source.compression, encoding=source.encoding)
    if source.encoding and not reading.encoding and not source.encoding.startswith("utf"):
        notes.warn(
            path,
            f"not valid UTF-8, so it is read as {source.encoding}. Look at its accented letters, then set "
            "`encoding` to that or to the right one.",
        )
    return source


def _identify(path: Path, reading: Reading) -> Source:
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises where a parent is not readable)
        if data_files(path) != [path]:
            return Source(path, "arrow" if (path / "state.json").exists() else "folders")
        raise InputError(f"{path} is a pipe or a device, which can be read only once. Save it to a file.")
    head = _head(path, None)
    if compression := _signature(head, _COMPRESSIONS):
        head = _head(path, compression)
    container = _signature(head, _CONTAINERS)
    if container and compression:
        raise Unreadable(path, f"{container} inside {compression}. Decompress it first")
    if container == "office":
        raise Unreadable(path, "an old or password-protected Office file. Save it as plain .xlsx or .docx")
    if container:
        return Source(path, _office_format(path) if container == "zip" else container)
    if head[257:262] == b"ustar" and b"\0" in head:
        raise Unreadable(path, "a tar archive. Unpack it, and name the files")

    if len(head) == _HEAD_BYTES:
        head = match[0] if (match := _WHOLE_CHARACTERS.match(head)) else head
    encoding = codecs.lookup(reading.encoding or detect_encoding(head)).name
    text = _without_marks(head.decode(encoding, "replace"))
    if text.count("\0") * 500 > len(text) + 500:
        raise Unreadable(path, "not text. If it is UTF-16 with no byte-order mark, set `encoding: utf-16-le`")
    suffix = extension(path.name)
    if reading.format:
        kind: str = reading.format
    elif _JSON_START.match(text) or (suffix in JSON and text.lstrip().startswith(("[", "{", '"'))):
        kind = "json"
    else:
        kind = "csv" if suffix in TABLES else "json" if suffix in JSON else "text"
    return Source(path, kind, compression, encoding, re.split(r"[\r\n]", text[:2000].lstrip(), maxsplit=1)[0])


def _without_marks(text: str) -> str:
    """A byte-order mark starts a file, and so each part of files that were joined."""
    return re.sub("(?m)^\ufeff+", "", text) if "\ufeff" in text else text


def _head(path: Path, compression: str | None) -> bytes:
    with open_bytes(path, compression) as stream:
        return stream.read(_HEAD_BYTES)


def _signature(head: bytes, signatures: dict[str, bytes]) -> str | None:
    return next((name for name, signature in signatures.items() if re.match(signature, head)), None)


def _office_format(path: Path) -> str:
    try:
        with zipfile.ZipFile(path) as archive:
            sizes = {member.filename: member.file_size for member in archive.infolist()}
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
        raise Unreadable(path, "damaged or cut short. Copy it again") from None
    if sum(sizes.values()) > limits.UNPACKED_BYTES:
        raise Unreadable(
            path, f"unzips to more than {limits.UNPACKED_BYTES >> 20} MiB, the limit. Save it as CSV or text"
        )
    if "xl/workbook.xml" in sizes:
        return "xlsx"
    if any(name.startswith("word/document") for name in sizes):
        return "docx"
    raise Unreadable(path, "a zip archive that is neither .xlsx nor .docx. Unpack it, or save it as one")


@contextmanager
def open_bytes(path: Path, compression: str | None) -> Iterator[BinaryIO]:
    """The decompressed bytes. A failure to read them, also in the caller's block, names the file."""
    opener: Callable[..., Any] = open
    if compression:
        from xopen import xopen

        # With threads, xopen may start a program, which Slurm's signals would end.
        opener = partial(xopen, threads=0, format=_XOPEN_FORMATS[compression])
    try:
        with opener(path, "rb") as stream:
            yield stream
    except Exception as error:  # Each of xopen's decompressors has an error class of its own.
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{path}: {error.strerror}. Make it readable, or leave it out.") from None
        if not compression or isinstance(error, InputError | MemoryError):
            raise
        raise InputError(f"{path}: its {compression} data is damaged or cut short. Copy it again.") from None


def read_chunks(source: Source, start: int = 0, end: int | None = None) -> Iterator[str]:
    """The text, in pieces of bounded size, with every line end as `\\n`."""
    before = "\n"
    for number, chunk in enumerate(_decode(source, start, end)):
        if _BAD_BYTE in chunk:
            line = _line_at(source, start, end, number) + chunk.count("\n", 0, chunk.index(_BAD_BYTE))
            raise InputError(
                f"{source.path} line {line}: a byte that is not valid {source.encoding}. Set `encoding` to "
                "the file's own, such as cp1252, cp1251 or gbk, or fix that line."
            )
        yield _without_marks(before + chunk)[1:] if "\ufeff" in chunk else chunk
        before = chunk[-1]


def read_blocks(source: Source, start: int = 0, end: int | None = None) -> Iterator[str]:
    """The same, in pieces that end at line ends. The last one may lack its own."""
    rest = ""
    for number, chunk in enumerate(read_chunks(source, start, end)):
        first, last = chunk.find("\n"), chunk.rfind("\n")
        if len(rest) + (len(chunk) if first < 0 else first) > limits.RECORD_CHARS:
            raise InputError(
                f"{source.path} line {_line_at(source, start, end, number)}: longer than "
                f"{limits.RECORD_CHARS:,} characters, the limit. Break it into lines."
            )
        if first < 0 or len(chunk) < CHUNK_CHARS // 2:  # A short chunk is the last.
            rest += chunk
        else:
            yield rest + chunk[: last + 1]
            rest = chunk[last + 1 :]
    if rest:
        yield rest


def read_lines(source: Source, skip: int = 0) -> Iterator[tuple[int, str]]:
    """Numbered lines, without their ends. Form feeds and Unicode's separators are part of a line."""
    if not skip and re.fullmatch(r"```+ ?\w*\s*", source.first_line):
        raise InputError(f"{source.path} starts with a Markdown fence (```). Remove it, and the closing one.")
    number = 0
    for block in read_blocks(source):
        # DOS ended a file with Ctrl-Z.
        for line in block.removesuffix("\x1a").removesuffix("\n").split("\n"):
            number += 1
            if number > skip:
                yield number, line


def _decode(source: Source, start: int, end: int | None) -> Iterator[str]:
    with open_bytes(source.path, source.compression) as stream:
        if end is not None:
            import pyarrow as pa

            stream = io.BufferedReader(pa.PythonFile(stream, "r").get_stream(start, end - start))
        with io.TextIOWrapper(stream, source.encoding, errors="sarto.mark") as text:
            try:
                yield from iter(lambda: text.read(CHUNK_CHARS), "")
            except UnicodeError as error:
                raise InputError(f"{source.path}: {error}. Set `encoding` to the file's own.") from None


def _line_at(source: Source, start: int, end: int | None, chunk: int) -> int:
    """The line on which a chunk starts. Lines are counted only for an error, so reading does not pay."""
    before = sum(text.count("\n") for text in _decode(source, 0, start)) if start else 0
    within = zip(range(chunk), _decode(source, start, end), strict=False)
    return 1 + before + sum(text.count("\n") for _, text in within)
