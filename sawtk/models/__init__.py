"""The modules around a backbone: preprocessing, heads, the EMA copy and the deployed classifier."""

from sawtk.models.classifier import Classifier
from sawtk.models.ema import EMA, EMAOptions
from sawtk.models.encoder import Encoder, EncoderFlags
from sawtk.models.heads import HeadSpec
from sawtk.models.network import Network

__all__ = ["EMA", "Classifier", "EMAOptions", "Encoder", "EncoderFlags", "HeadSpec", "Network"]
