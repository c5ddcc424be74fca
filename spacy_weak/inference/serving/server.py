"""Binding a socket and running Uvicorn. Importing this module needs no optional library."""

import socket
from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING

from ...errors import InputError, check_range
from .service import PredictionService

if TYPE_CHECKING:
    import uvicorn

_SHUTDOWN_TIMEOUT_SECONDS = 30
# Longer than the 60 seconds for which common proxies reuse an idle connection.
_KEEP_ALIVE_TIMEOUT_SECONDS = 75


def check_server_libraries(distribution_name: str) -> None:
    """Raise `InputError` unless the `serve` extra of `distribution_name` is installed."""
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise InputError(
            "Expected FastAPI and Uvicorn for serving, but they are missing. Run: pip install "
            f"'{distribution_name}[serve]'"
        )


def run_server(service: PredictionService, host: str, port: int) -> None:
    """Print the URL, and serve until SIGINT or SIGTERM. Requests in progress are completed."""
    service.warm_up()
    with open_listener(host, port) as listener:
        server = create_server(service)
        address, port = listener.getsockname()[:2]
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        # Uvicorn raises the signal again after it has shut down.
        with suppress(KeyboardInterrupt):
            print(f"Serving at {url}/predict. Press Ctrl-C to stop.", flush=True)
            server.run([listener])


def create_server(service: PredictionService) -> uvicorn.Server:
    """Create the server. It has no access log, because a client may put a text in a URL."""
    import uvicorn

    from .app import create_app

    config = uvicorn.Config(
        create_app(service),
        log_level="warning",
        access_log=False,
        ws="none",
        proxy_headers=False,
        timeout_keep_alive=_KEEP_ALIVE_TIMEOUT_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )
    return uvicorn.Server(config)


def open_listener(host: str, port: int) -> socket.socket:
    """Return a listening socket, or raise `InputError`. Port 0 selects a free port."""
    check_range("the command", "--port", port, 0, 65535)
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"Expected a free port on this machine, but could not listen on --host {host!r:.100} "
            f"--port {port}: {error}. Choose another."
        ) from None
    # Connections inherit this. Without it, each response can wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
