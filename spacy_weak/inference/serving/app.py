"""The routes of the server."""

import logging
import traceback
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from ...errors import InputError
from .batching import QueueFullError, RequestBatcher
from .schemas import Error, Health, build_request_model, build_response_model, parse_request
from .service import PredictionService

MAX_BODY_BYTES = 10_000_000

_ERROR_DESCRIPTIONS = {
    400: "The body is malformed, or has too many texts or too long a text.",
    413: f"The body has more than {MAX_BODY_BYTES:,} bytes.",
    503: "Too many requests are waiting.",
}
_logger = logging.getLogger("uvicorn.error")


def create_app(service: PredictionService) -> FastAPI:
    """Create the ASGI application. It serves no HTML, because those pages load remote scripts."""
    app = FastAPI(
        title="Text classifier",
        version="1",
        docs=None,
        # Its log records would include exception messages, which may quote a text.
        telemetry={"logs": False},
    )
    batcher = RequestBatcher(service)
    request_model = build_request_model(service)
    content = {"application/json": {"schema": request_model.model_json_schema()}}
    responses: dict[int | str, dict[str, Any]] = {
        status: {"model": Error, "description": description}
        for status, description in _ERROR_DESCRIPTIONS.items()
    }

    @app.post(
        "/predict",
        operation_id="predict",
        response_model=build_response_model(service),
        responses=responses,
        openapi_extra={"requestBody": {"required": True, "content": content}},
    )
    async def predict(request: Request) -> Response:
        """Classify texts. The predictions are in the order of the texts."""
        body = await _read_body(request)
        try:
            texts, meta = parse_request(body, request_model, service)
            predictions = await batcher.predict(texts, meta, len(body)) if texts else []
        except Exception as error:
            raise _convert_error(error) from None
        return JSONResponse({"predictions": predictions})

    @app.get("/health", operation_id="get_health")
    async def get_health() -> Health:
        """Confirm that the model is loaded, and list its labels."""
        labels = {textcat.name: list(textcat.labels) for textcat in service.textcats}
        return Health(status="ok", labels=labels)

    return app


async def _read_body(request: Request) -> bytes:
    """Return the body. Refuse it as soon as its declared or received size exceeds the limit.

    Starlette's `max_body_size` does not tell the client what the limit is.
    """
    body = bytearray()
    _check_body_size(int(request.headers.get("content-length", 0)))
    try:
        async for chunk in request.stream():
            body += chunk
            _check_body_size(len(body))
    except ClientDisconnect:
        raise HTTPException(400, "Expected a complete body, but the connection closed.") from None
    return bytes(body)


def _check_body_size(byte_count: int) -> None:
    """Raise an `HTTPException` with status 413 if `byte_count` exceeds `MAX_BODY_BYTES`."""
    if byte_count > MAX_BODY_BYTES:
        raise HTTPException(
            413,
            f"Expected a body of at most {MAX_BODY_BYTES:,} bytes, but got more. Send fewer texts "
            "per request.",
        )


def _convert_error(error: Exception) -> HTTPException:
    """Return the response for `error`. Log an unexpected one, without its message."""
    if isinstance(error, InputError):
        return HTTPException(400, str(error))
    if isinstance(error, QueueFullError):
        detail = "Too many requests are waiting. Send this one again later."
        return HTTPException(503, detail, headers={"Retry-After": "1"})
    # The message of an exception may quote a text.
    frames = "".join(traceback.format_tb(error.__traceback__))
    _logger.error("Prediction failed with %s:\n%s", type(error).__name__, frames)
    return HTTPException(500, f"Prediction failed with {type(error).__name__}.")
