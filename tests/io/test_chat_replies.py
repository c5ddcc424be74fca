"""A chat assistant's reply, saved as a labels file."""

import json

import pytest
import yaml

from spacy_weak import InputError
from spacy_weak.io.label_files import read_labels

RECORDS = [
    {"name": "billing", "description": "About a charge.", "prototypes": ["I paid $5: why?"]},
    {"name": "no", "keywords": ["späť"], "prototypes": ['It says [{"name": "x"}]', "``` ok"]},
]
JSON_TEXT = json.dumps(RECORDS, indent=2, ensure_ascii=False)
REPLIES = {
    "bare": JSON_TEXT,
    "one line": json.dumps(RECORDS),
    "fence": f"```json\n{JSON_TEXT}\n```",
    "sentences": f"Sure! Here it is:\n\n```json\n{JSON_TEXT}\n```\n\nLet me know [if] it helps.",
    "no fence": f"Here it is:\njson\nCopy code\n{JSON_TEXT}\nNote: they are invented.",
    "same line": f"Here's the list {JSON_TEXT}",
    "unclosed fence": f"```\n{JSON_TEXT}",
    "inline fence": f"Here: ```json {json.dumps(RECORDS)}``` Done.",
    "second block": f"```json\n{JSON_TEXT}\n```\nRun:\n```sh\nspacy weak train\n```",
    "two parts": "\nAnd:\n".join(f"```json\n{json.dumps([record])}\n```" for record in RECORDS),
    "labels key": f'Done.\n```json\n{{"labels": {JSON_TEXT}}}\n```',
    "yaml": f"Here it is:\n```yaml\n{yaml.safe_dump(RECORDS)}```\nEnjoy.",
    "no-break spaces": "Here:\n" + JSON_TEXT.replace("  ", "\xa0\xa0"),
    "windows": f"\ufeffHere:\n```json\n{JSON_TEXT}\n```\n".replace("\n", "\r\n"),
}


@pytest.mark.parametrize("file_name", ["reply.txt", "reply.md", "reply.json", "reply.yml", "reply"])
@pytest.mark.parametrize("form", REPLIES)
def test_reply_gives_its_records(tmp_path, file_name, form):
    (tmp_path / file_name).write_bytes(REPLIES[form].encode())
    assert read_labels(str(tmp_path / file_name)) == RECORDS


@pytest.mark.parametrize("file_name", ["reply.txt", "reply.json"])
@pytest.mark.parametrize(
    "reply",
    [
        f"Here:\n```json\n{JSON_TEXT[:-40]}",
        JSON_TEXT.replace("},", "}"),
        JSON_TEXT.replace('"name"', "“name”"),
        '["a" "b",\n{"name": "c"}]',
        "Sorry.\n```\nI cannot help.\n```",
    ],
    ids=["truncated", "missing comma", "typographic quotes", "fragment", "refusal"],
)
def test_damaged_reply_raises(tmp_path, file_name, reply):
    (tmp_path / file_name).write_text(reply, "utf-8")
    with pytest.raises(InputError, match="Could not read the labels"):
        read_labels(str(tmp_path / file_name))


def test_invalid_yaml_file_is_not_read_as_a_reply(tmp_path):
    (tmp_path / "labels.yml").write_text('- name: a\n  children: [{"name": "b"}]\n- [c')
    with pytest.raises(InputError, match="Could not read the labels"):
        read_labels(str(tmp_path / "labels.yml"))


def test_names_with_brackets_are_not_a_reply(tmp_path):
    (tmp_path / "labels.txt").write_text("[urgent]\n{other}\n")
    assert read_labels(str(tmp_path / "labels.txt")) == ["[urgent]", "{other}"]
