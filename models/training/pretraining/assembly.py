"""The trained network as a model that recognizes any English words."""

import numpy as np
from msgspec.structs import replace
from torch import Tensor

from lipbus.models.base.arrays import storable
from lipbus.models.frontends.context import Context
from lipbus.models.frontends.front_end import SoundSettings
from lipbus.models.frontends.speech_encoder import Sleep, SpeechEncoder
from lipbus.models.language.dictionary import PHONEMES, Dictionary
from lipbus.models.language.units import SILENCE, Units, new_units
from lipbus.models.model import Model, Report
from lipbus.models.recipe import PRETRAINED, ClassifierSettings, Recipe
from lipbus.models.stages.classifier.decider import Input, StreamModel
from lipbus.models.stages.classifier.machine import Machine
from lipbus.models.stages.decoder.cues import CueLimits
from lipbus.models.stages.decoder.endpointer import Endpointer
from lipbus.models.stages.decoder.logistic import Logistic
from lipbus.models.stages.decoder.phoneme_check import PhonemeCheck
from lipbus.models.stages.decoder.rejector import Rejector
from lipbus.models.stages.decoder.search import SearchSettings
from lipbus.models.stages.decoder.stage import DecoderModel
from lipbus.models.stages.decoder.voice_check import VoiceCheck
from lipbus.models.training.pretraining.criterion import PHONEME_OF, Criterion
from lipbus.models.training.pretraining.export import BLOCK_TICKS, export
from lipbus.models.training.pretraining.network import Encoder, whisper_log_mel

DIGITS = """#JSGF V1.0;
grammar digits;
public <digit> = (zero | one | two | three | four | five | six | seven | eight | nine) {digit};
"""
LOG_DOUBT = -7.0
SEARCH = SearchSettings(
    garbage_cost=7.0, word_cost=1.5, pause_cost=0.4, beam=60.0, most_tokens=1500, sure_silence=1.0
)
ENDPOINTER = Endpointer(after_silence=7, after_garbage=11)
"""The wait is as long as half a second leaves, after the encoder's look-ahead and its blocks."""
SKIP_COST_SHARE = 0.5
"""Commands may be said much faster than the corpus's books were read."""
TRUSTING = Logistic(bias=20.0)


def assemble(
    encoder: Encoder, criterion: Criterion, mels: Tensor, dictionary: Dictionary, report: Report
) -> Model:
    """All but what its rejector has to learn. `mels` are as `export` takes them."""
    log_mel, width = whisper_log_mel(), encoder.shape.width
    encoder.standardise_middle(mels)
    front_end = SpeechEncoder(
        context=Context([0], typical=np.zeros(2 * width, np.float32)),
        delay=encoder.delay,
        block=BLOCK_TICKS,
        window=log_mel.window,
        log_mel=log_mel,
        network=export(encoder, mels),
        sleep=Sleep(),
    )
    weights, bias = (each.detach().numpy() for each in (criterion.svm.weight, criterion.svm.bias))
    weights = np.pad(weights.T, ((0, width), (0, 0)))  # The middle features are for teaching.
    svm = Machine(None, storable(weights), bias, "softmax", np.array([1, 0, LOG_DOUBT], np.float32))
    units = _units(criterion)
    same_phoneme = (PHONEME_OF[:, None] == PHONEME_OF).astype(np.float32)
    check = PhonemeCheck(same_phoneme, units.log_priors, voice=VoiceCheck(), suffices=True)
    recipe = Recipe(
        PRETRAINED, sound=SoundSettings(PRETRAINED), classifier=ClassifierSettings(kernel="linear")
    )
    return Model(
        recipe=recipe,
        roi="face",
        grammar=DIGITS,
        units=units,
        dictionary=dictionary,
        audio=StreamModel([Input(front_end, None)], svm, phonemes=svm),
        video=None,
        decoder=DecoderModel(
            SEARCH,
            ENDPOINTER,
            Rejector(
                TRUSTING,
                TRUSTING,
                TRUSTING,
                phonemes=check,
                limits=CueLimits(most_margin=SEARCH.beam),
            ),
        ),
        report=report,
    )


def _units(criterion: Criterion) -> Units:
    """Training scaled the scores against the transitions. Here the transitions are scaled."""
    counts, scale = criterion.counts.numpy(), criterion.scale.item()
    shares = counts / counts.sum(axis=1, keepdims=True)
    units = new_units(dict.fromkeys(PHONEMES, 2))
    is_first_half, stay = np.array(units.states) == 1, shares.diagonal()
    leave = np.where(is_first_half, np.append(shares.diagonal(1), 0), 1 - stay)
    skip = np.where(is_first_half, 1 - stay - leave, 0)
    with np.errstate(divide="ignore"):
        stay, leave, skip = (np.log(np.array([stay, leave, skip])) / scale).astype(np.float32)
    skip *= SKIP_COST_SHARE
    log_priors = criterion.log_priors.detach().numpy().copy()
    log_priors[SILENCE] -= stay[SILENCE]  # The search charges nothing for staying in silence.
    return replace(units, stay=stay, leave=leave, skip=skip, log_priors=log_priors)
