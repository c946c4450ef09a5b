"""A model's directory: flushed to disk before use, and checked against its digest on load."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from keyatlas.core.data_directory import DataDirectory
from keyatlas.core.errors import UnavailableError
from model.bundle import CorruptModelError, Model
from store.models import ModelVersion


@dataclass(frozen=True)
class ModelFiles:
    """The location, expected SHA-256 digest and number of a stored model."""

    path: Path
    digest: str
    number: int

    @classmethod
    def from_version(cls, data_directory: DataDirectory, version: ModelVersion) -> ModelFiles:
        """Return the files of model `version` in `data_directory`."""
        return cls(data_directory.models / version.id, version.files_digest, version.number)

    @property
    def is_intact(self) -> bool:
        """Whether the files on disk match `digest`."""
        return _compute_directory_digest(self.path) == self.digest

    def load(self) -> Model:
        """Return the model. Raise `UnavailableError` if its files are corrupt or missing."""
        if self.is_intact:
            with suppress(CorruptModelError):
                return Model.load(self.path)
        raise UnavailableError(
            f"The files of model {self.number} in {self.path} are damaged or missing. "
            "Run `keyatlas train` or `keyatlas model rollback`, or restore a backup."
        )


def save_model(
    model: Model, directory: Path, extra_files: Mapping[str, bytes] | None = None
) -> str:
    """Write `model` to the new `directory`, fsync it, and return the digest of its files.

    `extra_files` maps further file names to their content.
    """
    directory.mkdir()
    model.save(directory)
    for name, content in (extra_files or {}).items():
        (directory / name).write_bytes(content)
    for path in directory.iterdir():
        with path.open("r+b") as file:
            os.fsync(file.fileno())
    return _compute_directory_digest(directory)


def _compute_directory_digest(directory: Path) -> str:
    digest = hashlib.sha256()
    # Skip hidden files, such as .DS_Store, which a file manager may add.
    for path in sorted(directory.glob("[!.]*")):
        digest.update(path.name.encode() + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()
