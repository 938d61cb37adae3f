import pytest

from tests.jobs.stages.pretrain.rank_processes import Ranks


@pytest.fixture(scope="package")
def ranks():
    processes = Ranks()
    yield processes
    processes.close()
