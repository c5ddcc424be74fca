"""Reading labels from a file or a comma-separated list."""

import pytest

from spacy_weak.errors import InputError
from spacy_weak.io.label_files import read_labels
from spacy_weak.labels import Label, LabelSet

# Each YAML alias expands to nine copies of the previous one.
NESTED_ALIASES = "".join(f"- &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(30))
LONG_NAME = "a" * 2**16


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.txt", "\ufeffpots, pans\r\n\r\n no \r\n", ["pots, pans", "no"]),
        ("a.yml", "- no\n- 1.10\n", ["no", "1.10"]),
        ("a.yml", "- name: a\n  keywords: [b]\n", [{"name": "a", "keywords": ["b"]}]),
        ("a.json", "[1, 2.50]", ["1", "2.50"]),
        ("a.JSON", '{"labels": ["a", "b"]}', ["a", "b"]),
    ],
)
def test_labels_file_is_parsed(tmp_path, name, text, expected):
    (tmp_path / name).write_bytes(text.encode())
    assert read_labels(str(tmp_path / name)) == expected


def test_quoted_name_in_list_may_contain_comma():
    assert read_labels('tea, "pots, pans",5" nails') == ["tea", "pots, pans", '5" nails']


def test_long_comma_separated_list_is_not_a_path():
    names = [f"label {number}" for number in range(500)]
    assert read_labels(", ".join(names)) == names


@pytest.mark.parametrize(
    ("name", "phrase"),
    [("refundRequest", "refund Request"), ("number_theory", "number theory"), ("iPhone", "iPhone")],
)
def test_label_name_is_split_into_words(name, phrase):
    assert Label(name).phrase == phrase


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encoding_option_does_not_affect_unicode_files(tmp_path, encoding):
    path = tmp_path / "a.txt"
    path.write_bytes("thé\ncafé".encode(encoding))
    assert read_labels(str(path), encoding="cp1252") == ["thé", "café"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("".join(f"- label {number}\n" for number in range(20_001)), "20,000 labels"),
        ("[" * 2000, "nested"),
        (f"all:\n- &a0 a\n{NESTED_ALIASES}labels: [*a30]", "name of label 1"),
        (f"- name: &a {LONG_NAME}\n  keywords: [{'*a,' * 200}]", "characters in all"),
    ],
    ids=["many", "deep", "aliases", "long"],
)
def test_labels_exceeding_limit_are_rejected(tmp_path, text, message):
    (tmp_path / "a.yml").write_text(text)
    with pytest.raises(InputError, match=message):
        LabelSet.parse(read_labels(str(tmp_path / "a.yml")))
