"""What the paths in a folder of pictures say: each picture's split, and its possible classes."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache

from mnist_lit.core.errors import UserError
from mnist_lit.core.text import quoted
from mnist_lit.sources import naming
from mnist_lit.sources.listing import stem

UNLABELLED = "unlabelled"  # In place of a split.
Steps = tuple[str, ...]  # The folders on the way to a picture.
_STORAGE = re.compile(
    r"(?i)images?|imgs?|data(set)?|jpegimages|annotations|.*(part|batch|images|shard|chunk|fold)[\W_]?\d+"
)
_CAMERA = re.compile(
    r"(?i)img|im|image|pic|picture|photo|dsc[fn]?|pxl|p|frame|scan|screenshot|sample|file|untitled"
)
_MASK = re.compile(r"(?i)(^|[-_. ])(masks?|seg(mentations?)?|gt|trimaps?)([-_]\d+)?$|^images?$")


@dataclass(frozen=True)
class Place:
    split: str | None
    steps: Steps  # Without the split's folder.


def places(folders: Collection[Steps], takes_any_class: bool, depth: int = 0) -> dict[Steps, Place]:
    """For folders that share their first `depth` steps. The others keep none as a split."""
    children: dict[str, list[Steps]] = defaultdict(list)
    for steps in folders:
        if len(steps) > depth:
            children[steps[depth]].append(steps)
    inner = {name: {s[depth + 1] for s in own if s[depth + 1 :]} for name, own in children.items()}
    splits = _splits_among(inner, takes_any_class)
    found = {steps: Place(None, steps) for steps in folders}
    for name, own in children.items():
        if name in splits:
            # In cat_train/ dog_train/ cat_test/ dog_test/, the rest of a name is a class.
            is_shared = splits[name] != UNLABELLED and list(splits.values()).count(splits[name]) > 1
            rest = (_rest_of(name),) if is_shared and _rest_of(name) else ()
            for steps in own:
                inside = steps[depth + 1 :]
                is_unlabelled = splits[name] == "train" and any(
                    map(naming.means_unlabelled, inside)
                )
                found[steps] = Place(
                    UNLABELLED if is_unlabelled else splits[name], steps[:depth] + rest + inside
                )
        elif inner[name]:
            found |= places(own, takes_any_class, depth + 1)
    return found


def _splits_among(inner: dict[str, set[str]], takes_any_class: bool) -> dict[str, str]:
    """Which of some sibling folders are splits. `inner` holds the folders inside each."""
    unlabelled = dict.fromkeys(filter(naming.means_unlabelled, inner), UNLABELLED)
    if takes_any_class and not any(inner.values()):
        return {}
    names = [name for name in inner if name not in unlabelled]
    loose = {name: split for name in names if (split := naming.split_in(name))}
    strict = {name: split for name, split in loose.items() if naming.split_named(name)}
    rests = {s: {_rest_of(name) for name in loose if loose[name] == s} for s in loose.values()}
    if (
        len(loose) == len(names) > len(rests) > 1
        and all(r == rests.get("train") for r in rests.values())
        and len(rests["train"]) > 1
    ):
        return loose | unlabelled
    if len(loose) == len(names) and (strict or len(set(loose.values())) > 1):
        is_two_things = not strict and not any(inner.values()) and not _share_words(names)
        splits = {} if is_two_things else loose  # As bullet_train/ and test_tube/ are.
    elif len(set(strict.values())) > 1:
        splits = strict
    else:  # cat/ dog/ test/{cat,dog}
        splits = {name: split for name, split in loose.items() if inner[name] & set(names)}
    tests = [name for name, split in splits.items() if split == "test"]
    if len(tests) == 2 and "val" not in splits.values():
        splits |= {name: "val" for name in tests if "eval" in name.lower()}
    if len(set(splits.values())) < len(splits) and len(set(splits.values())) > 1:
        twice = Counter(splits.values()).most_common(1)[0][0]
        raise UserError(
            f"{quoted([name for name in splits if splits[name] == twice])} could each be the "
            f"{twice} split. Leave one out, as with --data.files='!NAME/*'."
        )
    # As the only other folder, or as `pred` beside `prey`, it is a class like any other.
    stands_apart = splits or any(inner[name] for name in names) or len(names) > 1
    return splits | {
        n: s for n, s in unlabelled.items() if stands_apart and (splits or n.lower() != "pred")
    }


def _rest_of(name: str) -> str:
    return naming.without_split(name).strip("-_. ")


def _share_words(names: list[str]) -> bool:
    return bool(set.intersection(*(set(naming.words(name)) for name in names)))


def splits_by_name(names: list[str]) -> list[str] | None:
    """For files called train_1.jpg, test_1.jpg, …"""
    splits = []
    for name in names:
        if (split := naming.split_named((naming.words(stem(name)) or [""])[0])) is None:
            return None
        splits.append(split)
    return splits if {"train"} < set(splits) else None


def class_folders(
    folders: Collection[Steps], known: Collection[str], level: int = 0
) -> dict[Steps, str]:
    """For the folders of one split, the class of each, or "". Folders around them all are none."""
    depth = 0
    while len(shared := {steps[depth : depth + 1] for steps in folders}) == 1:
        (step,) = shared
        is_last = all(len(steps) <= depth + 1 for steps in folders)
        if not step or step[0] in known or (is_last and not known and are_classes(step)):
            break
        depth += 1
    if len(tops := {s[depth] for s in folders if s[depth:]}) == 1 and not tops & set(known):
        # Loose pictures lie beside a folder around all the others.
        deeper = [steps for steps in folders if steps[depth:]]
        if any(steps[depth + 1 :] for steps in deeper) and len(deeper) < len(folders):
            return dict.fromkeys(folders, "") | class_folders(deeper, known, level)
    return {steps: "".join(steps[depth + level : depth + level + 1]) for steps in folders}


def repeat_in_each(subfolders: list[set[str]]) -> bool:
    """Whether the same subfolders are in every folder, as in site1/{cat,dog} site2/{cat,dog}."""
    if len(subfolders) < 2:
        return False
    shared = len(set.intersection(*subfolders))
    return shared > 1 and 2 * shared > len(set.union(*subfolders))


def are_classes(names: Collection[str], inside: Mapping[str, set[str]] | None = None) -> bool:
    """Whether none is the name of a split or of storage. `inside` holds each one's subfolders."""
    nested = [name for name, subfolders in (inside or {}).items() if subfolders]
    if inside and any(len(inside[name] & (set(names) - {name})) > 1 for name in nested):
        return False  # One holds the others again.
    splits = {name.lower() for name in names if naming.split_named(name)}
    if "invalid" in map(str.lower, names):
        splits -= {"valid"}
    # Beside other things, a train is a thing. With classes of its own, it needs more than one.
    if len(names) > (2 if "train" in map(str.lower, nested) else 1):
        splits -= {"train", "trains"}
    return not (splits or any(map(_STORAGE.fullmatch, names)))


def are_numbered(names: Collection[str]) -> bool:
    """As day1/ and day2/ are, which need not be classes."""
    stems = {re.sub(r"[\W_]*\d+$", "", name).lower() for name in names}
    return len(stems) == 1 and not stems <= {"", "class", "c", "label", "category"}


def classes_by_name(names: list[str], is_asked_for: bool) -> list[str]:
    """The word before the number, as in cat.1.jpg and crazing_1.jpg, or "" where there is none."""
    pattern = r"([^\d]*[^\W\d_])[\W_]*\d+\)?" + (r"|([^_.]+)[_.].*" if is_asked_for else "")
    found = (re.fullmatch(pattern, stem(name)) for name in names)
    labels = [(match[1] or match[2]) if match else "" for match in found]
    plain = {}
    for label in set(labels):
        first, _, rest = label.replace("-", "_", 1).partition("_")
        plain[label] = rest if rest and naming.split_named(first) else label
        if _CAMERA.fullmatch(plain[label]) and not is_asked_for:
            plain[label] = ""
    return [plain[label] for label in labels]


def refuse_masks(names: list[str]) -> None:
    """Where most pictures of a folder have a twin: x.png for x.jpg, x_mask.png, or masks/x.png."""
    first, twins, counts = dict[tuple[str, str], str](), defaultdict(list), Counter[str]()
    plain = cache(
        lambda folder: "/".join(
            dict.fromkeys(filter(None, (_MASK.sub("", s) for s in folder.split("/"))))
        )
    )
    for name in names:
        folder, _, base = name.rpartition("/")
        counts[key := plain(folder)] += 1
        if (other := first.setdefault((key, _MASK.sub("", stem(base))), name)) != name:
            twins[key].append((other, name))
    for key, pairs in twins.items():
        if len(pairs) > 1 and 3 * len(pairs) > counts[key]:
            picture, mask = sorted(
                pairs[0], key=lambda n: (bool(_mask_word(n)), n.lower().endswith(".png"))
            )
            glob = (
                f"!*{_mask_word(mask)}*" if _mask_word(mask) else f"*.{picture.rpartition('.')[2]}"
            )
            raise UserError(
                f"its pictures come in pairs, such as {picture} and {mask}, so half may be masks.\n"
                f"Pick the pictures with --data.files='{glob}', or take all with --data.files='*'."
            )


def _mask_word(name: str) -> str:
    found = (_MASK.search(step) for step in (stem(name), *name.split("/")[-2::-1]))
    return next((match[0] for match in found if match and match[2]), "")
