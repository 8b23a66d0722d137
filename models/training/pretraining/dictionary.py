"""Building the English dictionary from the CMU Pronouncing Dictionary."""

import re
import string
from pathlib import Path

from lipbus.models.base.text import read_text
from lipbus.models.language.dictionary import Dictionary, pack_words
from lipbus.models.language.lexicon import Lexicon
from lipbus.models.training.pretraining.letters import train_letter_to_sound


def read_cmudict() -> Lexicon:
    """The plain words of the copy in the `pocketsphinx` package, which is under BSD terms."""
    from pocketsphinx import get_model_path

    text = read_text(Path(get_model_path("en-us/cmudict-en-us.dict"))).lower()
    lexicon: Lexicon = {}
    for word, phonemes in re.findall(r"^([a-z]+(?:'[a-z]+)*)(?:\(\d+\))? (.+)", text, re.MULTILINE):
        ways = lexicon.setdefault(word, [])
        if (way := tuple(phonemes.split())) not in ways:
            ways.append(way)
    return lexicon


def build_dictionary(lexicon: Lexicon | None = None, n_learnt: int | None = None) -> Dictionary:
    """A dictionary of CMUdict's words, or of `lexicon`, which must hold the 26 letters.

    Letter-to-sound is learnt from about `n_learnt` of them; by default, from all.
    """
    lexicon = lexicon or read_cmudict()
    words = sorted(lexicon)[:: max(len(lexicon) // n_learnt, 1) if n_learnt else 1]
    letter_to_sound = train_letter_to_sound({word: lexicon[word] for word in words})
    # The article comes before the letter's name in the entry for "a".
    names = [" ".join(lexicon[c][-1 if c == "a" else 0]) for c in string.ascii_lowercase]
    return Dictionary(*pack_words(lexicon), names, letter_to_sound)
