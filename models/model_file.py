"""The model file: a zip of `model.json` and the `.npy` arrays that it names. Nothing is pickled."""

import io
import zipfile
import zlib
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from lipbus.models.base.arrays import Stored
from lipbus.models.base.errors import InputError
from lipbus.models.base.files import written_whole
from lipbus.models.model import Model
from lipbus.models.pipeline import rehearse

FORMAT_VERSION = 1
MAX_MODEL_BYTES = 1 << 30
BUNDLED = Path(__file__).with_name("bundled")
DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    msgspec.MsgspecError,
    ArithmeticError,
    AssertionError,
    EOFError,
    LookupError,
    MemoryError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


class _Header(msgspec.Struct):
    version: int
    model: msgspec.Raw = msgspec.Raw(b"null")


def save_model(model: Model, path: Path) -> None:
    with written_whole(path) as file, zipfile.ZipFile(file, "w") as archive:

        def add(name: str, data: bytes) -> None:
            # A bare ZipInfo has a fixed date, so the same model gives the same bytes.
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)

        def store(array: Stored) -> str:
            name, data = f"{len(archive.filelist)}.npy", io.BytesIO()
            with np.errstate(over="ignore"):
                half = array.astype(np.float16)
            np.save(data, half if np.array_equal(half, array) else array.astype(np.float32))
            add(name, data.getvalue())
            return name

        document = {"version": FORMAT_VERSION, "model": model}
        add("model.json", msgspec.json.encode(document, enc_hook=store))


def find_model(name: str | Path, folder: Path = Path()) -> Path:
    """A file, or else the bundled model of that name."""
    bundled = {path.stem: path for path in BUNDLED.glob("*.lipbus")}
    if (folder / name).is_file():
        return folder / name
    if str(name).lower() not in bundled:
        raise InputError(f"there is no model {name}; bundled models: {', '.join(sorted(bundled))}")
    return bundled[str(name).lower()]


def load_model(name: str | Path, folder: Path = Path()) -> Model:
    path = find_model(name, folder)
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                model = _read(archive)
            rehearse(model)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except DAMAGE as error:
            raise InputError(f"{path} is damaged, cut short or not a model: {error}") from None
    return model


def _read(archive: zipfile.ZipFile) -> Model:
    if sum(member.file_size for member in archive.filelist) > MAX_MODEL_BYTES:
        raise InputError(f"the model is over the limit of {MAX_MODEL_BYTES >> 20} MB")
    header = msgspec.json.decode(archive.read("model.json"), type=_Header)
    if header.version != FORMAT_VERSION:
        raise InputError(
            f"the model is of format {header.version}; this lipbus reads format {FORMAT_VERSION}, "
            "so upgrade it"
        )

    def fetch(_: type, name: Any) -> Stored:
        array = np.load(io.BytesIO(archive.read(name)), allow_pickle=False).astype(np.float32)
        if not np.isfinite(array).all():
            raise ValueError(f"{name} holds a value that is not a number")
        return array  # type: ignore[no-any-return]

    return msgspec.json.decode(header.model, type=Model, dec_hook=fetch)
