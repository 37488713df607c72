import itertools
import os
from pathlib import Path

import pytest

from sawtk.errors import SawtkError
from sawtk.workflows.fit.publish import RESULT_FILES, STAGING_DIRECTORY, commit_results, publish_results

OLD_RESULTS = {name: f"old {name}" for name in RESULT_FILES if name != "report.html"}
NEW_RESULTS = {name: f"new {name}" for name in RESULT_FILES if name != "near_duplicates.csv"}


def read_results(directory):
    return {name: (directory / name).read_text() for name in RESULT_FILES if (directory / name).exists()}


def prepare_publication(work_dir, old_results):
    (work_dir / STAGING_DIRECTORY).mkdir(parents=True)
    for directory, results in ((work_dir, old_results), (work_dir / STAGING_DIRECTORY, NEW_RESULTS)):
        for name, content in results.items():
            (directory / name).write_text(content)
    commit_results(work_dir)


def interrupt_publication(work_dir, call_index):
    """Publish until the file system call `call_index`. Return whether it was reached."""
    counter = itertools.count()

    def wrap_call(function):
        def call_or_interrupt(*arguments, **options):
            if next(counter) >= call_index:
                raise KeyboardInterrupt
            return function(*arguments, **options)

        return call_or_interrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: None)
        for name in ("rename", "replace", "symlink", "unlink", "rmdir", "mkdir"):
            patch.setattr(os, name, wrap_call(getattr(os, name)))
        try:
            publish_results(work_dir, print)
        except KeyboardInterrupt:
            return True
    return False


@pytest.mark.parametrize("old_results", [OLD_RESULTS, {}], ids=["refit", "first fit"])
def test_publish_results_is_atomic_and_resumable_at_every_call(tmp_path, old_results):
    for call_index in itertools.count():
        prepare_publication(work_dir := tmp_path / str(call_index), old_results)
        was_interrupted = interrupt_publication(work_dir, call_index)
        assert read_results(work_dir) in (old_results, NEW_RESULTS)
        publish_results(work_dir, print)
        assert read_results(work_dir) == NEW_RESULTS
        assert [read_results(path) for path in work_dir.glob("previous/*")] == [old_results] * bool(old_results)
        assert {path.name for path in work_dir.iterdir()} - {"previous"} == NEW_RESULTS.keys()
        if not was_interrupted:
            break
    assert call_index > len(RESULT_FILES)


def test_publish_results_works_without_symbolic_links(tmp_path, monkeypatch):
    def fail_symlink(*_):
        raise PermissionError

    prepare_publication(tmp_path, OLD_RESULTS)
    monkeypatch.setattr(Path, "symlink_to", fail_symlink)
    publish_results(tmp_path, print)
    assert read_results(tmp_path) == NEW_RESULTS
    assert read_results(tmp_path / "previous/1") == OLD_RESULTS


def test_publish_results_preserves_the_old_results_if_it_cannot_copy_them(tmp_path, monkeypatch):
    def fail_sync(_):
        raise OSError(28, "No space left on device")

    prepare_publication(tmp_path, OLD_RESULTS)
    monkeypatch.setattr(os, "fsync", fail_sync)
    with pytest.raises(SawtkError, match="No space left"):
        publish_results(tmp_path, print)
    assert read_results(tmp_path) == OLD_RESULTS
