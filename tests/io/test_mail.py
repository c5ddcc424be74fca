"""Reading mbox files and `.eml` files."""

import gzip
import io
from email.message import EmailMessage

import pytest

from spacy_weak.errors import InputError
from spacy_weak.io.readers import InputOptions, read_corpus, read_table

SEPARATOR_LINE = b"From zoe@example.com Wed May  1 10:00:00 2024\n"
TEXTS = ["Thé froid", "No milk\nat all", "Late bus"]
METADATA = {
    "subject": "Thé ☕",
    "from": "Zoé <zoe@example.com>",
    "date": "2024-05-01 10:00:00+02:00",
}
ROWS = [METADATA | {"text": text} for text in TEXTS]


def build_messages():
    plain, html, mixed = messages = [EmailMessage() for _ in TEXTS]
    for message in messages:
        message["Subject"], message["From"] = METADATA["subject"], METADATA["from"]
        message["Date"] = "Wed, 01 May 2024 10:00:00 +0200"
    plain.set_content("Thé froid", charset="iso-8859-1", cte="quoted-printable")
    html.set_content("<style>p {}</style><p>No <b>milk</b></p>at&#32;all", "html", cte="base64")
    mixed.set_content("Late bus")
    mixed.add_alternative("<p>Late bus, in HTML</p>", "html")
    mixed.add_attachment("a log", filename="log.txt")
    return [message.as_bytes() for message in messages]


def build_mbox(messages):
    return b"".join(SEPARATOR_LINE + message + b"\n" for message in messages)


@pytest.mark.parametrize(
    ("name", "transform"),
    [
        ("a.mbox", bytes),
        ("a.mbox", lambda data: data.replace(b"\n", b"\r\n")),
        ("a.mbox.gz", gzip.compress),
    ],
)
def test_mbox_gives_decoded_rows(tmp_path, name, transform):
    (tmp_path / name).write_bytes(transform(build_mbox(build_messages())))
    assert read_table(tmp_path / name).rows == ROWS


def test_piped_mbox_is_detected(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(build_mbox(build_messages()))))
    assert InputOptions("-").read_corpus() == TEXTS


def test_eml_directory_gives_decoded_rows(tmp_path):
    for index, message in enumerate(build_messages()):
        (tmp_path / f"{index}.eml").write_bytes(message)
    expected = [{"file": f"{index}.eml"} | row for index, row in enumerate(ROWS)]
    assert read_table(tmp_path).rows == expected


@pytest.mark.parametrize("prefix", [b"", b">"])
def test_body_line_starting_with_from_stays_in_message(tmp_path, prefix):
    message = b"Subject: a\n\nHello\n\n" + prefix + b"From Monday on\nit is shut\n"
    (tmp_path / "a.mbox").write_bytes(build_mbox([message] * 2))
    assert read_corpus(tmp_path / "a.mbox") == ["Hello\n\nFrom Monday on\nit is shut"] * 2


def test_inline_parts_around_an_image_are_joined(tmp_path):
    message = EmailMessage()
    message.set_content("Before")
    message.add_attachment(b"\x89PNG", "image", "png", disposition="inline")
    message.add_attachment("After", disposition="inline")
    (tmp_path / "a.eml").write_bytes(message.as_bytes())
    assert read_corpus(tmp_path / "a.eml") == ["Before\nAfter"]


def test_malformed_headers_are_kept_as_text(tmp_path):
    headers = "From: Zoé <@>, :;\nDate: soon\nContent-Type: text/plain; charset=unknown-8bit"
    (tmp_path / "a.eml").write_bytes(f"{headers}\n\nThé".encode())
    expected = {"subject": "", "from": "Zoé <@>, :;", "date": "soon", "text": "Thé"}
    assert read_table(tmp_path / "a.eml").rows == [expected]


def test_undeclared_charset_warns_until_encoding_is_named(tmp_path):
    (tmp_path / "a.eml").write_bytes("Subject: a\n\nThé".encode("cp1252"))
    with pytest.warns(UserWarning, match="--encoding"):
        assert read_corpus(tmp_path / "a.eml") == ["Th\ufffd"]
    assert read_corpus(tmp_path / "a.eml", encoding="cp1252") == ["Thé"]


@pytest.mark.parametrize("name", ["a.mbox", "a.eml"])
def test_file_without_mail_headers_is_refused(tmp_path, name):
    (tmp_path / name).write_text("From Monday on\nit is shut\n")
    with pytest.raises(InputError, match="mail header"):
        read_corpus(tmp_path / name)


def test_padded_soft_line_break_joins_the_word(tmp_path):
    path = tmp_path / "padded.eml"
    path.write_bytes(
        b"From: a@example.com\nContent-Transfer-Encoding: quoted-printable \n\nwith= \nout"
    )
    assert InputOptions(path).read_table().read_texts() == ["without"]
