from pathlib import Path
from typing import Annotated

from typer import Option


def command(
    data: Annotated[
        Path, Option(help="A folder with grid/dev.csv and noise/babble.flac; used if it is there.")
    ] = Path("../shared/data"),
) -> None:
    """See typed commands recognized, and lips rescue noisy sound in the seven processes."""
    import tempfile

    from lipbus.demo.show import show_grid, show_talker, show_typed

    show_typed()
    with tempfile.TemporaryDirectory(prefix="lipbus-demo-") as folder:
        show_talker(Path(folder))
        if (data / "grid" / "dev.csv").exists() and (data / "noise" / "babble.flac").exists():
            show_grid(Path(folder), data)
    print("Next: type your commands into a file, and run `lipbus listen commands.txt`.")
