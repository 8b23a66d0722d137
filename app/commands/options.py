"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

Model = Annotated[str, Option("--model", "-m", help="A model file, or a bundled model's name.")]
Output = Annotated[Path, Option("--output", "-o", help="The model file to write.")]
Json = Annotated[bool, Option("--json", help="Print one JSON event a line, and nothing else.")]
Modality = Annotated[Literal["both", "audio", "video"], Option(help="Which streams to use.")]
NoReject = Annotated[bool, Option("--no-reject", help="Force a sentence on every utterance.")]
Grammar = Annotated[Path | None, Option(help="A JSGF file, or a list of phrases, one a line.")]
Weight = Annotated[str | None, Option(help="The sound's share: auto, dispersion, or 0 to 1.")]
Roi = Annotated[Literal["face", "mouth"], Option(help="What the pictures show.")]
Lexicon = Annotated[Path | None, Option(help="Pronunciations, in CMUdict's format.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="The same seed gives the same result.")]
Ray = Annotated[str | None, Option(metavar="HOST:PORT", help="Use the Ray cluster with this head.")]
Record = Annotated[Path | None, Option(help="Record the graph's topics to this new MCAP file.")]
RecordFrom = Annotated[
    Literal["capture", "features", "svm", "fusion", "decoder"],
    Option(help="The first stage to record. From features on, no face or voice is kept."),
]
Monitor = Annotated[bool, Option("--monitor", help="Serve a live page on this machine.")]
Camera = Annotated[str | None, Option(help="A camera's number, a stream URL, or none.")]
Microphone = Annotated[str | None, Option(help="A microphone's number, part of its name, or none.")]
Wake = Annotated[str | None, Option(metavar="PHRASE", help="Commands count only just after this.")]
MinConfidence = Annotated[
    float | None, Option(min=0, max=1, metavar="P", help="Reject commands that are less sure.")
]
Pause = Annotated[
    float | None,
    Option(min=0.05, max=10, metavar="SECONDS", help="How long a silence ends a sentence."),
]
Muted = Annotated[bool, Option("--muted", help="Start muted, until `lipbus topic unmute`.")]
Learn = Annotated[
    Path | None,
    Option(metavar="MODEL", help="Keep learning your lips from sure commands, into this file."),
]
Exec = Annotated[
    list[str] | None,
    Option("--exec", metavar="COMMAND", help="Run this shell command for each spoken one."),
]
Mqtt = Annotated[
    list[str] | None, Option(metavar="URL", help="Publish each command to mqtt://HOST/TOPIC.")
]
Webhook = Annotated[list[str] | None, Option(metavar="URL", help="Post each command to this URL.")]
