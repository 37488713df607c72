import numpy as np
import pytest
import torch
import toy

CACHE_OVERRIDES = {"model.frozen": True, "data.cached_views.labeled": 3}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return toy.build_runner(tmp_path_factory.mktemp("run"), CACHE_OVERRIDES).source


def read_weak_features(source, rows, view_selector):
    return source.feature_cache.read_features(rows, "weak", np.full(len(rows), view_selector))


def read_strong_feature_bytes(work_dir, overrides):
    source = toy.build_runner(work_dir, CACHE_OVERRIDES | overrides).source
    return source.feature_cache.read_features(source.pool.rows, "strong", np.zeros(len(source.pool))).tobytes()


def test_first_weak_view_is_the_plain_image(source):
    rows = source.splits.labeled.rows[::-1]
    expected = source.encoder(torch.from_numpy(source.splits.images[rows])).numpy()
    assert read_weak_features(source, rows, 0) == pytest.approx(expected, abs=1e-3)


def test_view_selectors_select_distinct_views(source):
    views = [read_weak_features(source, source.splits.labeled.rows, selector) for selector in (0, 0.5, 0.99)]
    assert len({view.tobytes() for view in views}) == 3


@pytest.mark.parametrize(
    "overrides", [{"data.views.strong": []}, {"randomness.seed": 5}], ids=["transforms", "weights"]
)
def test_changed_config_misses_the_cache(tmp_path, overrides):
    original_features = read_strong_feature_bytes(tmp_path / "warm", {})
    expected = read_strong_feature_bytes(tmp_path / "cold", overrides)
    assert read_strong_feature_bytes(tmp_path / "warm", overrides) == expected != original_features
