import pickle

import psutil

from benchmarks.ready_sequences import write_sequences
from sarto.corpus.tokens.sequences import Sequences


def test_sequences_come_back_by_index_and_domain(tmp_path):
    write_sequences(tmp_path, {"a": [[1, 5, 2], [1, 2]], "none": [], "b": [[1, 70000, 8, 2]]})
    train = Sequences(tmp_path, "train")
    assert [ids.tolist() for ids in train] == [[1, 5, 2], [1, 2], [1, 70000, 8, 2]]
    assert train.lengths([2, 0, 2, 1]).tolist() == [4, 3, 4, 2]
    assert train.domains == {"a": range(2), "b": range(2, 3)}
    assert (train.tokens, train.max_length) == (9, 4)
    assert pickle.loads(pickle.dumps(train))[2].tolist() == [1, 70000, 8, 2]
    assert len(Sequences(tmp_path, "held_out")) == 0


def test_mapped_shards_hold_no_file_descriptors(tmp_path):
    write_sequences(tmp_path, {f"d{n}": [[n]] for n in range(20)})
    train, before = Sequences(tmp_path), psutil.Process().num_fds()
    assert [ids[0] for ids in train] == list(range(20))
    assert psutil.Process().num_fds() <= before
