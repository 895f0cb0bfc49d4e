"""The model classes of this package. TxtBERT and CaptionBERT need none: they are stock sequence classifiers."""

from typing import Any

from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification, AutoProcessor, PreTrainedModel

from .encoders import build_stock, compute_only_cls
from .modeling_base import MemeModel
from .modeling_ensemble import EnsembleModel
from .modeling_fusion import FusionModel
from .modeling_imgbert import ImgBertModel
from .modeling_mnn import MnnModel
from .modeling_rac import RacModel
from .processor import MemeProcessor

MODEL_CLASSES: dict[str, type[MemeModel]] = {
    model.config_class.model_type: model for model in (ImgBertModel, MnnModel, RacModel, EnsembleModel, FusionModel)
}


def register_model(model_class: type[MemeModel]) -> None:
    """Make a model class known to this package and to Transformers' Auto classes."""
    config_class = model_class.config_class
    MODEL_CLASSES[config_class.model_type] = model_class
    AutoConfig.register(config_class.model_type, config_class, exist_ok=True)
    AutoModel.register(config_class, model_class, exist_ok=True)
    AutoModelForSequenceClassification.register(config_class, model_class, exist_ok=True)
    AutoProcessor.register(config_class, MemeProcessor, exist_ok=True)


def build_classifier(config: dict[str, Any]) -> PreTrainedModel:
    """An untrained classifier of any system, from a nested config."""
    if model_class := MODEL_CLASSES.get(config["model_type"]):
        return model_class(model_class.config_class(**config))
    classifier = build_stock(config, AutoModelForSequenceClassification)
    compute_only_cls(classifier.base_model)
    return classifier
