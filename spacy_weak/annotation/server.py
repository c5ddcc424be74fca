"""The annotation page's web server. It accepts only loopback requests with the access token."""

import logging
import secrets
import socket
import threading
import time
from functools import partial
from typing import Any

from flask import Flask, Response, abort, render_template, request
from waitress import create_server
from waitress.wasyncore import close_all
from werkzeug.exceptions import HTTPException

from ..errors import InputError
from .api.routes import register_routes
from .retraining_loop import RetrainingLoop

_LOOPBACK_ADDRESS = "127.0.0.1"
_MAX_REQUEST_BYTES = 2**20
_OUTPUT_TIMEOUT_SECONDS = 30


class AnnotationServer:
    """Binds its port on construction, so that a port conflict is reported before the first fit."""

    def __init__(self, port: int) -> None:
        try:
            self._socket = socket.create_server((_LOOPBACK_ADDRESS, port))
        except OSError as error:
            raise InputError(
                f"Expected a free port, but could not use {port}: {error.strerror}. Choose "
                "another with --port, or omit --port."
            ) from None
        self._port = self._socket.getsockname()[1]
        self._token = secrets.token_urlsafe(24)
        self.url = f"http://{_LOOPBACK_ADDRESS}:{self._port}/?token={self._token}"
        self._server: Any = None

    def start(self, loop: RetrainingLoop) -> None:
        """Serve the page on a background thread."""
        # Waitress would warn whenever a request is queued.
        logging.getLogger("waitress").setLevel(logging.ERROR)
        app = create_app(loop, self._port, self._token)
        self._server = create_server(
            app, sockets=[self._socket], max_request_body_size=_MAX_REQUEST_BYTES
        )
        threading.Thread(target=self._server.run, daemon=True).start()

    def close(self) -> None:
        """Stop serving, and release the port."""
        if self._server:
            # Waits for the handlers in progress. The server's thread closes the sockets.
            self._server.task_dispatcher.shutdown()
            self._wait_for_output()
            self._server.trigger.pull_trigger(partial(close_all, self._server._map))
        else:
            self._socket.close()

    def _wait_for_output(self) -> None:
        """Wait until the buffered responses are sent, as the last one contains the whole report."""
        deadline = time.monotonic() + _OUTPUT_TIMEOUT_SECONDS
        channels = list(self._server.active_channels.values())
        while time.monotonic() < deadline and any(
            channel.connected and channel.total_outbufs_len for channel in channels
        ):
            time.sleep(0.01)


def create_app(loop: RetrainingLoop, port: int, token: str) -> Flask:
    """Create the page's WSGI application, which accepts only requests with `token` to `port`."""
    app = Flask(__name__, static_folder=None)
    nonce = secrets.token_hex(16)
    _register_hooks(app, port, token, nonce)
    register_routes(app, loop, nonce)

    @app.get("/")
    def get_page() -> str:
        """Render the annotation page's HTML."""
        return render_template("teach.html", nonce=nonce, title=loop.title)

    return app


def _register_hooks(app: Flask, port: int, token: str, nonce: str) -> None:
    """Add access control, security headers and error handlers."""
    hosts = [f"{name}:{port}" for name in (_LOOPBACK_ADDRESS, "localhost")]

    @app.before_request
    def check_access() -> None:
        """Abort with 403 for a non-loopback Host, a foreign Origin or a wrong token."""
        host = request.headers.get("Host", "")
        if ":" not in host:
            host += ":80"
        origin = request.headers.get("Origin")
        if host not in hosts or origin not in (None, f"http://{host.removesuffix(':80')}"):
            abort(403, "This page is served only at the URL that the command printed.")
        if not secrets.compare_digest(request.args.get("token", "").encode(), token.encode()):
            abort(403, "Open the URL that the command last printed, with its token.")

    @app.after_request
    def add_security_headers(response: Response) -> Response:
        """Set the CSP, no-store, referrer and nosniff headers on `response`, and return it."""
        response.headers["Content-Security-Policy"] = (
            f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; "
            "style-src-attr 'unsafe-inline'; connect-src 'self'; img-src data:; base-uri 'none'; "
            "form-action 'none'; frame-ancestors 'none'"
        )
        response.headers["Cache-Control"] = "no-store"
        response.headers["Referrer-Policy"] = "same-origin"
        response.headers["X-Content-Type-Options"] = "nosniff"
        return response

    @app.errorhandler(HTTPException)
    def handle_http_error(error: HTTPException) -> tuple[dict[str, Any], int]:
        """Return the error's description as JSON, with its HTTP status or else 400."""
        return {"error": error.description}, error.code or 400

    @app.errorhandler(InputError)
    @app.errorhandler(OSError)
    def handle_user_error(error: Exception) -> tuple[dict[str, Any], int]:
        """Return the error's message as JSON, with HTTP status 400."""
        return {"error": str(error)}, 400
