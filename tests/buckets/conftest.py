import logging
import socket
import threading
from collections.abc import Iterator
from pathlib import Path

import pytest
from gcp_storage_emulator.server import create_server
from loopback import Reply, Server
from moto.moto_server.werkzeug_app import create_backend_app
from product import Host
from services import S3, Gcs, Service
from werkzeug.serving import make_server

logging.getLogger("werkzeug").setLevel(logging.ERROR)


@pytest.fixture(scope="session")
def moto_port() -> Iterator[int]:
    server = make_server("127.0.0.1", 0, create_backend_app("s3"))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server.server_port
    server.shutdown()


@pytest.fixture(scope="session")
def emulator_port() -> Iterator[int]:
    # The emulator cannot tell which port it got. This one is reserved until it has taken it.
    with socket.socket() as reservation:
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        port = reservation.getsockname()[1]
        with create_server("127.0.0.1", port, in_memory=True):
            yield port


@pytest.fixture
def host(tmp_path: Path) -> Iterator[Host]:
    nowhere = Server(lambda _: Reply(418))
    host = Host(tmp_path, nowhere.host)
    yield host
    host.close()
    nowhere.close()
    assert nowhere.requests == []


def in_use(service: Service, host: Host) -> Iterator[Service]:
    host.variables |= service.variables()
    yield service
    host.close()
    service.front.close()
    assert service.front.faults == [], "a fault met no request"


@pytest.fixture
def s3(moto_port: int, host: Host) -> Iterator[Service]:
    yield from in_use(S3(moto_port), host)


@pytest.fixture
def gcs(emulator_port: int, host: Host) -> Iterator[Service]:
    yield from in_use(Gcs(emulator_port), host)


@pytest.fixture(params=["s3", "gcs"])
def service(request: pytest.FixtureRequest) -> Service:
    return request.getfixturevalue(request.param)


@pytest.fixture
def late() -> Iterator[Server]:
    """As `issuer`, but it refuses connections until a test has it listen."""
    server = Server(lambda _: Reply(404), listens=False)
    yield server
    server.close()


@pytest.fixture
def issuer() -> Iterator[Server]:
    """Stands for a token or metadata server. It knows only what a test tells it."""
    server = Server(lambda _: Reply(404))
    yield server
    server.close()
