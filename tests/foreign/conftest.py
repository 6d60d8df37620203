import numpy as np
import pytest

from cubekiln import Client


@pytest.fixture(scope="session")
def client(server):
    with Client(server.url) as service:
        yield service


@pytest.fixture(autouse=True)
def _own_triton_cache(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "triton"))


@pytest.fixture
def rng():
    return np.random.default_rng(0)
