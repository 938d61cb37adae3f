import pytest

from sarto.configs.errors import InputError
from sarto.launcher.submit.dataset_layout import configs_of

SHARDS = [f"data/{split}-00000-of-00001.parquet" for split in ("test_matched", "test_mismatched")]
COPY = ["it/test_matched/0000.parquet", "it/unsupervised/0000.parquet"]


@pytest.mark.parametrize(
    ("paths", "card", "splits"),
    [
        (["extra/notes/a.csv", "train.csv"], None, {"train": ["train.csv"]}),
        (
            ["test/pos/1.txt", "train/pos/1.txt"],
            None,
            {"train": ["train/pos/1.txt"], "test": ["test/pos/1.txt"]},
        ),
        (["README.md", "latest.csv"], None, {"train": ["latest.csv"]}),
        (SHARDS, None, {"test_matched": SHARDS[:1], "test_mismatched": SHARDS[1:]}),
        (COPY, None, {"test_matched": COPY[:1], "unsupervised": COPY[1:]}),
        (["a.csv", "en/b.csv"], {"data_files": "*.csv"}, {"train": ["a.csv"]}),
        (["a.csv", "en/b.csv"], {"data_files": "**/*.csv"}, {"train": ["a.csv", "en/b.csv"]}),
        (["test/dev.csv", "train.csv"], {"data_dir": "test"}, {"validation": ["test/dev.csv"]}),
    ],
)
def test_a_split_has_its_own_files_and_no_others(paths, card, splits):
    assert configs_of(paths, [card] if card else [])[""] == splits


def test_a_file_that_could_be_of_two_splits_is_refused():
    with pytest.raises(InputError, match=r"training_data/test\.csv could be train or test"):
        configs_of(["training_data/test.csv", "training_data/train.csv"], [])
