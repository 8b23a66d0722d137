"""A peer as its own process, printing finals as lipbus does: run_peer.py NAME GRAMMAR FILE..."""

import json
import sys
from collections.abc import Callable

import av


def samples_of(path: str) -> bytes:
    resampler = av.AudioResampler("s16", "mono", 16000)
    with av.open(path) as container:
        frames = [
            each
            for frame in [*container.decode(audio=0), None]
            for each in resampler.resample(frame)
        ]
    return b"".join(bytes(frame.planes[0])[: 2 * frame.samples] for frame in frames)


def pocketsphinx(grammar: str) -> Callable[[bytes], str]:
    from pocketsphinx import Decoder

    decoder = Decoder(
        jsgf=grammar, beam=1e-90, pbeam=1e-90, wbeam=1e-70, bestpath=False, loglevel="FATAL"
    )

    def recognize(samples: bytes) -> str:
        decoder.start_utt()
        decoder.process_raw(samples, full_utt=True)
        decoder.end_utt()
        return decoder.hyp().hypstr if decoder.hyp() else ""

    return recognize


if __name__ == "__main__":
    name, grammar_file, *files = sys.argv[1:]
    recognizer = {"pocketsphinx": pocketsphinx}[name](grammar_file)
    for file in files:
        print(json.dumps({"type": "final", "source": file, "text": recognizer(samples_of(file))}))
