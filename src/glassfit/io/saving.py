"""Saved models: a zip of versioned JSON and plain arrays, from which no code is ever run."""

import io
import json
import math
import os
import zipfile
import zlib
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glassfit import __version__
from glassfit.core.breakdown import Request
from glassfit.core.errors import GlassfitError, warn
from glassfit.core.estimator import Estimator, Fitted
from glassfit.io.atomic import replacing
from glassfit.io.codec import Decoder, encode
from glassfit.models import registry

FORMAT = 1
MAX_UNPACKED_BYTES = 4 * 2**30
MAX_MANIFEST_BYTES = 64 * 2**20
_MANIFEST = "model.json"
_DAMAGE = (
    ValueError, TypeError, LookupError, AttributeError, ArithmeticError, EOFError, RuntimeError,
    zipfile.BadZipFile, zlib.error,
)  # fmt: skip


def save(model: Estimator[Any], path: str | os.PathLike[str]) -> None:
    """Save a fitted model. If the write fails, a file already at `path` is left whole.

    A model that contains its training rows, as a Gaussian process does, warns of that.
    """
    name = type(model).__name__
    if registry.by_class_name(name) is not type(model):
        raise GlassfitError(f"Only glassfit's own models can be saved, and {name} is not one.")
    arrays: dict[str, NDArray[Any]] = {}

    members: dict[int, str] = {}

    def store(array: NDArray[Any]) -> str:
        # The processes of several classes hold one array of rows, which is written once.
        member = members.setdefault(id(array), f"arrays/{len(arrays)}.npy")
        arrays[member] = array
        return member

    manifest = {
        "format": FORMAT,
        "written_by": __version__,
        "model": name,
        "holds_training_rows": model._holds_training_rows,
        "parameters": encode(model.get_params(), store),
        "fitted": encode(model._fitted, store),
    }
    text = json.dumps(manifest)
    _check_size(len(text) + sum(array.nbytes + 128 for array in arrays.values()), len(text))
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        # ZipInfo's fixed date makes equal models equal files.
        archive.writestr(zipfile.ZipInfo(_MANIFEST), text, zipfile.ZIP_DEFLATED)
        for member, array in arrays.items():
            buffer = io.BytesIO()
            np.lib.format.write_array(buffer, array, version=(1, 0), allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(member), buffer.getbuffer(), zipfile.ZIP_DEFLATED)
    if model._holds_training_rows:
        warn(f"{os.fspath(path)} contains the training rows; share it as you would the data.")


def load(path: str | os.PathLike[str]) -> Estimator[Any]:
    """Open a model written by `save`, after checking its format version, size and shapes."""
    try:
        with zipfile.ZipFile(path) as archive:
            return _read(archive)
    except GlassfitError as error:
        raise GlassfitError(f"Cannot open {os.fspath(path)}: {error}") from None
    except OSError as error:
        raise GlassfitError(f"Cannot open {os.fspath(path)}: {error.strerror or error}.") from error
    except _DAMAGE as error:
        raise GlassfitError(
            f"{os.fspath(path)} is not a glassfit model, or is damaged ({error})."
        ) from error


def _check_size(unpacked: int, manifest: int) -> None:
    if unpacked > MAX_UNPACKED_BYTES or manifest > MAX_MANIFEST_BYTES:
        raise GlassfitError(
            f"The model unpacks to {unpacked / 2**20:,.0f} MB, and the limit is "
            f"{MAX_UNPACKED_BYTES >> 20:,} MB, {MAX_MANIFEST_BYTES >> 20} MB of it JSON."
        )


def _read(archive: zipfile.ZipFile) -> Estimator[Any]:
    unpacked = sum(member.file_size for member in archive.infolist())
    _check_size(unpacked, archive.getinfo(_MANIFEST).file_size)
    manifest = json.loads(archive.read(_MANIFEST))
    model_type = registry.by_class_name(manifest["model"])
    if manifest["format"] > FORMAT or model_type is None:
        raise GlassfitError(
            f"it holds a {manifest['model']} in format {manifest['format']}, from a newer glassfit "
            f"than this one ({__version__}, format {FORMAT}). Upgrade glassfit."
        )
    if manifest["format"] != FORMAT:
        raise ValueError("its format version is unknown")

    @cache  # a member is unpacked once however often it is named, or the size limit would not hold
    def fetch(member: str, dtype: type | None) -> NDArray[Any]:
        array = _parse_array(archive.read(member))
        return array.astype(dtype or array.dtype, casting="safe", copy=False)

    decoder = Decoder(fetch, model_type._state_type)
    model = model_type(**decoder.decode(manifest["parameters"], Any))
    model._result = decoder.decode(manifest["fitted"], Fitted)
    reference = model._reference()
    # Arrays that do not fit each other or the columns fail here rather than in later use.
    if not np.isfinite(
        model._breakdown(reference[None, :].copy(), Request(reference)).output
    ).all():
        raise ValueError("its numbers are not finite")
    return model


def _parse_array(data: bytes) -> NDArray[Any]:
    buffer = io.BytesIO(data)
    np.lib.format.read_magic(buffer)
    shape, _, dtype = np.lib.format.read_array_header_1_0(buffer)
    if dtype.kind not in "biuf" or math.prod(shape) * dtype.itemsize != len(data) - buffer.tell():
        raise ValueError("an array's header does not match its contents")
    buffer.seek(0)
    return np.lib.format.read_array(buffer, allow_pickle=False)
