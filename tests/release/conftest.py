import pytest

from tests.release.releases import RELEASES, install

pytest.register_assert_rewrite("tests.release.continuations")


@pytest.fixture(scope="session", params=RELEASES, ids=lambda commit: commit[:7])
def release(request, tmp_path_factory):
    return install(request.param, tmp_path_factory.mktemp("release"))
