"""Saved models: a zip of versioned JSON and plain arrays, from which no code is ever run."""

import json
import os
import zipfile
from typing import Any

from numpy.typing import NDArray

from glassfit import __version__
from glassfit.core.estimator import Estimator, Fitted
from glassfit.core.fitted_model import FittedModel, ModelClass, restore_fit
from glassfit.errors import GlassfitError, listing, warn
from glassfit.io.archive import MANIFEST, Archive, write_archive
from glassfit.io.atomic import replacing
from glassfit.io.codec import Decoder, encode
from glassfit.models import registry
from glassfit.models.gp.capacity import check_device
from glassfit.numerics.device_memory import DeviceMemoryError, reporting_device_memory

FORMAT = 1


def save(model: Estimator[Any], path: str | os.PathLike[str]) -> None:
    """Save a fitted model to a file that every later release of glassfit can open.

    The file is a zip archive of JSON and NumPy arrays, and is not a pickle. Some models, such as
    Gaussian processes and k-NN, contain their training rows. Saving one of these gives a
    `GlassfitWarning`, because sharing the file shares the data.

    Parameters
    ----------
    model : estimator
        A fitted glassfit model. A subclass of your own cannot be saved.
    path : str or path
        The file to write, by convention with the extension `.glassfit`. An existing file is
        replaced, but stays unchanged if the write fails.

    Returns
    -------
    None

    Raises
    ------
    GlassfitError
        If the model is not one of glassfit's own, or if `path` cannot be written.

    See Also
    --------
    load : Open a saved model.

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> import pandas as pd
    >>> import glassfit as gf
    >>> X = pd.DataFrame({"area": [50, 60, 70, 80, 90]})
    >>> model = gf.LinearRegression().fit(X, [101, 119, 140, 161, 179])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gf.save(model, Path(folder) / "price.glassfit")
    ...     print([path.name for path in Path(folder).iterdir()])
    ['price.glassfit']
    """
    name = type(model).__name__
    if registry.by_class_name(name) is not type(model):
        raise GlassfitError(f"Only glassfit's own models can be saved, and {name} is not one.")
    fitted = FittedModel(model)
    arrays: dict[str, NDArray[Any]] = {}
    members: dict[int, str] = {}

    def store(array: NDArray[Any]) -> str:
        # An array that is shared, such as the training rows of several classes, is written once.
        member = members.setdefault(id(array), f"arrays/{len(arrays)}.npy")
        arrays[member] = array
        return member

    manifest = {
        "format": FORMAT,
        "written_by": __version__,
        "model": name,
        "holds_training_rows": fitted.model_class.holds_training_rows,
        "parameters": {key: encode(value, store) for key, value in model.get_params().items()},
        "fitted": encode(fitted.record, store),
    }
    with replacing(path) as file:
        write_archive(file, json.dumps(manifest), arrays)
    if fitted.model_class.holds_training_rows:
        warn(f"{os.fspath(path)} contains the training rows; share it as you would the data.")


def load(path: str | os.PathLike[str], device: str | None = None) -> Estimator[Any]:
    """Open a model that was written by `save`, in this release or an earlier one.

    Loading runs no code from the file. It checks the file's size, format and checksums, and that
    the parts of the model fit together.

    Parameters
    ----------
    path : str or path
        The saved model.
    device : str, default=None
        Where a Gaussian process computes: "cpu", "cuda", or one GPU such as "cuda:1". `None` uses
        the device on which it was fitted, or the CPU if this machine lacks that device. Other
        models always use the CPU.

    Returns
    -------
    estimator
        The fitted model, of the class that was saved.

    Raises
    ------
    GlassfitError
        If the file is missing, damaged or too large, or if it needs a newer release of glassfit.
        Also if `device` cannot be used, or if the GPU runs out of memory.

    See Also
    --------
    save : Save a fitted model.

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> import pandas as pd
    >>> import glassfit as gf
    >>> X = pd.DataFrame({"area": [50, 60, 70, 80, 90]})
    >>> model = gf.LinearRegression().fit(X, [101, 119, 140, 161, 179])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gf.save(model, Path(folder) / "price.glassfit")
    ...     loaded = gf.load(Path(folder) / "price.glassfit")
    >>> loaded.predict(pd.DataFrame({"area": [75]})).round(1)
    array([149.9])
    """
    name = os.fspath(path)
    if device is not None:
        check_device(device)
    try:
        with open(os.path.expanduser(name), "rb") as file:
            return _read(Archive(file), {} if device is None else {"device": device})
    except GlassfitError as error:
        raise GlassfitError(f"Cannot open {name}. {error}", error.option) from error.__cause__
    except OSError as error:
        raise GlassfitError(f"Cannot open {name}: {error.strerror or error}.") from error
    except MemoryError as error:
        raise GlassfitError(f"Cannot open {name}: there is not enough memory.") from error
    except zipfile.BadZipFile as error:
        raise GlassfitError(f"{name} is not a glassfit model, or is damaged ({error}).") from error


def _read(archive: Archive, replaced: dict[str, str]) -> Estimator[Any]:
    text = archive.read(MANIFEST)
    manifest = _parse_manifest(text)
    # The migration of an earlier format goes here, and rewrites `manifest`.
    model_type = _model_type(manifest)
    archive.verify(MANIFEST, text)  # only now, since a newer format may have other checksums
    try:
        decoder = Decoder(archive.array, ModelClass.of(model_type).state_type, replaced)
        parameters = {
            key: replaced.get(key, saved) for key, saved in manifest["parameters"].items()
        }
        model = model_type(**{key: decoder.decode(parameters[key], Any) for key in parameters})
        with reporting_device_memory():
            restore_fit(model, decoder.decode(manifest["fitted"], Fitted))
    except (zipfile.BadZipFile, MemoryError, DeviceMemoryError):
        raise
    except Exception as error:  # the checksums are right, so another release wrote the file
        raise _too_new(manifest, f"It has parts that do not fit together ({error})") from error
    return model


def _parse_manifest(text: bytes) -> dict[str, Any]:
    try:
        manifest = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise zipfile.BadZipFile(error) from error
    match manifest:
        case {"format": int(version)} if version > FORMAT:
            raise _too_new(manifest, f"It is in format {version}, newer than format {FORMAT}")
        case {"format": int(version), "model": str(), "parameters": dict()} if version > 0:
            return manifest
    raise zipfile.BadZipFile(f"{MANIFEST} names no format or no model")


def _model_type(manifest: dict[str, Any]) -> type[Estimator[Any]]:
    name = manifest["model"]
    model_type = registry.by_class_name(name)
    if model_type is None:
        raise _too_new(manifest, f"It holds the unknown model {name[:60]!r}")
    if unknown := manifest["parameters"].keys() - model_type().get_params().keys():
        raise _too_new(manifest, f"Its {name} has the unknown parameter {listing(sorted(unknown))}")
    return model_type


def _too_new(manifest: dict[str, Any], cause: str) -> GlassfitError:
    writer = manifest.get("written_by")
    origin = f" the file is from {writer[:20]!r}, and" if isinstance(writer, str) else ""
    return GlassfitError(f"{cause}. Upgrade glassfit:{origin} this is {__version__!r}.")
