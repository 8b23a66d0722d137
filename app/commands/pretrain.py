from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lipbus.commands import options


def command(
    manifests: Annotated[list[Path], Argument(help="English speech: path, speaker and text.")],
    output: options.Output,
    work: Annotated[Path, Option(help="A folder for what is done so far. Run again to go on.")],
    noise: Annotated[Path | None, Option(help="A folder or manifest of noise recordings.")] = None,
    steps: Annotated[int, Option(min=1, help="Each takes half a second of one core.")] = 20_000,
    whisper: Annotated[
        Path | None, Option(help="Whisper tiny.en's model.safetensors. [default: download it]")
    ] = None,
    seed: options.Seed = 0,
) -> None:
    """Build a model like `english`, with a new speech encoder. It needs the `pretrain` extra."""
    from lipbus.models.base.errors import InputError
    from lipbus.models.base.files import check_output

    check_output(output, manifests, "model")
    try:
        from lipbus.teaching.pretraining import pretrain_and_save
    except ModuleNotFoundError as error:
        raise InputError(
            f"pretraining needs {error.name}; install lipbus with its `pretrain` extra"
        ) from None
    pretrain_and_save(manifests, output, work, noise, steps, whisper, seed)
