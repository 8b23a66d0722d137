"""The model file: a zip of `model.json` and the arrays and blobs that it names. No pickle."""

import io
import zipfile
import zlib
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from lipbus.models import format1
from lipbus.models.base.arrays import Stored
from lipbus.models.base.errors import InputError
from lipbus.models.base.files import written_whole
from lipbus.models.model import Model
from lipbus.models.pipeline import validate

FORMAT_VERSION = 2
MAX_MODEL_BYTES = 1 << 30
BUNDLED = Path(__file__).with_name("bundled")
BLOB = "$blob"
"""In the JSON, an object with this key alone stands for the bytes of the member that it names."""
MISFITS = (ArithmeticError, LookupError, MemoryError, ValueError)
"""What arrays and settings that do not fit together raise."""
DAMAGE = (
    *MISFITS,
    zipfile.BadZipFile,
    zlib.error,
    msgspec.MsgspecError,
    EOFError,
    OSError,
    RuntimeError,
)


class _Header(msgspec.Struct):
    version: int
    model: dict[str, Any] = {}


def save_model(model: Model, path: Path) -> None:
    with written_whole(path) as file, zipfile.ZipFile(file, "w") as archive:

        def add(name: str, data: bytes) -> str:
            # A bare ZipInfo has a fixed date, so the same model gives the same bytes.
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
            return name

        def store(array: Stored) -> str:
            data = io.BytesIO()
            with np.errstate(over="ignore"):
                half = array.astype(np.float16)
            np.save(data, half if np.array_equal(half, array) else array.astype(np.float32))
            return add(f"{len(archive.filelist)}.npy", data.getvalue())

        def without_blobs(value: Any) -> Any:
            if isinstance(value, bytes):
                return {BLOB: add(f"{len(archive.filelist)}.bin", value)}
            return _each(value, without_blobs)

        plain = without_blobs(msgspec.to_builtins(model, enc_hook=store, builtin_types=[bytes]))
        add("model.json", msgspec.json.encode({"version": FORMAT_VERSION, "model": plain}))


def find_model(name: str | Path, folder: Path = Path()) -> Path:
    """A file, or else the bundled model of that name."""
    bundled = {path.stem: path for path in BUNDLED.glob("*.lipbus")}
    if (folder / name).is_file():
        return folder / name
    if str(name).lower() not in bundled:
        raise InputError(f"there is no model {name}; bundled models: {', '.join(sorted(bundled))}")
    return bundled[str(name).lower()]


def load_bundled(name: str) -> Model:
    """Whatever files of that name the working folder holds."""
    return load_model(BUNDLED / f"{name}.lipbus")


def load_model(name: str | Path, folder: Path = Path()) -> Model:
    path = find_model(name, folder)
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                model = _read(archive)
        except DAMAGE as error:
            raise _refusal(path, error) from None
    try:
        validate(model)
    except MISFITS as error:
        raise _refusal(path, error) from None
    return model


def format_of(path: Path) -> int:
    """That of a file which `load_model` opens."""
    with zipfile.ZipFile(path) as archive:
        return msgspec.json.decode(archive.read("model.json"), type=_Header).version


def _refusal(path: Path, error: Exception) -> InputError:
    if isinstance(error, InputError):
        return InputError(f"{path}: {error}")
    return InputError(f"{path} is damaged, cut short or not a model: {error}")


def _read(archive: zipfile.ZipFile) -> Model:
    if sum(member.file_size for member in archive.filelist) > MAX_MODEL_BYTES:
        raise InputError(f"the model is over the limit of {MAX_MODEL_BYTES >> 20} MB")
    header = msgspec.json.decode(archive.read("model.json"), type=_Header)
    if not 1 <= header.version <= FORMAT_VERSION:
        raise InputError(
            f"the model is of format {header.version}; this lipbus reads up to format "
            f"{FORMAT_VERSION}, so upgrade it"
        )

    def fetch(name: Any) -> Stored:
        if isinstance(name, np.ndarray):
            return name
        array = np.load(io.BytesIO(archive.read(name)), allow_pickle=False).astype(np.float32)
        if not (array < np.inf).all():  # Minus infinity is the logarithm of "never".
            raise ValueError(f"{name} holds a value that is not a number")
        return array  # type: ignore[no-any-return]

    def with_blobs(value: Any) -> Any:
        if isinstance(value, dict) and isinstance(value.get(BLOB), str):
            return archive.read(value[BLOB])
        return _each(value, with_blobs)

    try:
        plain = (
            format1.migrate(header.model, fetch)
            if header.version == 1
            else with_blobs(header.model)
        )
    except (AttributeError, TypeError) as error:
        raise ValueError(f"its JSON is not laid out as a model's: {error}") from None
    return msgspec.convert(plain, Model, dec_hook=lambda _, name: fetch(name))


def _each(value: Any, change: Any) -> Any:
    """A JSON value with `change` applied to each of its parts."""
    if isinstance(value, dict):
        return {key: change(part) for key, part in value.items()}
    return [change(part) for part in value] if isinstance(value, list | tuple) else value
