import json

import pytest

from sarto.configs.errors import InputError
from sarto.jobs.models.folder import MODEL_FILE, Member, ModelInfo, read_model_info, write_model_info

INFO = ModelInfo("ensemble", "ner", ("LOC", "PER"), {"method": "mean"}, members=(Member("../../trial/a", 2),))


def test_what_is_written_is_read_back_also_with_keys_of_a_later_release(tmp_path):
    write_model_info(tmp_path, INFO)
    file = tmp_path / MODEL_FILE
    file.write_text(json.dumps({**json.loads(file.read_text()), "later": 1}))
    assert read_model_info(tmp_path) == INFO


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "has no sarto_model.json"), ("{", "is damaged"), ('{"format": 3}', "newer Sarto")],
)
def test_a_folder_that_is_no_model_is_refused(tmp_path, content, message):
    if content:
        (tmp_path / MODEL_FILE).write_text(content)
    with pytest.raises(InputError, match=message):
        read_model_info(tmp_path)
