from pathlib import Path

import pytest

from sawtk.errors import SawtkError
from sawtk.files.listings.read_options import ReadOptions
from sawtk.slides.sources import find_slide_sources


@pytest.fixture
def create_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def create(names):
        for path in map(Path, names.split()):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()

    return create


def get_annotation_names(sources):
    return {Path(source.path).name: [Path(path).name for path in source.annotation_paths] for source in sources}


def test_annotations_are_matched_by_stem(create_files):
    create_files("s/a.ome.tif s/b.svs s/b.1.scn s/x/c.NDPI s/d.svs s/notes.txt n/README.md n/._a.geojson")
    create_files("n/a.geojson n/a.ome.tif.xml n/b.svs.geojson n/b.svs.fat.geojson n/b.1.json n/y/C_mask.png")
    sources = find_slide_sources("s", "n")
    assert [source.group for source in sources] == ["a", "b.1", "b", "d", "c"]
    assert get_annotation_names(sources) == {
        "a.ome.tif": ["a.geojson", "a.ome.tif.xml"],
        "b.svs": ["b.svs.fat.geojson", "b.svs.geojson"],
        "b.1.scn": ["b.1.json"],
        "c.NDPI": ["C_mask.png"],
        "d.svs": [],
    }


def test_mirax_directory_is_part_of_its_slide(create_files):
    create_files("s/a.mrxs s/a/Slidedat.ini s/a/Data0000.dat s/a/preview.jpg s/a/meta.xml s/a.geojson")
    assert get_annotation_names(find_slide_sources("s", "s")) == {"a.mrxs": ["a.geojson"]}


def test_masks_beside_slides_are_not_slides(create_files):
    create_files("s/a.svs s/a.tif s/b.jpg s/b.png s/c.tif s/c_mask.tif s/d.png s/d-labels.png")
    expected = {"a.svs": ["a.tif"], "b.jpg": ["b.png"], "c.tif": ["c_mask.tif"], "d.png": ["d-labels.png"]}
    assert get_annotation_names(find_slide_sources("s", "s")) == expected


def test_masks_in_a_subdirectory_are_not_slides(create_files):
    create_files("s/a.png s/b.tif s/masks/a.png s/masks/b.tif")
    assert get_annotation_names(find_slide_sources("s", "s/masks")) == {"a.png": ["a.png"], "b.tif": ["b.tif"]}


def test_tissue_mask_is_not_an_annotation(create_files):
    create_files("s/a.svs s/b.svs s/a.geojson s/a_tissue.png")
    sources = find_slide_sources("s", "s", "s")
    assert get_annotation_names(sources) == {"a.svs": ["a.geojson"], "b.svs": []}


@pytest.mark.parametrize("name", ["a_macro.jpg", "a.svs.label.jpg", "A-Macro.tif", "a macro.png"])
def test_label_or_macro_file_beside_a_slide_is_not_a_slide(create_files, name):
    create_files("s/a.svs s/b.jpg s/b_macro.jpg")
    Path("s", name).touch()
    assert [source.stem for source in find_slide_sources("s")] == ["a", "b", "b_macro"]


def test_mask_of_one_slide_is_not_applied_to_several(create_files):
    create_files("s/a.svs s/b.svs m/a.png m/shared.png")
    assert len(find_slide_sources("s", tissue_masks="m/shared.png")) == 2
    with pytest.raises(SawtkError, match="would apply to all 2 slides"):
        find_slide_sources("s", tissue_masks="m/a.png")


def test_list_gives_patients_and_resolutions(create_files):
    create_files("s/a.svs s/b.scn s/c.svs")
    Path("list.csv").write_text("path;Patient ID;Source MPP\ns/a.svs;P01;0,25\ns/b.scn;p1;NA\ns/c.svs;;0.5\n")
    sources = find_slide_sources("list.csv")
    assert [(source.group, source.source_mpp) for source in sources] == [("P01", 0.25), ("P01", None), ("c", 0.5)]


def test_group_by_takes_patients_from_file_names(create_files):
    create_files("s/p1-a.svs s/p1-b.svs s/p2-a.svs")
    sources = find_slide_sources("s", options=ReadOptions(group_by=r"p\d+"))
    assert [source.patient for source in sources] == ["p1", "p1", "p2"]


@pytest.mark.parametrize("cell", ["0", "20x", "-0.5"])
def test_invalid_resolution_is_rejected(create_files, cell):
    create_files("a.svs")
    Path("list.csv").write_text(f"path,source_mpp\na.svs,{cell}\n")
    with pytest.raises(SawtkError, match=f"source_mpp of .*a.svs is '{cell}'"):
        find_slide_sources("list.csv")


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("s/x/a.svs s/y/A.ndpi n/a.xml", "have the same stem"),
        ("s/slide1.svs n/slide1_2.geojson", r"slide1_2.geojson in --annotations matches no slide.*is slide1.svs"),
        ("s/a.svs s/b.svs n/a.xml n/b.qpdata", "b.qpdata in --annotations has an unsupported format"),
        ("s/a.svs n/notes.txt", "has no file ending in .geojson"),
        ("s/notes.txt n/a.xml", "contains no slides"),
        ("s/a.svs", "no file or directory 'n'"),
    ],
)
def test_unmatched_files_are_rejected(create_files, names, message):
    create_files(names)
    with pytest.raises(SawtkError, match=message):
        find_slide_sources("s", "n")
