import pytest

from tests.user import User


@pytest.fixture
def user(cluster, tmp_path):
    yield User(tmp_path, cluster)
    cluster.cancel_jobs()


@pytest.fixture
def user_without_accounting(cluster_without_accounting, tmp_path):
    yield User(tmp_path, cluster_without_accounting)
    cluster_without_accounting.cancel_jobs()
