"""A checkpoint's model card: its system's template, filled in from the record of its run."""

import json
import re
from pathlib import Path
from typing import Any

from huggingface_hub import EvalResult, ModelCardData

from hateful_memes.checkpoint import card_tables
from hateful_memes.checkpoint.card_templates import card_templates
from hateful_memes.checkpoint.run_record import RunRecord
from hateful_memes.evaluation.formatting import MEASURES, format_figure
from hateful_memes.models.hub_code import PIPELINE_TASK
from hateful_memes.models.hub_publishing import CARD_FILE, PROCESSOR_FILE, is_hub_id
from hateful_memes.models.labels import tasks_from_json
from hateful_memes.models.memory import ADDED_FILE, MEMORY_FILE
from hateful_memes.models.modeling_base import works_without_memory

_REQUIREMENTS = Path(__file__).with_name("endpoint") / "requirements.txt"
_IN_THIS_FOLDER = 'checkpoint = "."  # this folder, or its Hub id'
_LOCATION = re.compile(r'^checkpoint = "[^"\n]*".*$', re.MULTILINE)


def write_card(folder: Path) -> None:
    (folder / CARD_FILE).write_text(model_card(folder), encoding="utf-8")


def model_card(folder: Path) -> str:
    """The card of the checkpoint in `folder`. It is made from the configs alone, so no meme can get into it."""
    config, processor = (json.loads((folder / name).read_bytes()) for name in ("config.json", PROCESSOR_FILE))
    system, tasks = config["system"], tasks_from_json(config["tasks"])
    run = RunRecord.of(config)
    has_memory, captioner = (folder / MEMORY_FILE).exists(), processor.get("captioner")
    lost_memory = works_without_memory(config) and not (has_memory or run.without_memory)
    results, reads_images = [] if lost_memory else _results(run), bool(processor.get("image_size"))

    templates = card_templates()
    templates.filters |= {"figure": format_figure, "percent": "{:.2%}".format}
    return templates.select_template([f"{name}.md" for name in (run.card, system, "card") if name]).render(
        metadata=_metadata(system, run, results, reads_images).to_yaml(),
        system=system,
        members=[member["system"] for member in config.get("members") or []],
        run=run,
        results=results,
        lost_memory=lost_memory,
        tables=card_tables,
        packages=_REQUIREMENTS.read_text(encoding="utf-8").split(),
        tasks=tasks,
        labels=[(task.name, label) for task in tasks for label in task.labels],
        thresholds=config["thresholds"],
        location=_IN_THIS_FOLDER,
        has_memory=has_memory,
        has_added=(folder / ADDED_FILE).exists(),
        reads_images=reads_images,
        reads_captions=processor.get("reads_caption"),
        captioner=captioner if captioner and is_hub_id(captioner) else None,
    )


def naming_repository(card: str, repo: str) -> str:
    """The card, which its owner may have edited, with a snippet that loads `repo`."""
    return _LOCATION.sub(f'checkpoint = "{repo}"', card)


def _results(run: RunRecord) -> list[dict[str, Any]]:
    """The run's results on each split. Calibrating a task has made all of them untrue but for its macro ROC AUC."""
    results: list[dict[str, Any]] = [
        {**result, "split": split, "is_selection": False} for split, result in run.held_out.items()
    ]
    results += [{**run.selection, "is_selection": True}] if run.selection else []
    for result in results:
        result["scores"] = {
            task: {key: figures[key] for key in ("macro_roc_auc", "memes")} if task in run.calibrated else figures
            for task, figures in result["scores"].items()
        }
    return results


def _metadata(system: str, run: RunRecord, results: list[dict[str, Any]], reads_images: bool) -> ModelCardData:
    data = run.data["name"] if run.data else ""
    figures = [
        EvalResult(
            task_type=PIPELINE_TASK,
            task_name=f"Meme classification: {task}",
            dataset_type=data if is_hub_id(data) else re.sub(r"[^\w.-]+", "-", data, flags=re.ASCII),
            dataset_name=data,
            dataset_config=task,
            dataset_split=result["split"],
            metric_type=measure,
            metric_name=f"{name} (selection score)" if result["is_selection"] else name,
            metric_value=round(scores[measure], 4),
        )
        for result in results
        for task, scores in result["scores"].items()
        for measure, name in MEASURES.items()
        if scores.get(measure) is not None
    ]
    base_models = [name for name in run.base_models if is_hub_id(name)]
    return ModelCardData(
        library_name="transformers",
        pipeline_tag="image-classification" if reads_images else "text-classification",  # The Hub has a fixed list.
        tags=["hateful-memes", PIPELINE_TASK, system, *([] if run.finished else ["unfinished"])],
        base_model=base_models or None,
        base_model_relation="finetune" if base_models else None,  # The Hub would take several for a merge.
        datasets=[data] if is_hub_id(data) else None,
        model_name=system if figures else None,
        eval_results=figures or None,
    )
