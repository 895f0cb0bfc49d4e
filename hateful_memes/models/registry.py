"""The model classes of this package. TxtBERT and CaptionBERT need none: they are stock sequence classifiers."""

from typing import Any

from transformers import AutoModelForSequenceClassification, PreTrainedModel

from .base import MemeModel
from .encoders import build_stock, compute_only_cls
from .ensemble import EnsembleModel
from .fusion import FusionModel
from .imgbert import ImgBertModel
from .mnn import MnnModel
from .rac import RacModel

MODEL_CLASSES: dict[str, type[MemeModel]] = {
    model.config_class.model_type: model for model in (ImgBertModel, MnnModel, RacModel, EnsembleModel, FusionModel)
}


def build_classifier(config: dict[str, Any]) -> PreTrainedModel:
    """An untrained classifier of any system, from a nested config."""
    if model_class := MODEL_CLASSES.get(config["model_type"]):
        return model_class(model_class.config_class(**config))
    classifier = build_stock(config, AutoModelForSequenceClassification)
    compute_only_cls(classifier.base_model)
    return classifier
