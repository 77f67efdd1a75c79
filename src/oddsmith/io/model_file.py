"""The model file: strict, versioned JSON with a checksum. docs/model-file.md describes it."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any, NoReturn

from oddsmith.errors import OddsmithError
from oddsmith.io.atomic import atomic_write
from oddsmith.io.codec import decode, encode
from oddsmith.io.model_checks import check_model
from oddsmith.io.training_files import refuse_protected
from oddsmith.model.model import Model

FORMAT = "oddsmith-model"
VERSION = 2  # adds fields to version 1, each with a default
MOST_BYTES = 1 << 30


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a model, replacing any old file only once the new one is complete."""
    refuse_protected(path)
    roots = (root for root in (model.solution.root, model.robust_root) if root is not None)
    _check_size(sum(root.nbytes for root in roots) * 4 // 3)
    body = encode(model)
    document = {"format": FORMAT, "version": VERSION, "sha256": checksum(body), "model": body}
    with atomic_write(path) as temporary:
        with temporary.open("w", encoding="ascii", newline="\n") as file:
            json.dump(document, file, indent=1, allow_nan=False)
            file.write("\n")
        _check_size(temporary.stat().st_size)


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a model file. It is only ever parsed and checked; nothing in it is run."""
    try:
        document = _parse(Path(os.path.expanduser(path)))
        _check_envelope(document)
        try:
            model: Model = decode(document["model"], Model, "model")
            check_model(model)
        except OddsmithError as error:
            raise OddsmithError(f"It is not a valid model: {error} Save it again.") from None
    except OSError as error:
        raise OddsmithError(f"Cannot load {path}: {error.strerror or error}.") from error
    except RecursionError:
        raise OddsmithError(f"Cannot load {path}. It nests too deeply to be a model.") from None
    except OddsmithError as error:
        raise OddsmithError(f"Cannot load {path}. {error}") from None
    return model


def checksum(body: Any) -> str:
    """Hash the values, so that other indentation or line ends do not count as an edit."""
    return hashlib.sha256(json.dumps(body, separators=(",", ":")).encode()).hexdigest()


def _check_size(n_bytes: int) -> None:
    if n_bytes > MOST_BYTES:
        raise OddsmithError(
            f"The model file takes at least {n_bytes >> 20:,} MiB; the limit is "
            f"{MOST_BYTES >> 20:,} MiB. Use fewer coefficients, or a penalised fit, which has no "
            "covariance."
        )


def _parse(path: Path) -> Any:
    _check_size(path.stat().st_size)
    with path.open("rb") as file:
        if b"{" not in file.peek(64)[:64]:
            _refuse_other_file()
        blocks = []  # a pipe has no size to check beforehand
        while block := file.read(1 << 24):
            blocks.append(block)
            _check_size(sum(map(len, blocks)))
    try:
        return json.loads(b"".join(blocks), parse_constant=_refuse_constant)
    except ValueError as error:
        raise OddsmithError(
            f"It is cut short or damaged ({error}). Copy it again, or save the model again."
        ) from None


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def _refuse_other_file() -> NoReturn:
    raise OddsmithError(
        "It is not an oddsmith model. Those are written by fit.save(path) or --save."
    )


def _check_envelope(document: Any) -> None:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        _refuse_other_file()
    version = document.get("version")
    if type(version) is int and version > VERSION:
        raise OddsmithError(
            f"It has format version {version}, which is newer than this oddsmith reads "
            f"({VERSION}). Upgrade oddsmith."
        )
    is_known = version in range(1, VERSION + 1)
    is_whole = is_known and document.keys() == {"format", "version", "sha256", "model"}
    if not is_whole or document["sha256"] != checksum(document["model"]):
        raise OddsmithError(
            "It was edited or damaged after it was saved: its contents do not match its checksum. "
            "Use the original file, or fit and save the model again."
        )
