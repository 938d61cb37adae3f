import pytest

from tests.tiny_models import tiny_model
from tests.tiny_tasks import classification_task, entity_task


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return classification_task(tmp_path_factory.mktemp("classes"))[0]


@pytest.fixture(scope="module")
def entities(tmp_path_factory):
    return entity_task(tmp_path_factory.mktemp("entities"))[0]
