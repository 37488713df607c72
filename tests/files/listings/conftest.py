import pytest


@pytest.fixture
def create_files(tmp_path):
    """A function that creates empty files, given their paths relative to `tmp_path`."""

    def create_files(*relative_paths):
        for relative_path in relative_paths:
            (tmp_path / relative_path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / relative_path).touch()

    return create_files


@pytest.fixture
def write_list(tmp_path, create_files):
    """A function that writes a list file into `tmp_path`, which has the images `img/a.png` and `img/b c.JPG`."""
    create_files("img/a.png", "img/b c.JPG")

    def write_list(text, name="list.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write_list


@pytest.fixture
def get_entries(tmp_path):
    """A function that returns a listing's pairs of path, relative to `tmp_path`, and label."""

    def get_entries(listing):
        relative_paths = [path.removeprefix(f"{tmp_path}/") for path in listing.paths]
        return list(zip(relative_paths, listing.labels, strict=True))

    return get_entries
