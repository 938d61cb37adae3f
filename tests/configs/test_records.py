import errno
from pathlib import Path
from unittest import mock

import pytest

from sarto.configs.records import DamagedRecord, find_note, find_record, read_record

STALE = OSError(errno.ESTALE, "Stale file handle")


@pytest.mark.parametrize("read", [read_record, find_record])
def test_a_stale_nfs_handle_is_retried_but_not_for_ever(read):
    with mock.patch.object(Path, "read_bytes") as read_bytes, mock.patch("time.sleep"):
        read_bytes.side_effect = [STALE, STALE, b'{"format": 1}']
        assert read(Path("record.json")) == {"format": 1}
        read_bytes.side_effect = STALE
        with pytest.raises(OSError, match="Stale"):
            read(Path("record.json"))


@pytest.mark.parametrize("content", [b"\0" * 9, b"[]", b"{}"])
def test_damage_is_an_error_in_a_record_and_no_news_in_a_note(tmp_path, content):
    (file := tmp_path / "progress.json").write_bytes(content)
    assert find_note(file) is None
    with pytest.raises(DamagedRecord, match=r"progress\.json is damaged"):
        find_record(file)
