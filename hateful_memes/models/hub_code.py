"""Puts this code into a checkpoint, so that it loads with `trust_remote_code=True` where the package is absent."""

import shutil
from pathlib import Path

from transformers import PreTrainedModel

PIPELINE_TASK = "meme-classification"


def code_reference(cls: type) -> str:
    return f"{cls.__module__.rpartition('.')[2]}.{cls.__name__}"


def copy_code(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for source in Path(__file__).parent.glob("[!_]*.py"):
        if not source.name.startswith("onnx_"):  # Those go into an ONNX export.
            shutil.copyfile(source, folder / source.name)


def attach_code(model: PreTrainedModel, folder: Path) -> None:
    """Copy the code, and name the classes to load in the model's config. A stock model keeps its stock classes."""
    # Through these imports Transformers fetches every file, so a model loaded as remote code can be saved whole.
    from .pipeline import MemeClassificationPipeline
    from .registry import MODEL_CLASSES

    copy_code(folder)
    model.config.custom_pipelines = {
        PIPELINE_TASK: {
            "impl": code_reference(MemeClassificationPipeline),
            "pt": ["AutoModelForSequenceClassification"],
        }
    }
    is_copied = (folder / f"{code_reference(type(model)).partition('.')[0]}.py").exists()  # A plugin's class is not.
    if model.config.model_type in MODEL_CLASSES and is_copied:
        model.config.auto_map = {
            "AutoConfig": code_reference(type(model.config)),
            "AutoModel": code_reference(type(model)),
            "AutoModelForSequenceClassification": code_reference(type(model)),
        }
