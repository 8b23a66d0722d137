"""Choosing the units for a recipe and a vocabulary, and labelling every take with them."""

from collections.abc import Collection, Sequence

from lipbus.models.base.arrays import Ints
from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import Modality
from lipbus.models.frontends.cepstra import Cepstra
from lipbus.models.frontends.front_end import Block, FrontEnd, SoundSettings
from lipbus.models.language.grammar import Grammar
from lipbus.models.language.lexicon import Lexicon, read_lexicon
from lipbus.models.language.units import Units
from lipbus.models.model import Model
from lipbus.models.recipe import SHIPPED, Recipe
from lipbus.models.training.aligning.english import english_spans
from lipbus.models.training.aligning.flat_start import Aligner, learn_transitions
from lipbus.models.training.aligning.spans import trimmed_words
from lipbus.models.training.aligning.visemes import as_visemes
from lipbus.models.training.augmenting.augmenter import plain
from lipbus.models.training.augmenting.scenes import Scene
from lipbus.models.training.data.front_ends import fitted
from lipbus.models.training.data.takes import Take

ONE_STATE_TICKS = 99
"""Longer than any phoneme, so that each gets one state."""
MOST_SPARE_WORDS = 5000
"""A lexicon up to this size is kept whole, so that later grammars can use any word of it."""


def _listed(words: Collection[str]) -> str:
    more = f" and {len(words) - 10} more" if len(words) > 10 else ""
    return ", ".join(sorted(words)[:10]) + more


def pronunciations(said: set[str], wanted: Collection[str], lexicon: Lexicon | None) -> Lexicon:
    """Each word spelt in symbols that the recordings teach. Refuses a word that cannot be."""
    if lexicon is None:
        if unheard := set(wanted) - said:
            raise InputError(
                f"the grammar has words that no transcript has: {_listed(unheard)}; "
                "record them, or give a --lexicon"
            )
        return {word: [(word,)] for word in sorted(said)}
    if missing := said.union(wanted) - lexicon.keys():
        raise InputError(f"the lexicon lacks: {_listed(missing)}")
    taught = {phoneme for word in said for way in lexicon[word] for phoneme in way}
    words = lexicon if len(lexicon) <= MOST_SPARE_WORDS else said.union(wanted)
    spelt = {w: [way for way in lexicon[w] if taught.issuperset(way)] for w in sorted(words)}
    for word in wanted:
        if not spelt[word]:
            phonemes = _listed({phoneme.upper() for phoneme in set(lexicon[word][0]) - taught})
            raise InputError(f"{word!r} needs phonemes that no recorded word has: {phonemes}")
    return {word: ways for word, ways in spelt.items() if ways}


def label(
    takes: Sequence[Take],
    recipe: Recipe,
    front_ends: dict[Modality, FrontEnd],
    lexicon: Lexicon | None,
    grammar: Grammar,
    seed: int,
    clips: Sequence[dict[Modality, Block]],
    pretrained: Model | None,
) -> tuple[Units, list[Ints], dict[Modality, FrontEnd]]:
    """The units, each take's unit at each tick of its plain scene, and the front ends fitted.

    `clips` are those scenes. `pretrained` is the model whose speech encoder has heard them, if any.
    """
    said = {word for take in takes for word in take.words}
    wants_visemes = recipe.words.units == "visemes"
    if wants_visemes and "video" not in front_ends:
        raise InputError("visemes need clips that show a mouth")
    if wants_visemes and lexicon is None:
        papers = read_lexicon(SHIPPED / "one-to-four.dict")
        lexicon = papers if said <= papers.keys() else None
    spelt = pronunciations(said, grammar.words, lexicon)
    # Sound marks boundaries best, so it helps to align even a recipe that will not listen.
    helpers: dict[Modality, FrontEnd] = (
        {"audio": Cepstra.new(SoundSettings())} if any(take.has("audio") for take in takes) else {}
    )
    used = helpers | front_ends
    clips = [
        {m: clip.get(m) or plain(each, Scene.plain(take)) for m, each in used.items()}
        for take, clip in zip(takes, clips, strict=True)
    ]
    used = {m: fitted(each, [clip[m] for clip in clips]) for m, each in used.items()}
    ticks_per_state = ONE_STATE_TICKS if wants_visemes and lexicon else recipe.words.ticks_per_state
    phonemes, spans = pretrained.streams["audio"].phonemes if pretrained else None, None
    if pretrained and lexicon is None:
        spans = english_spans(pretrained, takes, [clip["audio"] for clip in clips])
    aligner = Aligner(takes, list(used.values()), clips, phonemes)
    if lexicon is None and not wants_visemes and (trimmed := trimmed_words(takes, clips)):
        # Aligned by the lips alone, each person's takes would settle on states of their own.
        units, alignments = aligner.spread(spelt, ticks_per_state, trimmed)
    else:
        units, alignments = aligner.run(spelt, lexicon is None, ticks_per_state, spans)
    if wants_visemes:
        lips = [each["video"] for each in clips]
        looks = recipe.visemes if lexicon else None
        units, alignments = as_visemes(units, alignments, lips, used["video"].context, looks, seed)
    if recipe.words.transitions == "learnt":
        units = learn_transitions(units, alignments)
    return units, [each.labels for each in alignments], {m: used[m] for m in front_ends}
