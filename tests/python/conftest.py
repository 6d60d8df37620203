import pytest

from cubekiln import Client, Local


@pytest.fixture(scope="session")
def local(tmp_path_factory):
    with Local(cache_dir=tmp_path_factory.mktemp("local")) as service:
        yield service


@pytest.fixture(scope="session")
def client(server):
    with Client(server.url) as service:
        yield service


@pytest.fixture(params=["local", "client"])
def service(request):
    return request.getfixturevalue(request.param)
