"""The figures published by Kougia and Pavlopoulos (WOAH 2021), on their own development split."""

from typing import Any

CITATION = "Kougia and Pavlopoulos (WOAH 2021)"
IMAGE_HELP = "ImgBERT helped on 8% of the hateful memes."
TASK_TABLES = {"hate": 1, "pc": 2, "attack": 3}
LABEL_TABLES = {"pc": 5, "attack": 6}

_LABELS = {
    "hate": (),
    "pc": ("pc_empty", "religion", "sex", "race", "disability", "nationality"),
    "attack": (
        "attack_empty",
        "mocking",
        "dehumanizing",
        "inciting_violence",
        "contempt",
        "exclusion",
        "inferiority",
        "slurs",
    ),
}

# In thousandths: the micro average, then each of `_LABELS`.
_F1: dict[str, dict[str, tuple[int, ...]]] = {
    "hate": {
        "txtbert": (755,),
        "captionbert": (724,),
        "mnn-base": (674,),
        "mnn-bert": (704,),
        "imgbert": (689,),
        "txtrac": (702,),
        "txtimgrac": (712,),
        "ensemble": (765,),
    },
    "pc": {
        "txtbert": (729, 808, 609, 663, 595, 400, 351),
        "captionbert": (724, 824, 406, 634, 479, 158, 61),
        "mnn-base": (566, 767, 354, 313, 224, 244, 138),
        "mnn-bert": (578, 787, 348, 282, 234, 217, 96),
        "imgbert": (640, 789, 0, 0, 0, 0, 0),
        "txtrac": (717, 803, 631, 630, 610, 0, 154),
        "txtimgrac": (640, 789, 0, 0, 0, 0, 0),
        "ensemble": (694, 821, 107, 422, 380, 0, 0),
    },
    "attack": {
        "txtbert": (681, 811, 491, 416, 0, 0, 0, 354, 829),
        "captionbert": (656, 804, 449, 242, 0, 0, 0, 200, 87),
        "mnn-base": (559, 770, 303, 295, 172, 237, 111, 265, 277),
        "mnn-bert": (600, 793, 326, 332, 220, 351, 114, 283, 557),
        "imgbert": (666, 791, 444, 427, 207, 0, 0, 350, 837),
        "txtrac": (665, 797, 444, 403, 0, 0, 0, 148, 821),
        "txtimgrac": (662, 795, 440, 457, 0, 0, 0, 304, 829),
        "ensemble": (670, 801, 436, 398, 115, 0, 0, 336, 857),
    },
}
_ROC_AUC: dict[str, dict[str, tuple[int, ...]]] = {
    "hate": {
        "txtbert": (821,),
        "captionbert": (780,),
        "mnn-base": (617,),
        "mnn-bert": (663,),
        "imgbert": (755,),
        "txtrac": (799,),
        "txtimgrac": (796,),
        "ensemble": (863,),
    },
    "pc": {
        "txtbert": (931, 776, 875, 913, 873, 843, 912),
        "captionbert": (920, 746, 869, 909, 854, 765, 895),
        "mnn-base": (783, 530, 678, 649, 566, 635, 564),
        "mnn-bert": (794, 590, 663, 624, 574, 608, 536),
        "imgbert": (818, 414, 661, 609, 385, 632, 544),
        "txtrac": (927, 794, 871, 907, 879, 773, 859),
        "txtimgrac": (840, 606, 633, 670, 573, 723, 573),
        "ensemble": (920, 759, 858, 890, 838, 837, 927),
    },
    "attack": {
        "txtbert": (929, 778, 870, 814, 815, 926, 678, 756, 986),
        "captionbert": (914, 708, 883, 779, 774, 848, 645, 695, 949),
        "mnn-base": (798, 521, 703, 578, 577, 661, 552, 628, 695),
        "mnn-bert": (825, 571, 707, 600, 609, 741, 552, 635, 886),
        "imgbert": (928, 750, 841, 803, 852, 931, 724, 747, 971),
        "txtrac": (925, 775, 873, 799, 816, 817, 661, 751, 972),
        "txtimgrac": (928, 773, 859, 813, 858, 841, 675, 760, 984),
        "ensemble": (932, 774, 863, 820, 841, 933, 704, 756, 980),
    },
}


def published_figures(task: str) -> dict[str, dict[str, Any]]:
    """Each system's figures on one task, under the names that `score_tasks` uses. Empty for a task of the user's."""
    figures = {}
    for system, f1s in _F1.get(task, {}).items():
        micro, *labels = (
            {"f1": f1 / 1000, "roc_auc": auc / 1000} for f1, auc in zip(f1s, _ROC_AUC[task][system], strict=True)
        )
        figures[system] = {
            "roc_auc": micro["roc_auc"],
            "f1_micro": micro["f1"],
            "labels": dict(zip(_LABELS[task], labels, strict=True)),
        }
    return figures
