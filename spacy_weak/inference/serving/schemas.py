"""The bodies of requests and responses, which also generate the OpenAPI description."""

import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, create_model

from ...errors import InputError
from ...text.doc_utils import remove_surrogates
from ...utils.limits import MAX_TEXT_CHARACTERS
from .service import JsonObject, PredictionService

_EXAMPLE = '{"texts": ["I was charged twice"]}'
_MAX_LOCATION_CHARACTERS = 80


def _remove_text_surrogates(value: Any) -> Any:
    """Remove the lone surrogates of a string, which pydantic would reject. Keep other values."""
    return remove_surrogates(value) if isinstance(value, str) else value


_Text = Annotated[
    str, Field(max_length=MAX_TEXT_CHARACTERS), BeforeValidator(_remove_text_surrogates)
]


class Health(BaseModel):
    """The server is ready. `labels` has the label names of each label set."""

    status: Literal["ok"]
    labels: dict[str, list[str]]


class Error(BaseModel):
    """The cause of a refusal."""

    detail: str


def build_request_model(service: PredictionService) -> type[BaseModel]:
    """Return the model of the body of `POST /predict`."""

    def describe_list(description: str) -> Any:
        return Field(description=description, max_length=service.max_text_count, fail_fast=True)

    fields: dict[str, Any] = {
        "texts": Annotated[list[_Text], describe_list("The texts to classify.")],
        "meta": (Annotated[list[JsonObject], describe_list("The metadata of each text.")], []),
    }
    if service.join_pair:
        fields["second_texts"] = Annotated[list[_Text], describe_list("The second of each pair.")]
    return create_model("PredictRequest", __config__=ConfigDict(extra="forbid"), **fields)


def build_response_model(service: PredictionService) -> type[BaseModel]:
    """Return the model of the response of `POST /predict`."""
    types: dict[str, Any] = {}
    for columns in service.set_columns:
        for name, value_type in columns.column_types.items():
            types[name] = value_type | None if columns.labels.exclusive else value_type
        types[str(columns.cats_column)] = dict[str, float]
    # The name of a label set need not be a valid field name.
    fields: dict[str, Any] = {
        f"field_{index}": (value_type, Field(alias=name))
        for index, (name, value_type) in enumerate(types.items())
    }
    prediction: Any = create_model("Prediction", **fields)
    return create_model("PredictResponse", predictions=list[prediction])


def parse_request(
    body: bytes, request_model: type[BaseModel], service: PredictionService
) -> tuple[list[str], list[JsonObject]]:
    """Return the texts of a request and the metadata of each, or raise `InputError`."""
    try:
        data = json.loads(body)
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise InputError(
            f"Expected a JSON body in UTF-8, such as {_EXAMPLE}, but could not parse it: {cause}."
        ) from None
    try:
        request: Any = request_model.model_validate(data)
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        location = ".".join(map(str, problem["loc"]))[:_MAX_LOCATION_CHARACTERS]
        cause = f"{location!r}: {problem['msg']}" if location else "it is not a JSON object"
        raise InputError(f"Expected a body such as {_EXAMPLE}, but {cause}.") from None
    texts = request.texts
    for name in request.model_fields_set:
        if len(values := getattr(request, name)) != len(texts):
            raise InputError(
                f"Expected {name!r} to have one item for each of the {len(texts)} texts, but it "
                f"has {len(values)}."
            )
    if service.join_pair:
        texts = list(map(service.join_pair, texts, request.second_texts, strict=True))
    return texts, request.meta or [{} for _ in texts]
