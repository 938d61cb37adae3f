import pytest

from sarto.jobs.encoders.packed import products


@pytest.fixture(params=["MKL", "oneDNN"])
def library(request, monkeypatch):
    """Each computes the products, whatever this CPU is and however small they are."""
    monkeypatch.setattr(products, "prefers_onednn", lambda: request.param == "oneDNN")
    monkeypatch.setattr(products, "_FEWEST_MULTIPLICATIONS", 1)
