import pytest

from tests.jobs.pretrain.rank_processes import Ranks


@pytest.fixture(scope="module")
def ranks():
    processes = Ranks()
    yield processes
    processes.close()
