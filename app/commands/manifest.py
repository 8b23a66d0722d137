from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    folder: Annotated[Path, Argument(help="GRID's own layout, or a folder for each phrase.")],
    output: Annotated[Path, Option("--output", "-o", help="The new manifest.")],
) -> None:
    """Make a manifest from a folder of clips."""
    from lipbus.clips.layouts import find_clips
    from lipbus.clips.manifest import write_manifest
    from lipbus.models.base.files import check_output

    check_output(output, kind="manifest")
    clips = find_clips(folder)
    write_manifest(output, clips)
    print(
        f"Wrote {output}: {len(clips)} clips, {len({clip.words for clip in clips})} different texts"
    )
