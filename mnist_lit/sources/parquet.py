"""Parquet files, whole or in shards, with what Hugging Face stores about their columns."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet

from mnist_lit.core import limits
from mnist_lit.core.errors import UserError
from mnist_lit.sources.frames import read_frame
from mnist_lit.sources.reading import Parts, Reading


def read_parquet(paths: Sequence[Path], reading: Reading) -> Parts:
    """`paths` are the shards of one table."""
    batches: list[Any] = []
    for path in paths:
        try:
            file = pyarrow.parquet.ParquetFile(path)
            batches += _batches(path, file)
            table = pyarrow.Table.from_batches(batches, file.schema_arrow)
            limits.check_rows(path, len(table))
            limits.check_unpacked_size(path, table.nbytes)
        except (pyarrow.ArrowException, OSError) as error:
            problem = "a truncated or damaged Parquet file" + (
                ", or unlike the other shards" if batches else ""
            )
            raise UserError(f"{path} is {problem}. Fetch it again.") from error
    frame, features = table.to_pandas(), _features(table.schema.metadata or {})
    classes = [name for name, f in features.items() if "names" in f and name in frame]
    for name in classes:  # Hugging Face writes -1 where the labels are withheld.
        frame[name] = frame[name].map(dict(enumerate(map(str, features[name]["names"])))).fillna("")
    pictures = [name for name, f in features.items() if f.get("_type") == "Image" and name in frame]
    layout = "Parquet" if len(paths) == 1 else f"Parquet, {len(paths)} shards"
    if len(paths) == 1 and (shards := re.search(r"-of-0*(\d+)", path.name)) and shards[1] != "1":
        layout += f", only one of {shards[1]} shards: name their folder to read all"
    return read_frame(paths[0], frame, reading, layout, pictures, classes)


def _batches(path: Path, file: Any) -> Iterator[Any]:
    """Repeated values take almost no room in the file, so its size says little of theirs."""
    metadata = file.metadata
    limits.check_rows(path, metadata.num_rows)
    groups = [metadata.row_group(n) for n in range(metadata.num_row_groups)]
    chunks = [group.column(n) for group in groups for n in range(group.num_columns)]
    limits.check_expansion(
        path, sum(max(4 * c.num_values, c.total_uncompressed_size) for c in chunks)
    )
    # No value is longer than its chunk, so a batch of this many rows stays within the limit.
    longest = max(
        (c.total_uncompressed_size for c in chunks if "BYTE" in c.physical_type), default=1
    )
    size = 0
    for batch in file.iter_batches(min(2**16, 1 + limits.most_unpacked(path) // max(1, longest))):
        limits.check_expansion(path, size := size + batch.nbytes)
        yield batch


def _features(metadata: dict[bytes, bytes]) -> dict[str, dict[str, Any]]:
    try:
        features = json.loads(metadata[b"huggingface"])["info"]["features"]
        return {name: feature for name, feature in features.items() if isinstance(feature, dict)}
    except (KeyError, ValueError, TypeError, AttributeError):
        return {}
