import pytest
import toy

from sawtk.datasets.image_files import ImageFiles
from sawtk.errors import SawtkError


def create_dataset(directory, **groups_by_split):
    """Each character of a split's string is the group of one image. The labels alternate between 0 and 1."""
    list_paths = {}
    for seed, (split_name, groups) in enumerate(groups_by_split.items()):
        toy.write_images(directory, 0, len(groups), seed)
        lines = ["path,label,group"]
        for index, group in enumerate(groups):
            label = "" if split_name == "unlabeled" else index % 2
            lines.append(f"{seed}_{index}.png,{label},{group}")
        list_path = directory / f"{split_name}.csv"
        list_path.write_text("\n".join(lines))
        list_paths[split_name] = str(list_path)
    return ImageFiles(list_paths, 16, cache_dir=directory / "cache")


def test_load_removes_groups_shared_by_training_and_validation(tmp_path):
    splits = create_dataset(tmp_path, labeled="ab", unlabeled="acd", val="bc").load()
    groups_by_split = {
        split_name: "".join(splits.groups[row] for row in getattr(splits, split_name).rows)
        for split_name in ("labeled", "unlabeled", "val")
    }
    assert groups_by_split == dict(labeled="ab", unlabeled="ad", val="c")


def test_load_rejects_a_validation_split_with_only_labeled_groups(tmp_path):
    with pytest.raises(SawtkError, match=r"Every validation image in .*val.csv"):
        create_dataset(tmp_path, labeled="ab", val="ab").load()


def test_load_rejects_an_unreadable_validation_image(tmp_path):
    dataset = create_dataset(tmp_path, labeled="ab", val="cd")
    (tmp_path / "1_0.png").write_bytes(b"corrupt")
    with pytest.raises(SawtkError, match=r"1 labeled image\(s\) must be repaired or removed.*1_0.png"):
        dataset.load()


def test_load_excludes_an_unreadable_pool_image(tmp_path):
    dataset = create_dataset(tmp_path, labeled="ab", unlabeled="cd")
    (tmp_path / "1_0.png").write_bytes(b"corrupt")
    splits = dataset.load()
    assert [splits.names[row] for row in splits.unlabeled.rows] == [str(tmp_path / "1_1.png")]
    assert list(splits.left_out) == [str(tmp_path / "1_0.png")]
