"""Importing this module registers the models, the processor and the pipeline with Transformers."""

from transformers import AutoConfig, AutoModelForSequenceClassification, AutoProcessor
from transformers.pipelines import PIPELINE_REGISTRY

from hateful_memes.models.hub_code import PIPELINE_TASK
from hateful_memes.models.pipeline import MemeClassificationPipeline
from hateful_memes.models.processor import MemeProcessor
from hateful_memes.models.registry import MODEL_CLASSES

for model_type, model_class in MODEL_CLASSES.items():
    AutoConfig.register(model_type, model_class.config_class, exist_ok=True)
    AutoModelForSequenceClassification.register(model_class.config_class, model_class, exist_ok=True)
    AutoProcessor.register(model_class.config_class, MemeProcessor, exist_ok=True)

PIPELINE_REGISTRY.register_pipeline(
    PIPELINE_TASK, MemeClassificationPipeline, pt_model=AutoModelForSequenceClassification, type="multimodal"
)
