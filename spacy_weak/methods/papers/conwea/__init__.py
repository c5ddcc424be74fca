"""ConWea: contextualized weak supervision from seed words with disambiguated senses."""
