import argparse

from sawtk.cli.slide_arguments import add_slide_arguments, get_slide_overrides
from sawtk.slides.options import TileOptions


def test_arguments_round_trip_through_a_checkpoint_without_source_mpp():
    parser = argparse.ArgumentParser()
    add_slide_arguments(parser, is_training=True)
    arguments = parser.parse_args(["--target-mpp", "none", "--bands", "3", "2", "1", "--source-mpp", "a=0.25"])
    options = TileOptions(**get_slide_overrides(arguments))
    assert options.source_mpp == {"a": 0.25}
    assert TileOptions.from_checkpoint(options.to_checkpoint()) == TileOptions(target_mpp=None, bands=(3, 2, 1))
