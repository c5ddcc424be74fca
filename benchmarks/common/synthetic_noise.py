"""Model-written markup, signatures, form fields and small talk to add to texts."""

import html
import random

_SIGNATURES = (
    "",
    "Sent from my phone",
    "This e-mail and its attachments are confidential. If you are not the intended recipient, "
    "please delete it and notify the sender. Any other use is prohibited.",
    "Spring sale! Get 20% off with free delivery on all orders over $50. Shop now.",
    "Kind regards,\nOksana Vandersloot\nHead of Purchasing | Brightwater Ltd\n+44 20 7946 0958",
)
SMALL_TALK = [
    f"{subject} {activity} {time_phrase}."
    for subject in (
        "My sister",
        "Our neighbour",
        "An old friend",
        "My uncle",
        "The teacher",
        "Grandma",
    )
    for activity in (
        *("walked the dog along the river", "planted tomatoes in the garden", "baked a lemon cake"),
        *("watched the rain from the porch", "painted the fence blue", "sang in the village choir"),
        *("took the children to the zoo", "read a long novel about the sea", "went up the hill"),
    )
    for time_phrase in (
        "last weekend",
        "this morning",
        "before the holidays",
        "for hours",
        "once again",
    )
]


def add_markup(text: str, rng: random.Random) -> str:
    page = (
        '<html><head><meta charset="utf-8"><style>body{font-family:Arial,sans-serif;color:#333} '
        'p{margin:0 0 12px}</style></head><body><div dir="ltr"><p class="MsoNormal">'
        f'<span style="font-size:11pt">{html.escape(text)}</span></p><br></div></body></html>'
    )
    return rng.choice([text, page])


def add_signature(text: str, rng: random.Random) -> str:
    return f"{text}\n\n{rng.choice(_SIGNATURES)}".strip()


def add_inline_signature(text: str, rng: random.Random) -> str:
    """Add a signature, then replace each line break with a space, as some exports do."""
    return " ".join(add_signature(text, rng).split())


def add_form_fields(text: str, rng: random.Random) -> str:
    filled = (
        f"New submission from the contact form\nOrder number: A-{rng.randrange(10**6)}\n"
        f"Preferred contact: e-mail\nMessage: {text}\nI agree to the privacy policy: yes"
    )
    return rng.choice([text, filled])


WRAPPERS = {
    "markup": add_markup,
    "signature": add_signature,
    "inline_signature": add_inline_signature,
    "form": add_form_fields,
}
