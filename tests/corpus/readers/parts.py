from pathlib import Path

from sarto.corpus.readers import split_file


def parts_of(path, reading, target_bytes):
    return split_file(str(path), Path(path).stat().st_size, reading, target_bytes)
