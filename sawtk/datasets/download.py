"""Downloads and extracts a benchmark's archives when its files are missing."""

import hashlib
import http.client
import shutil
import tarfile
import tempfile
import urllib.request
from pathlib import Path

from filelock import FileLock
from tqdm import tqdm

from sawtk.errors import SawtkError, summarize_error


def list_missing_files(directory: Path, file_names: list[str]) -> list[str]:
    return [name for name in file_names if not any((directory / f"{name}{suffix}").exists() for suffix in ("", ".gz"))]


def download_dataset(archives: dict[str, str], directory: Path, file_names: list[str]) -> None:
    """Download the `file_names` that are missing from `directory`. `archives` maps each URL to its MD5 checksum.

    Each file is moved into `directory` atomically. A tar archive in the parent of `directory` replaces its download.
    """
    if not list_missing_files(directory, file_names):
        return
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with FileLock(directory / ".download.lock"), tempfile.TemporaryDirectory(dir=directory) as temp_name:
            temp_directory = Path(temp_name)
            if missing_names := list_missing_files(directory, file_names):
                for url, expected_md5 in archives.items():
                    archive = _fetch_archive(url, expected_md5, directory.parent, temp_directory)
                    _extract_files(archive, missing_names, temp_directory)
                for path in temp_directory.iterdir():
                    if path.name.removesuffix(".gz") in missing_names:
                        path.replace(directory / path.name)
    except (OSError, http.client.HTTPException) as error:
        raise SawtkError(
            f"{directory.absolute()} lacks {', '.join(list_missing_files(directory, file_names))}, "
            f"and the download failed: {summarize_error(error)} "
            f"Extract these files from {' and '.join(archives)} into that directory, or set data.root."
        ) from error


def _fetch_archive(url: str, expected_md5: str, root: Path, temp_directory: Path) -> Path:
    path = root / url.rsplit("/", 1)[1]
    if not (path.exists() and tarfile.is_tarfile(path)):
        path = temp_directory / path.name
        with urllib.request.urlopen(url, timeout=30) as response, path.open("wb") as file:
            byte_count = int(response.headers.get("Content-Length", 0))
            with tqdm.wrapattr(response, "read", byte_count, desc=path.name, disable=None) as reader:
                shutil.copyfileobj(reader, file)
    with path.open("rb") as file:
        actual_md5 = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    if actual_md5 != expected_md5:
        raise OSError(f"{path.name} has the MD5 checksum {actual_md5}, expected {expected_md5}")
    return path


def _extract_files(archive: Path, missing_names: list[str], temp_directory: Path) -> None:
    if archive.name.endswith(".tar.gz"):
        with tarfile.open(archive) as tar:
            for member in tar:
                name = Path(member.name).name
                if name in missing_names and (content := tar.extractfile(member)):
                    with (temp_directory / name).open("wb") as file:
                        shutil.copyfileobj(content, file)
