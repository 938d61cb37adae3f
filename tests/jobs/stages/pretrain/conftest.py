import pytest

from tests.jobs.stages.pretrain.rank_processes import Ranks


@pytest.fixture(scope="module")
def ranks():
    processes = Ranks()
    yield processes
    processes.close()
