import pytest

from tests.release.releases import RELEASES, install


@pytest.fixture(scope="session", params=RELEASES)
def release(request, tmp_path_factory):
    return install(RELEASES[request.param], tmp_path_factory.mktemp("release"))
