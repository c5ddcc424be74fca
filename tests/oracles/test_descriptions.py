"""Model-written descriptions and prototypes, from Python, the command line and a fit."""

import json

import pytest
import spacy
from llm_server import (
    DESCRIBED_LABELS,
    build_completion,
    build_error,
    describe_records,
    get_prompt_records,
    is_description_request,
    reply_correctly,
)
from support import LABELS, MARKER_PROBES, MARKERS, TEXTS, make_nlp, predict_top_labels

from spacy_weak import LLM, InputError, describe_labels
from spacy_weak.io.label_files import read_labels
from spacy_weak.labels import LabelSet

pytestmark = pytest.mark.slow

USER_RECORD = {
    "name": "sports",
    "description": "Games with a ball.",
    "keywords": ["goal"],
    "examples": ["a private example"],
    "parents": ["leisure"],
    "share": 0.2,
    "patterns": ["a private phrase", [{"IS_DIGIT": True}]],
    "aliases": ["games"],
}
USER_LABELS = [USER_RECORD, "leisure", {"name": "weather", "prototypes": ["It rains."]}]
EXPECTED_RECORDS = describe_records([USER_RECORD, {"name": "leisure"}, USER_LABELS[2]])
RECORDS = [{"name": name, "description": f"On {name}.", "prototypes": [name]} for name in LABELS]


@pytest.fixture
def llm(server):
    return LLM("small", server.url)


@pytest.fixture
def labels_path(tmp_path):
    (tmp_path / "labels.json").write_text(json.dumps(USER_LABELS))
    return tmp_path / "labels.json"


def get_prompts(server):
    requests = filter(is_description_request, server.requests)
    return [request["messages"][0]["content"] for request in requests]


def set_description_response(server, response):
    server.reply = lambda request, number: (
        response if is_description_request(request) else reply_correctly(request, number)
    )


def read_records(path):
    return LabelSet.parse(read_labels(str(path))).to_dict()["labels"]


def test_prototypes_succeed_where_names_fail(tiny_encoder_path, server, llm):
    names = ["first kind", "second kind", "third kind"]
    records = [
        {"name": name, "description": marker, "prototypes": [f"{marker} {marker}", f"a {marker}"]}
        for name, marker in zip(names, MARKERS.values(), strict=True)
    ]
    set_description_response(server, build_completion(json.dumps(records)))
    prototype_labels = [record | {"description": ""} for record in describe_labels(names, llm)]
    assert predict_top_labels(make_nlp(tiny_encoder_path, labels=names)[0], MARKER_PROBES) != names
    nlp, _ = make_nlp(tiny_encoder_path, labels=prototype_labels)
    assert predict_top_labels(nlp, MARKER_PROBES) == names


def test_user_fields_are_kept(server, llm):
    records = [record | {"keywords": ["new"]} for record in RECORDS]
    records += describe_records([{"name": "leisure"}])
    set_description_response(server, build_completion(json.dumps(records)))
    sports, _, weather = describe_labels(USER_LABELS, llm)
    assert sports == USER_RECORD | {"prototypes": ["sports"]}
    assert weather == {"name": "weather", "description": "On weather.", "prototypes": ["It rains."]}


def test_prompt_has_context_but_no_examples_or_patterns(server):
    llm = LLM("small", server.url, instructions="Chess is a sport.")
    describe_labels(USER_LABELS, llm, about="tweets to a radio station", lang="de")
    (prompt,) = get_prompts(server)
    for expected in ("Games with a ball.", "goal", "Chess is a sport.", "radio station", "German"):
        assert expected in prompt
    assert "private" not in prompt


@pytest.mark.parametrize(
    "reply",
    [
        f"Sure:\n```json\n{json.dumps(RECORDS)}\n```\nThey contrast.",
        json.dumps({"labels": [record | {"name": record["name"].upper()} for record in RECORDS]}),
        json.dumps({record["name"]: record | {"name": None} for record in RECORDS}, indent=2),
        json.dumps([*RECORDS, {"name": "invented", "description": "x", "prototypes": ["x"]}, 7]),
        json.dumps([record | {"prototypes": [record["name"], "", None] * 2} for record in RECORDS]),
    ],
    ids=["fence", "letter case", "mapping", "invented label", "invalid prototypes"],
)
def test_reply_variants_give_same_records(server, llm, reply):
    set_description_response(server, build_completion(reply))
    assert describe_labels(LABELS, llm) == RECORDS


def test_reply_is_cleaned_for_a_config(server, llm):
    reply = json.dumps([record | {"description": "Pay\n${sum}\ud83d"} for record in RECORDS])
    set_description_response(server, build_completion(reply))
    assert describe_labels(LABELS, llm)[0]["description"] == "Pay $ {sum}"


def test_omitted_label_is_requested_again(server, llm):
    server.reply = lambda _, number: build_completion(
        json.dumps(RECORDS[:2] if number == 1 else RECORDS)
    )
    assert describe_labels(LABELS, llm) == RECORDS
    assert get_prompt_records(get_prompts(server)[1]) == [{"name": LABELS[2]}]


def test_label_omitted_twice_is_unchanged(server, llm):
    set_description_response(server, build_completion(json.dumps(RECORDS[:2])))
    with pytest.warns(UserWarning, match=f"no description and prototypes for '{LABELS[2]}'"):
        assert describe_labels(LABELS, llm) == [*RECORDS[:2], {"name": LABELS[2]}]
    assert len(server.requests) == 2


def test_unusable_reply_raises_and_is_not_cached(server, llm):
    set_description_response(server, build_completion("I cannot help."))
    with pytest.raises(InputError, match="Expected a JSON list"):
        describe_labels(LABELS, llm)
    server.reply = reply_correctly
    assert all(record["prototypes"] for record in describe_labels(LABELS, llm))


def test_batches_name_all_siblings_and_resume_from_cache(server, llm):
    names = [f"subject {number}" for number in range(30)]
    server.reply = lambda request, number: (
        build_error(404, "gone") if number == 3 else reply_correctly(request, number)
    )
    with pytest.raises(InputError, match="gone"):
        describe_labels(names, llm)
    assert [record["name"] for record in describe_labels(names[::-1], llm)] == names[::-1]
    assert [len(get_prompt_records(prompt)) for prompt in get_prompts(server)] == [10] * 4
    assert all(f'"{name}"' in prompt for name in names for prompt in get_prompts(server))


@pytest.mark.parametrize("names", [["spam", "not spam"], ["spam", "ham", "other"]])
def test_negated_and_catch_all_names_are_not_described(llm, names):
    *records, last_record = describe_labels(names, llm)
    assert all(record["prototypes"] for record in records)
    assert last_record == {"name": names[-1]}


def test_placeholder_names_are_not_described(server, llm):
    with pytest.warns(UserWarning, match="Did not describe 'CAT_A', 'CAT_B'"):
        assert describe_labels(["CAT_A", "CAT_B"], llm) == [{"name": "CAT_A"}, {"name": "CAT_B"}]
    assert not server.requests


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labels": "a,b"}, "a list of names"),
        ({"labels": ["tea", "Tea"]}, "distinct"),
        ({"labels": [f"subject {number}" for number in range(1001)]}, "1,000"),
        ({"llm": "small"}, "to be an LLM"),
        ({"lang": "German"}, "language code"),
    ],
)
def test_invalid_argument_raises_before_any_request(server, llm, arguments, message):
    with pytest.raises(InputError, match=message):
        describe_labels(**{"labels": LABELS, "llm": llm} | arguments)
    assert not server.requests


@pytest.mark.parametrize("file_name", ["described.yml", "described.json"])
def test_describe_command_writes_labels_file(cli, server, labels_path, tmp_path, file_name):
    options = "--llm", "small", "--llm-url", server.url
    assert "model-written" in cli("weak", "describe", labels_path, tmp_path / file_name, *options)
    assert read_records(tmp_path / file_name) == EXPECTED_RECORDS


def test_describe_command_replaces_file_only_on_request(cli, server, labels_path, tmp_path):
    output = tmp_path / "described.yml"
    output.write_text("- edited")
    command = "weak", "describe", "--llm", "small", "--llm-url", server.url, labels_path
    assert "--overwrite" in cli(*command, output, fails=True)
    assert "is the input" in cli(*command, labels_path, "--overwrite", fails=True)
    assert ".yml or .json" in cli(*command, tmp_path / "described.txt", fails=True)
    assert not server.requests
    set_description_response(server, build_error(404, "No such model"))
    assert "No such model" in cli(*command, output, "--overwrite", fails=True)
    assert output.read_text() == "- edited"
    server.reply = reply_correctly
    cli(*command, output, "--overwrite")
    assert read_records(output) == EXPECTED_RECORDS


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["out.yml"], "but got none"),
        (["--print-prompt", "--llm", "small"], "--llm and --print-prompt"),
        (["out.yml", "--print-prompt"], "no OUTPUT"),
        (["--llm", "small"], "an OUTPUT file"),
        (["out.yml", "--llm", "small"], "--llm-url"),
    ],
)
def test_describe_command_rejects_invalid_options(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert message in cli("weak", "describe", "tea,coffee", *arguments, fails=True)


def test_reply_to_printed_prompt_is_a_labels_file_and_merges(cli, labels_path, tmp_path):
    output = cli("weak", "describe", labels_path, "--print-prompt")
    assert "private" not in output
    assert "--reply" in output
    records = describe_records(get_prompt_records(output))
    reply_path = tmp_path / "reply.txt"
    reply_path.write_text(f"Here:\n```json\n{json.dumps(records, indent=2)}\n```\nEnjoy!")
    assert read_records(reply_path) == [
        {key: value for key, value in record.items() if key not in ("examples", "patterns")}
        for record in EXPECTED_RECORDS
    ]
    cli("weak", "describe", labels_path, tmp_path / "merged.yml", "--reply", reply_path)
    assert read_records(tmp_path / "merged.yml") == EXPECTED_RECORDS


def test_train_reads_a_saved_reply(cli, tiny_encoder_path, corpus_file, tmp_path):
    records = [record | {"description": "It costs $5, or 5%."} for record in RECORDS]
    (tmp_path / "reply.txt").write_text(f"Here:\n```json\n{json.dumps(records)}\n```")
    options = "--no-report", "--components.weak_textcat.model.encoder", tiny_encoder_path
    labels = "--labels", tmp_path / "reply.txt"
    cli("weak", "train", corpus_file, tmp_path / "model", *labels, *options)
    labels = spacy.load(tmp_path / "model").get_pipe("weak_textcat").label_set.labels
    assert [label.prototypes for label in labels] == [(name,) for name in LABELS]


def test_fit_describes_labels_first_within_budget(tiny_encoder_path, server, llm):
    textcat = make_nlp(tiny_encoder_path)[1]
    report = textcat.fit(TEXTS, oracle=llm, budget=10)
    assert list(map(is_description_request, server.requests)) == [True] + [False] * 9
    assert not any(text in get_prompts(server)[0] for text in TEXTS)
    assert "It is about sports." in server.requests[1]["messages"][0]["content"]
    assert (report.oracle.budget, report.oracle.usage["calls"]) == (10, 10)
    assert (report.oracle.described, report.examples) == (LABELS, 0)
    assert "model-written" in str(report)
    usage = textcat.fit(TEXTS, oracle=llm, budget=10).oracle.usage
    assert (usage["calls"], usage["cached"]) == (0, 10)


def test_pipeline_saves_described_labels_until_next_fit(tiny_encoder_path, llm, tmp_path):
    nlp, textcat = make_nlp(tiny_encoder_path)
    textcat.fit(TEXTS, oracle=llm, budget=10)
    nlp.from_bytes(nlp.to_bytes()).to_disk(tmp_path / "model")
    loaded_nlp = spacy.load(tmp_path / "model")
    loaded_textcat = loaded_nlp.get_pipe("weak_textcat")
    names = [{"name": name} for name in LABELS]
    assert loaded_textcat.label_set.to_dict()["labels"] == describe_records(names)
    assert loaded_nlp(TEXTS[0]).cats == pytest.approx(nlp(TEXTS[0]).cats)
    loaded_textcat.fit(TEXTS)
    assert loaded_textcat.cfg["labels"] == names
    assert "configured_labels" not in loaded_textcat.cfg


@pytest.mark.parametrize(
    ("response", "budget", "message"),
    [
        (build_error(400, "Not today"), 10, "Not today"),
        (build_completion("I cannot help."), 10, "Expected a JSON list"),
        (build_completion(json.dumps(RECORDS[:2])), 10, "no description and prototypes for"),
        (build_completion(json.dumps(RECORDS)), 1, "Raise the budget"),
    ],
)
def test_fit_continues_with_names_after_failure(
    tiny_encoder_path, server, llm, response, budget, message
):
    set_description_response(server, response)
    textcat = make_nlp(tiny_encoder_path)[1]
    report = textcat.fit(TEXTS, oracle=llm, budget=budget)
    assert message in " ".join(report.warnings)
    assert "127.0.0.1" not in str(report)
    assert report.oracle.asked
    assert len(server.requests) <= budget
    assert textcat.cfg["labels"] == [{"name": name} for name in LABELS]


def test_fit_with_described_labels_sends_only_texts(tiny_encoder_path, server, llm):
    make_nlp(tiny_encoder_path, labels=DESCRIBED_LABELS)[1].fit(TEXTS, oracle=llm, budget=5)
    assert list(map(is_description_request, server.requests)) == [False] * 5


def test_failed_fit_keeps_labels(tiny_encoder_path, server, llm):
    server.reply = lambda request, n: reply_correctly(request, n) if n == 1 else (401, {})
    textcat = make_nlp(tiny_encoder_path)[1]
    with pytest.raises(InputError, match="key was refused"):
        textcat.fit(TEXTS, oracle=llm)
    assert textcat.label_set == LabelSet.parse(LABELS)


def test_invalid_corpus_sends_no_request(tiny_encoder_path, server, llm):
    with pytest.raises(InputError, match="a list of texts"):
        make_nlp(tiny_encoder_path)[1].fit("one text", oracle=llm)
    assert not server.requests
