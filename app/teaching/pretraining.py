"""From manifests of English speech to a model file, for `pretrain`."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from huggingface_hub import hf_hub_download

from lipbus.clips.manifest import Clip, read_manifest
from lipbus.clips.takes import check_clips
from lipbus.evaluation.noises import find_noise
from lipbus.models.base.errors import InputError
from lipbus.models.model import fingerprint
from lipbus.models.model_file import save_model
from lipbus.models.training.data.takes import waveform
from lipbus.models.training.pretraining.corpus import Recording
from lipbus.models.training.pretraining.english import Plan, build_english

WHISPER = "openai/whisper-tiny.en"
log = logging.getLogger("lipbus")


def pretrain_and_save(
    manifests: Sequence[Path],
    output: Path,
    work: Path,
    noise: Path | None,
    steps: int,
    whisper: Path | None,
    seed: int,
) -> None:
    clips = [clip for manifest in manifests for clip in read_manifest(manifest)]
    if nameless := [clip for clip in clips if not clip.speaker]:
        raise InputError(f"{nameless[0].place}: pretraining needs a `speaker` in every row")
    check_clips(clips)
    _claim(
        work,
        fingerprint([[str(c.path.resolve()), c.speaker, c.words, c.start, c.end] for c in clips]),
    )
    noises = find_noise(str(noise), []).sources if noise else []
    plan = Plan(whisper or _download(), work, steps, seed)
    save_model(
        build_english([partial(_read, clip) for clip in clips], noises, plan, log.info), output
    )
    print(f"Wrote {output}")


def _claim(work: Path, clips: str) -> None:
    """The folder must be new, or have been used for these same clips."""
    work.mkdir(mode=0o700, parents=True, exist_ok=True)
    mark = work / f"clips-{clips}"
    if not mark.exists() and any(work.iterdir()):
        raise InputError(f"{work} holds other files, or work on other clips; name a new folder")
    mark.touch()


def _download() -> Path:
    log.info("Fetching %s", WHISPER)
    try:
        return Path(hf_hub_download(WHISPER, "model.safetensors"))
    except Exception as error:  # Its errors are those of whichever HTTP library it uses.
        raise InputError(
            f"cannot fetch {WHISPER} ({error}); give its file with --whisper"
        ) from None


def _read(clip: Clip) -> Recording:
    return Recording(clip.speaker, clip.words, waveform(clip.open()[0]))
