"""Stores on loopback. A server starts when the first test needs it."""

import uuid

import pytest
import servers
from proxy import Proxy
from s3_mock import s3_mock


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with servers.seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as store:
        yield store


@pytest.fixture(scope="session")
def hdfs(tmp_path_factory):
    with servers.hdfs(tmp_path_factory.mktemp("hdfs")) as store:
        yield store


@pytest.fixture
def mock():
    with s3_mock() as store:
        yield store


@pytest.fixture(params=["mock", *(pytest.param(name, marks=pytest.mark.real_server) for name in ("s3", "hdfs"))])
def store(request):
    """An empty folder on each kind of store."""
    return request.getfixturevalue(request.param).within(uuid.uuid4().hex[:12])


@pytest.fixture
def proxy(store):
    with Proxy(store.port) as between:
        yield between
