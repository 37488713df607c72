"""Converts a checkpoint's classifier to ONNX, and verifies the file with onnxruntime."""

import json
import logging
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import torch
from torch import nn

from sawtk.calibration.decision import DecisionRule, Decisions
from sawtk.calibration.deployed import DeployedModel
from sawtk.calibration.state import Calibration, build_decision_rule, resolve_prior_name
from sawtk.checkpoints.packing import get_intensity_ranges, get_keep_aspect_ratio, unpack_classifier
from sawtk.errors import SawtkError, import_optional, summarize_error
from sawtk.files.atomic import atomic_write
from sawtk.files.images.decode import describe_preprocessing
from sawtk.inference.bag_prediction import get_bag_tiling
from sawtk.slides.bag_tiling import describe_tiling

TOLERANCE = 1e-3
# Protocol Buffers cannot serialize 2 GiB. The remainder is for the graph.
MAX_EMBEDDED_BYTES = 2**31 - 2**26
# Shape inference reads small constants, and cannot load them from external data.
MIN_EXTERNAL_TENSOR_BYTES = 1024


class ExportResult(NamedTuple):
    """`max_difference` is the largest difference between the outputs of onnxruntime and of PyTorch."""

    max_difference: float
    output_names: tuple[str, ...]
    prior: str | None
    has_thresholds: bool


class _ExportedModel(nn.Module):
    """Returns the fields `output_names` of the decisions of `deployed`."""

    def __init__(self, deployed: DeployedModel, output_names: tuple[str, ...]) -> None:
        super().__init__()
        self.deployed = deployed
        self.output_names = output_names

    def forward(self, inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        decisions = self.deployed(inputs)
        return tuple(getattr(decisions, name) for name in self.output_names)


def export_onnx(
    checkpoint: dict[str, Any], path: Path, details: bool = False, prior: str | None = None
) -> ExportResult:
    """Write the model to `path`. With `details` or thresholds, it has every output of `Decisions`.

    If the weights exceed `MAX_EMBEDDED_BYTES`, they are written to `<path>.data`.
    """
    onnxruntime = import_optional("onnxruntime", "onnx", "onnxscript")
    if prior == "estimate":
        raise SawtkError("prior is 'estimate', but an ONNX file has a fixed prior. Use 'balanced' or 'pool'.")
    calibration = Calibration.from_checkpoint(checkpoint)
    prior_name = resolve_prior_name(calibration, prior)
    classifier = unpack_classifier(checkpoint)
    has_thresholds = bool(calibration and calibration.thresholds)
    output_names = Decisions._fields if details or has_thresholds else ("probabilities",)
    deployed = DeployedModel(classifier, calibration, build_decision_rule(calibration, prior_name))
    model = _ExportedModel(deployed, output_names).eval()
    metadata = {"classes": checkpoint["classes"]}
    if calibration:
        metadata |= {"prior": prior_name, "targets": calibration.targets or {}}
    if tiling := get_bag_tiling(checkpoint):
        input_name, inputs = "tiles", _generate_images(classifier.encoder.image_size)
        metadata["tiling"] = describe_tiling(tiling, classifier.encoder.image_size, get_intensity_ranges(checkpoint))
    elif classifier.encoder.takes_images:
        image_size = classifier.encoder.image_size
        input_name, inputs = "images", _generate_images(image_size)
        preprocessing = describe_preprocessing(
            image_size, get_intensity_ranges(checkpoint), get_keep_aspect_ratio(checkpoint)
        )
        metadata["preprocessing"] = preprocessing
        if not get_keep_aspect_ratio(checkpoint):  # A program that reads only this key stretches its images.
            metadata["image_size"] = image_size
    else:
        width = classifier.encoder.num_features
        input_name, inputs = "features", torch.randn(5, width, generator=torch.Generator().manual_seed(0))
        metadata |= {"num_features": width}
    proto = _convert_to_onnx(model, input_name, inputs[:2])
    for key, value in metadata.items():
        proto.metadata_props.add(key=key, value=json.dumps(value))

    with atomic_write(path) as model_file, ExitStack() as stack:
        locations = []
        if sum(len(tensor.raw_data) for tensor in proto.graph.initializer) > MAX_EMBEDDED_BYTES:
            locations = _write_external_data(proto, stack.enter_context(atomic_write(f"{path}.data")))
        # The temporary files are verified, so a failed export leaves an existing model intact.
        _overwrite_model(proto, model_file)
        difference = _verify_model(onnxruntime, model_file.name, model, inputs)
        if locations:
            for location in locations:
                location.value = f"{path.name}.data"
            _overwrite_model(proto, model_file)
    return ExportResult(difference, output_names, prior_name, has_thresholds)


def _generate_images(image_size: int) -> torch.Tensor:
    """Return uint8 images `[5, S, S, 3]` of upsampled 4x4 noise.

    Per-pixel noise would give all images nearly the same probabilities, which verifies little.
    """
    noise = torch.randint(256, (5, 3, 4, 4), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    return nn.functional.interpolate(noise, image_size).permute(0, 2, 3, 1).contiguous()


def _write_external_data(proto: Any, file: BinaryIO) -> list[Any]:
    """Move the large initializers of `proto` to `file`, and return their `location` entries."""
    locations = []
    for tensor in proto.graph.initializer:
        if len(content := tensor.raw_data) >= MIN_EXTERNAL_TENSOR_BYTES:
            locations.append(tensor.external_data.add(key="location", value=Path(file.name).name))
            tensor.external_data.add(key="offset", value=str(file.tell()))
            tensor.external_data.add(key="length", value=str(file.write(content)))
            tensor.data_location = tensor.EXTERNAL
            tensor.ClearField("raw_data")
    file.flush()
    return locations


def _overwrite_model(proto: Any, file: BinaryIO) -> None:
    file.seek(0)
    file.write(proto.SerializeToString())
    file.truncate()
    file.flush()


def _verify_model(onnxruntime: Any, path: str, model: _ExportedModel, inputs: torch.Tensor) -> float:
    """Return the largest difference between the outputs of `path` and `model`. Raise above `TOLERANCE`."""
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    input_name = session.get_inputs()[0].name
    rule = DecisionRule(None, model.deployed.rule.get_thresholds())
    differences: dict[str, torch.Tensor] = {name: torch.zeros(()) for name in model.output_names}
    for batch in (inputs[:1], inputs):
        arrays = session.run(model.output_names, {input_name: batch.numpy()})
        outputs = dict(zip(model.output_names, map(torch.from_numpy, arrays), strict=True))
        expected = model.deployed(batch)
        if "label" in outputs:
            # Rounding can move an image across a threshold, so the rule is applied to the file's own scores.
            decisions = rule(outputs["probabilities"], outputs["unknown_score"])
            expected = expected._replace(confidence=decisions.confidence, label=decisions.label)
        for name, output in outputs.items():
            differences[name] = differences[name].maximum((output - getattr(expected, name)).abs().max())
    name = max(differences, key=lambda name: float(differences[name].nan_to_num(torch.inf)))
    difference = float(differences[name])
    if not difference <= TOLERANCE:
        raise SawtkError(
            f"onnxruntime's output {name} differs from PyTorch's by {difference:.2g}, expected at most {TOLERANCE}. "
            "Nothing was written. Upgrade both packages."
        )
    return difference


def _convert_to_onnx(model: _ExportedModel, input_name: str, example_inputs: torch.Tensor) -> Any:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                model,
                (example_inputs,),
                input_names=[input_name],
                output_names=model.output_names,
                dynamic_shapes=({0: torch.export.Dim("batch")},),
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise SawtkError(f"PyTorch cannot export this backbone: {summarize_error(error.__cause__ or error)}") from error
    assert program is not None
    proto = program.model_proto
    for graph_or_node in (proto.graph, *proto.graph.node):
        graph_or_node.ClearField("metadata_props")  # Stack traces, which contain local paths.
    return proto
