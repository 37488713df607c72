"""`sawtk segment`."""

import argparse
import sys
from typing import TYPE_CHECKING, Any

from sawtk.cli.arguments import add_prior_argument, add_run_arguments, parse_positive_int
from sawtk.cli.slide_arguments import add_slide_arguments, get_slide_overrides, parse_target_mpp
from sawtk.errors import SawtkError

if TYPE_CHECKING:
    from sawtk.workflows.segment.run import SlideResult

_MAX_PRINTED_ERRORS = 5
_MAX_PRINTED_LABELS = 20
_FORWARDED_ARGUMENTS = ("stride", "smoothing", "label_budget", "prior", "device", "precision", "custom_imports")


def add_command(subparsers: Any) -> None:
    parser = subparsers.add_parser("segment", help="map the classes of slides or large images, and measure their areas")
    add_run_arguments(parser)
    parser.add_argument("slides", nargs="+", metavar="SLIDE_OR_DIR", help="slides, directories or lists")
    parser.add_argument("--out-dir", default="maps", metavar="DIR", help="output directory (default: %(default)s)")
    parser.add_argument(
        "--stride", type=parse_positive_int, metavar="PIXELS", help="distance between tiles (default: the tile size)"
    )
    parser.add_argument(
        "--smoothing",
        type=float,
        default=0,
        metavar="SIGMA",
        help="standard deviation, in tile sizes, of a Gaussian filter on the probabilities (default: no smoothing)",
    )
    parser.add_argument(
        "--label-budget",
        type=int,
        default=10,
        metavar="COUNT",
        help="tiles to suggest for annotation on each slide (default: %(default)s)",
    )
    add_prior_argument(parser)
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--precision", choices=["auto", "float32", "bfloat16"], default="auto")
    add_slide_arguments(parser)
    group = parser.add_argument_group("models trained on ordinary images", argument_default=argparse.SUPPRESS)
    group.add_argument(
        "--tile-size",
        type=parse_positive_int,
        metavar="PIXELS",
        help="side of the training images (default: the model's input size)",
    )
    group.add_argument(
        "--target-mpp",
        type=parse_target_mpp,
        metavar="MPP",
        help="microns per pixel of the training images, or none for the slide's pixels; required for scanned slides",
    )
    parser.set_defaults(handler=_run_segment)


def _run_segment(arguments: argparse.Namespace) -> None:
    from sawtk.apis.segment import segment
    from sawtk.collectives import ignore_process_group
    from sawtk.config.schema import EnvOptions
    from sawtk.runtime.process import setup_process, use_single_malloc_arena

    with ignore_process_group():  # `segment` leaves process-wide state to its caller.
        setup_process(EnvOptions(device=arguments.device))
    use_single_malloc_arena()
    options = {name: getattr(arguments, name) for name in _FORWARDED_ARGUMENTS} | get_slide_overrides(arguments)
    results = segment(arguments.run, arguments.slides, arguments.out_dir, on_result=_print_result, **options)
    if output_count := sum(bool(result.outputs) for result in results):
        print(f"The maps of {output_count} slide(s) are in {arguments.out_dir}.")
    if failure_count := sum(bool(result.errors) for result in results):
        raise SawtkError(
            f"{failure_count} of {len(results)} slide(s) had the errors above. The same command retries only those."
        )


def _print_result(result: "SlideResult") -> None:
    if result.outputs:
        lines = [f"{result.slide}: {result.tile_count} tiles{', up to date' if result.skipped else ''}"]
        for name, area in sorted(result.areas.items(), key=lambda item: -item[1]["area_pixels"])[:_MAX_PRINTED_LABELS]:
            if area["area_pixels"]:
                size = f"{area['area_pixels']} pixels" if area["area_mm2"] is None else f"{area['area_mm2']:.4g} mm2"
                lines.append(f"  {name}: {size} ({area['fraction']:.1%})")
        print(*lines, sep="\n", flush=True)
    if result.errors:
        problem = f"{len(result.errors)} unreadable tile(s) are not in its maps" if result.outputs else "failed"
        lines = [f"{result.slide}: {problem}", *result.errors[:_MAX_PRINTED_ERRORS]]
        print(*lines, sep="\n  ", file=sys.stderr)
