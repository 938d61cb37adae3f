import pytest


@pytest.fixture
def write(tmp_path):
    """Saves text as UTF-8, with its line ends as they are, or bytes."""

    def save(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
