import bz2
import gzip
import lzma

import pyarrow as pa
import pytest

from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Reading
from sarto.corpus.readers import Notes
from sarto.corpus.readers.source import open_source, read_chunks

TEXT = "".join(f"riga {n * n} è qui\n" for n in range(20_000))
COMPRESSORS = {
    "gzip": gzip.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
    "bzip2": lambda data: bz2.compress(data, 1),
    "xz": lambda data: lzma.compress(data, preset=0),
}


def read(path):
    source = open_source(path, Reading(), Notes())
    return source.compression, "".join(read_chunks(source))


@pytest.mark.parametrize("compression", COMPRESSORS)
def test_joined_files_are_read_to_the_end_whatever_their_name(write, compression):
    content = COMPRESSORS[compression](TEXT.encode()) * 2
    assert read(write(content, "a.gz")) == read(write(content, "a.xz")) == (compression, TEXT * 2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("shift", range(4))
def test_an_emoji_across_the_end_of_the_sample_changes_nothing(write, encoding, shift):
    text = "a" * (65536 // {"utf-8": 1, "utf-32": 4}.get(encoding, 2) - shift)
    mark = "\ufeff" * (encoding == "utf-16-be")
    assert read(write(f"{mark}{text}😀😀\n".encode(encoding))) == (None, f"{text}😀😀\n")


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (b"uno\nd\xe8e\n" + "Il comune delibera perché la città è in festa.\n".encode() * 50, 2),
        ("text,label\nОчень плохой сервис,neg\n".encode("cp1251"), 2),
        ("text,label\n今天天气很好,pos\n服务太差,neg\n".encode("gbk"), 2),
    ],
)
def test_damaged_utf8_and_other_code_pages_stop_and_name_the_setting(write, content, line):
    with pytest.raises(InputError, match=f"line {line}: .*`encoding`"):
        read(write(content))


def test_utf8_that_mentions_another_encoding_is_still_utf8(write):
    text = "charset=windows-1252 perché\n"
    assert read(write(text)) == (None, text)


def test_a_file_that_was_decompressed_but_kept_its_name_is_read(write):
    assert read(write(TEXT, "a.txt.gz")) == (None, TEXT)


def test_zstd_may_start_with_a_skippable_frame_as_pzstd_writes_it(write):
    frame = b"\x50\x2a\x4d\x18\x04\0\0\0size"
    assert read(write(frame + COMPRESSORS["zstd"](TEXT.encode()))) == ("zstd", TEXT)


@pytest.mark.parametrize("compression", COMPRESSORS)
def test_damage_and_a_missing_end_are_reported_with_the_file(write, compression):
    whole = COMPRESSORS[compression](TEXT.encode())
    for content in (whole[:-4], whole[:30] + b"\xff" * 50 + whole[80:]):
        with pytest.raises(InputError, match=f"data.csv: its {compression} data is damaged or cut short"):
            read(write(content))


def test_a_compressed_file_that_has_gone_is_not_called_damaged(write):
    source = open_source(write(gzip.compress(b"text")), Reading(), Notes())
    source.path.unlink()
    with pytest.raises(InputError, match=r"data\.csv: No such file"):
        list(read_chunks(source))
