"""Importing this module registers the models, the processor and the pipeline with Transformers."""

from transformers import AutoModelForSequenceClassification
from transformers.pipelines import PIPELINE_REGISTRY

from hateful_memes.models.hub_code import PIPELINE_TASK
from hateful_memes.models.pipeline import MemeClassificationPipeline
from hateful_memes.models.registry import MODEL_CLASSES, register_model

for model_class in list(MODEL_CLASSES.values()):
    register_model(model_class)

PIPELINE_REGISTRY.register_pipeline(
    PIPELINE_TASK, MemeClassificationPipeline, pt_model=AutoModelForSequenceClassification, type="multimodal"
)
