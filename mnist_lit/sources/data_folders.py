"""A folder of data files, named for their splits: train.csv and test.csv, or Parquet shards."""

import re
from pathlib import Path

from mnist_lit.core.errors import require
from mnist_lit.core.text import quoted
from mnist_lit.sources import naming
from mnist_lit.sources.listing import Listing

_SHARD = re.compile(
    r"([-_.]?\d+(-of-(\d+))[\w.-]*|[-_.]\d+|(?<![^/])(part-\d+[\w.-]*|\d+))\.parquet$"
)


def files_by_split(listing: Listing) -> dict[str, list[Path]]:
    """Each split's file or shards, from the highest level of the folder that has any."""
    folder, files = listing.folder, listing.data_files
    labels = {naming.labels_beside(path) for path in files if ".npy" in path.suffixes}
    files = [
        p for p in files if not (p in labels or naming.is_submission(p) or naming.is_own_output(p))
    ]
    require(bool(files), f"{folder} holds no pictures and no data files.")
    level = min(len(path.parts) for path in files)
    tables: dict[str, list[Path]] = {}
    for path in files:
        if len(path.parts) == level:
            name = path.relative_to(folder).as_posix()
            tables.setdefault(_SHARD.sub(".parquet", name), []).append(path)
    splits = {
        naming.split_in(name.rpartition(".")[0]) or "all": own for name, own in tables.items()
    }
    require(
        len(splits) == len(tables) and (len(tables) == 1 or "all" not in splits),
        f"{folder} holds several data files: {quoted(list(tables))}. Name one.",
    )
    for shards in splits.values():
        count = int(((found := _SHARD.search(shards[0].name)) and found[3]) or len(shards))
        require(
            count == len(shards),
            f"{shards[0]} is one of {count} shards, but there are {len(shards)}. Fetch them all.",
        )
    return splits
