"""What the names of files, folders, arrays and columns say: splits, labels, and our own output."""

import re
from functools import lru_cache
from pathlib import Path

from mnist_lit.core.errors import UserError
from mnist_lit.sources.streams import first_bytes, is_hidden

_SPLITS = {
    "train": "trainval(?:id)?|train(?:ing)?",
    "val": "val(?:id(?:ation|ate)?)?|dev|publictest",
    "test": "test(?:ing)?|t10k|privatetest|eval(?:uation)?|holdout",
}
# What may stand beside a split's name without making it the name of something else.
_FILLER = "sets?|data(?:set)?|images?|imgs?|pics|pictures|photos|files|splits?|final|v"
_UNLABELLED = re.compile(
    r"unlabell?ed|unsorted|unclassified|nolabels?|(to|single|seg)?pred(ict|ictions?)?|inference"
)
_GROUP = re.compile(
    r"(group|patient|subject|participant|person|writer|lesion|video|sequence|session|study|case|user)s?(ids?|no|number)?"
)
_LABELS_FOR = {"images": "labels", "x": "y", "data": "labels"}
_PACKING = re.compile(r"([-._]idx\d[-._]\w+)?(\.gz|\.zip)?$")
# How the headers of `predict`, predictions.csv and `audit` start.
_OWN_HEADERS = (b"source,label,confidence,", b"source,label,suggested,")
_KAGGLE_HEADER = b"ImageId,Label\n1,"
_LABEL_WORDS = {"label", "labels", "annotations", "metadata", "classes", "truth", "gt", "solution"}


def words(name: str) -> list[str]:
    """`TrainData_2` gives train and data."""
    return re.findall(
        r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])|(?<=[XY])(?=[A-Z][a-z])", "_", name).lower()
    )


@lru_cache(4096)
def split_named(name: str) -> str | None:
    """The split that a name means and nothing more: `test1`, `trainingSet`, `val_images`."""
    bare = "t10k" if name.lower() == "t10k" else "".join(words(name))
    pattern = f"(?:{_FILLER})*(?:{{}})s?(?:{_FILLER})*".format
    return next(
        (split for split, word in _SPLITS.items() if re.fullmatch(pattern(word), bare)), None
    )


@lru_cache(4096)
def split_in(name: str) -> str | None:
    """The split that any word of a name means, as in `seg_train` and `x_test`."""
    parts = ["t10k"] if "t10k" in name.lower() else words(name)
    return split_named(name) or next(filter(None, map(split_named, parts)), None)


def without_split(name: str) -> str:
    return re.sub(f"(?<![a-z])(?i:{'|'.join(_SPLITS.values())})(?![a-z])", "", name)


def means_unlabelled(name: str) -> bool:
    return bool(
        _UNLABELLED.fullmatch(re.sub(f"^({_FILLER})|({_FILLER})$", "", "".join(words(name))))
    )


def visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not is_hidden(path.name))


def means_group(name: str) -> bool:
    return bool(_GROUP.fullmatch("".join(words(name))))


def is_submission(path: Path) -> bool:
    is_named = re.search("submi(ssion|t)|prediction|answer", path.name.lower())
    return bool(is_named) and split_in(path.stem) != "train"


def means_labels(path: Path) -> bool:
    return bool(_LABEL_WORDS & set(words(path.stem)) or split_in(path.stem))


def is_own_output(path: Path) -> bool:
    """Whether it holds a model's answers, which are never labels unless the user names them."""
    try:
        start = first_bytes(path, 64)
    except UserError:
        return False
    return start.startswith(_OWN_HEADERS) or (
        start.startswith(_KAGGLE_HEADER) and not means_labels(path)
    )


def labels_beside(images: Path) -> Path | None:
    """`a-labels-idx1` for `a-images-idx3`, or `y_a.npy` for `X_a.npy`, however punctuated."""

    def parts(name: str) -> list[str]:
        return re.split("[-._ ]", _PACKING.sub("", name.lower()))

    own = parts(images.name)
    wanted = [
        [*own[:n], _LABELS_FOR[w], *own[n + 1 :]] for n, w in enumerate(own) if w in _LABELS_FOR
    ]
    if not (wanted and images.parent.is_dir()):
        return None
    folders = [images.parent]
    if parts(images.parent.name) == own:  # Some archives give each file a folder of its name.
        folders += [p for p in visible(images.parent.parent) if parts(p.name) in wanted]
    nearby = [path for folder in folders if folder.is_dir() for path in visible(folder)]
    return next((p for p in nearby if parts(p.name) in wanted and p.is_file()), None)
