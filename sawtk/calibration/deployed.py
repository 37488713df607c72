"""The module behind `predict`, `evaluate` and the ONNX file."""

from torch import Tensor, nn

from sawtk.calibration.decision import DecisionRule, Decisions
from sawtk.calibration.state import Calibration
from sawtk.models import Classifier


def apply_calibration(classifier: Classifier, calibration: Calibration | None) -> Classifier:
    """Return a classifier with the same encoder and balanced logits."""
    if calibration is None:
        return classifier
    bias = calibration.scale * classifier.bias + calibration.bias.to(classifier.bias.device)
    return Classifier(classifier.encoder, calibration.scale * classifier.weight, bias).train(classifier.training)


class DeployedModel(nn.Module):
    """Maps a user's inputs, which are images or precomputed features of any scale, to `Decisions`."""

    def __init__(self, classifier: Classifier, calibration: Calibration | None, rule: DecisionRule) -> None:
        super().__init__()
        self.classifier = apply_calibration(classifier, calibration)
        self.detector = calibration and calibration.detector
        self.rule = rule

    def forward(self, inputs: Tensor) -> Decisions:
        return self.classify_features(self.encode(inputs))

    def encode(self, inputs: Tensor) -> Tensor:
        """Return the encoder's outputs `[N, D]`."""
        encoder = self.classifier.encoder
        return encoder(inputs if encoder.takes_images else encoder.backbone(inputs))

    def classify_features(self, features: Tensor) -> Decisions:
        """Return the decisions for the encoder's outputs `[N, D]`."""
        logits = self.classifier(features)
        unknown_score = self.detector(features, logits) if self.detector else logits.new_zeros(logits.shape[0])
        return self.rule(logits.softmax(1), unknown_score)
