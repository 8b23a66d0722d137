"""Writing sound and grey pictures as an ordinary clip."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from lipbus.models.base.arrays import Floats
from lipbus.models.base.files import written_whole
from lipbus.models.base.ticks import TICK_RATE, Frame
from lipbus.models.frontends.timeline.sound_track import RATE

MILLISECOND = Fraction(1, 1000)


def write_clip(path: Path, samples: Floats, frames: Sequence[Frame]) -> None:
    """Matroska with H.264 and FLAC. The samples are at 16 kHz from time 0; either may be empty."""
    with written_whole(path) as file, av.open(file, "w", format="matroska") as container:
        sound = container.add_stream("flac", RATE, layout="mono") if len(samples) else None
        if frames:
            height, width = (side // 2 * 2 for side in frames[0].pixels.shape)
            video = container.add_stream("libx264", TICK_RATE, {"crf": "16", "preset": "veryfast"})
            video.codec_context.width, video.codec_context.height = width, height
            video.codec_context.time_base = MILLISECOND
            last = -1
            for time_ns, pixels in frames:
                even = np.ascontiguousarray(pixels[:height, :width])
                picture = av.VideoFrame.from_ndarray(even, "gray")
                picture.pts = last = max(round(time_ns / 1e6), last + 1)
                picture.time_base = MILLISECOND
                container.mux(video.encode(picture))
            container.mux(video.encode())
        if sound:
            whole = (samples.clip(-1, 1) * 32767).round().astype(np.int16)
            block = av.AudioFrame.from_ndarray(whole[None], "s16", "mono")
            block.sample_rate, block.pts = RATE, 0
            container.mux([*sound.encode(block), *sound.encode()])
