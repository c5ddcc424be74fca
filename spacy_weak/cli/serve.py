"""The `weak serve` command."""

from typing import Annotated

from spacy.cli._util import import_code
from typer import Argument, Option

from .common.error_handling import handle_cli_errors
from .common.options import Code, Device, MinScore
from .predict import LabelSetName


def serve(
    model: Annotated[
        str, Argument(help="The directory or installed package name of a pipeline or an export.")
    ],
    host: Annotated[
        str, Option(help="The address to listen on. 0.0.0.0 accepts other machines too.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(help="The port to listen on. 0 selects a free port.")] = 8000,
    min_score: MinScore = None,
    label_set: LabelSetName = None,
    device: Device = None,
    code: Code = None,
) -> None:
    """Classify texts over HTTP.

    POST /predict with {"texts": [...]} returns {"predictions": [...]}. GET /openapi.json describes
    the API.
    """
    from ..inference.serving.server import check_server_libraries, run_server
    from ..pipeline.prediction.service_loading import load_service

    import_code(code)
    with handle_cli_errors():
        check_server_libraries("spacy-weak")
        service = load_service(model, device=device, min_score=min_score, label_set=label_set)
        run_server(service, host, port)
