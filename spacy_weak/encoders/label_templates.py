"""Prompt templates for a label's name, in each language. They are model-written."""

# ruff: noqa: RUF001

from ..labels import Label

# Per language: three templates for a topic, one for a quality and one for a category.
_TEMPLATES = {
    "en": "It is about {}.|This text is about {}.|The topic is {}.|It was {}.|An example of {}.",
    "ar": "إنه عن {}.|هذا النص يتحدث عن {}.|الموضوع هو {}.|كان {}.|مثال على {}.",
    "cs": "Jde o {}.|Tento text je o {}.|Tématem je {}.|Bylo to {}.|Příklad: {}.",
    "da": "Det handler om {}.|Teksten handler om {}.|Emnet er {}.|Det var {}.|Et eksempel på {}.",
    "de": "Es geht um {}.|Der Text handelt von {}.|Das Thema ist {}.|Es war {}."
    "|Ein Beispiel für {}.",
    "es": "Se trata de {}.|Este texto trata de {}.|El tema es {}.|Fue {}.|Un ejemplo de {}.",
    "fr": "Il s'agit de {}.|Ce texte parle de {}.|Le sujet est {}.|C'était {}.|Un exemple de {}.",
    "hi": "यह {} के बारे में है।|यह लेख {} के बारे में है।|विषय {} है।|यह {} था।|{} का एक उदाहरण।",
    "id": "Ini tentang {}.|Teks ini tentang {}.|Topiknya adalah {}.|Itu {}.|Sebuah contoh {}.",
    "it": "Si tratta di {}.|Questo testo parla di {}.|Il tema è {}.|È stato {}.|Un esempio di {}.",
    "ja": "{}についてです。|この文章は{}についてです。|テーマは{}です。|{}でした。|{}の一例です。",
    "ko": "{}에 관한 것이다.|이 글은 {}에 관한 것이다.|주제는 {}이다.|그것은 {}였다.|{}의 예.",
    "nl": "Het gaat over {}.|Deze tekst gaat over {}.|Het onderwerp is {}.|Het was {}."
    "|Een voorbeeld van {}.",
    "pl": "Chodzi o {}.|Ten tekst dotyczy: {}.|Temat to {}.|To było {}.|Przykład: {}.",
    "pt": "Trata-se de {}.|Este texto é sobre {}.|O tema é {}.|Foi {}.|Um exemplo de {}.",
    "ru": "Речь идёт о {}.|Это текст на тему {}.|Тема: {}.|Это было {}.|Пример: {}.",
    "sv": "Det handlar om {}.|Texten handlar om {}.|Ämnet är {}.|Det var {}.|Ett exempel på {}.",
    "th": "เกี่ยวกับ{}|ข้อความนี้เกี่ยวกับ{}|หัวข้อคือ{}|มัน{}|ตัวอย่างของ{}",
    "tr": "{} hakkında.|Bu metin {} hakkında.|Konu: {}.|Bu {} idi.|Bir {} örneği.",
    "uk": "Йдеться про {}.|Цей текст про {}.|Тема: {}.|Це було {}.|Приклад: {}.",
    "vi": "Nói về {}.|Văn bản này nói về {}.|Chủ đề là {}.|Nó thật {}.|Một ví dụ về {}.",
    "zh": "这是关于{}的。|这篇文章是关于{}的。|主题是{}。|这很{}。|{}的一个例子。",
}
_FULL_STOPS = (".", "。", "।")


def has_label_templates(lang: str) -> bool:
    """Return whether there are prompt templates in the language `lang`."""
    return lang in _TEMPLATES


def get_label_templates(lang: str) -> list[str]:
    """Return the prompt templates for a label's name in `lang`, starting with the bare name.

    An unsupported language gets only the bare name, which outperforms another language's templates.
    """
    return ["{}", *_TEMPLATES[lang].split("|")] if lang in _TEMPLATES else ["{}"]


def format_hypothesis(label: Label, lang: str) -> str:
    """Return the NLI hypothesis that a text is about `label`, with its keywords and description.

    A description that is a sentence is the hypothesis itself. A language without templates gets
    the English template.
    """
    if label.description and label.description.rstrip().endswith(_FULL_STOPS):
        return label.description
    hints = f" ({', '.join(label.hints)})" if label.hints else ""
    return _TEMPLATES.get(lang, _TEMPLATES["en"]).split("|")[1].format(label.phrase + hints)
