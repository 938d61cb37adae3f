import pytest

from tests.jobs.stages.pretrain.rank_processes import Ranks, undo_patches
from tests.jobs.stages.pretrain.reference import SETTINGS, make_inputs, stock_training


@pytest.fixture(scope="package")
def ranks():
    processes = Ranks()
    yield processes
    processes.close()


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """Without dropout, and with a vocabulary that two ranks cannot halve."""
    return make_inputs(tmp_path_factory.mktemp("plain"), dropout=0.0, vocab_size=225)


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    return make_inputs(tmp_path_factory.mktemp("noisy"), "roberta", dropout=0.1)


@pytest.fixture(scope="module")
def stock(plain):
    return stock_training(plain, SETTINGS)


@pytest.fixture
def in_ranks(ranks):
    """Calls a function in the first two ranks' processes. What it patches there is undone after the test."""

    def call(*function):
        return [process.submit(*function).result() for process in ranks.processes[:2]]

    yield call
    call(undo_patches)
