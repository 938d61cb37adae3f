"""A corpus's files and their fingerprint. The login node uses this, so it imports neither Arrow nor NumPy."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from sarto.configs.errors import InputError, placed
from sarto.configs.schema.corpus import Corpus
from sarto.corpus.readers import File, FileListing, list_files

_BY_CONTENT_BYTES = 32 * 2**20
_BY_CONTENT_FILES = 2000


@dataclass(frozen=True)
class CorpusFiles:
    """What a corpus is made from."""

    domains: dict[str, FileListing]
    """By name, in alphabetical order: how a recipe lists them has no bearing on the result."""
    fingerprint: str
    """Of the files' relative paths, sizes and times. A small corpus counts by content instead of time."""
    bytes: int
    """On disk, so compressed files count as they are."""


def survey(corpus: Corpus) -> CorpusFiles:
    """Find a corpus's files, refusing a domain that has none with anything in it."""
    domains = {}
    for name in sorted(corpus.domains):
        with placed(f"domain {name}"):
            domains[name] = list_files(corpus.domains[name])
    files = [(name, file) for name, listing in domains.items() for file in listing.files]
    total = sum(file.size for _, file in files)
    by_content = total <= _BY_CONTENT_BYTES and len(files) <= _BY_CONTENT_FILES
    marks = [(name, f.name, f.size, _digest(f) if by_content else f.mtime_ns) for name, f in files]
    return CorpusFiles(domains, hashlib.sha256(json.dumps(marks).encode()).hexdigest(), total)


def _digest(file: File) -> str:
    try:
        return hashlib.sha256(Path(file.path).read_bytes()).hexdigest()
    except OSError as error:
        raise InputError(f"{file.path} cannot be read: {error.strerror}. Fix or remove it.") from error
