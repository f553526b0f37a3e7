"""Stream a split's images through a backbone, from their pictures' full resolution."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from mnist_lit.backbones.backbone import Backbone
from mnist_lit.backbones.cache import FeatureCache
from mnist_lit.core.bars import tqdm
from mnist_lit.core.cores import usable_cores
from mnist_lit.core.errors import UserError
from mnist_lit.data.splits import Split
from mnist_lit.formats.image_format import ImageFormat
from mnist_lit.pictures import decoding

_DECODED_AT_ONCE = 64


def images_of(split: Split, image_format: ImageFormat, side: int, indices: Tensor) -> Tensor:
    """(n, C, H, W) in 0..1. Pictures that were resized for the split are decoded again."""
    from mnist_lit.pictures.preparation import prepare  # OpenCV takes a while to import.

    large, pictures = image_format.at_side(side), split.source.pictures
    if pictures is None or large is image_format or not len(indices):
        return split.only(indices).gather()[0]

    def decoded(n: int) -> Tensor:
        try:
            return torch.from_numpy(prepare(pictures[n], large).lines[0][0])
        except decoding.Unreadable as error:
            raise UserError(f"cannot read {split.source.place(n)} again: {error}.") from error

    with decoding.quietly(), ThreadPoolExecutor(min(8, usable_cores())) as pool:
        images = torch.stack(list(pool.map(decoded, indices.tolist()))).to(indices.device)
    return images.transpose(2, 3) if large.preprocessing.transposes else images


@torch.no_grad()
def features_of(split: Split, image_format: ImageFormat, backbone: Backbone) -> Tensor:
    """(all of the source, width), filled in for the split's images. Each is computed once."""
    # The folds' formats differ only in what a backbone does not use.
    used = replace(image_format, mean=0, std=1, class_means=())
    key = backbone.weights, backbone.side, used, split.scale, split.pixels.device
    if key not in split.source.derived:
        with torch.inference_mode(False):
            shape = len(split.pixels), backbone.width
            split.source.derived[key] = torch.full(shape, torch.nan, device=split.pixels.device)
    table: Tensor = split.source.derived[key]
    missing, cache = split.indices[table[split.indices, 0].isnan()], FeatureCache()
    with tqdm(desc="Features", total=len(missing), unit="image", leave=False, delay=0.5) as bar:
        for indices in missing.split(_DECODED_AT_ONCE) if len(missing) else ():
            images = images_of(split, image_format, backbone.side, indices)
            table[indices] = _cached(images, backbone, cache).to(table.device)
            bar.update(len(indices))
    return table


def _cached(images: Tensor, backbone: Backbone, cache: FeatureCache) -> Tensor:
    prefix = f"{backbone.weights.digest} {backbone.side} {images.shape[1:]}".encode()
    keys = [hashlib.sha256(prefix + image.tobytes()).digest() for image in images.cpu().numpy()]
    found = cache.get(keys)
    if new := [n for n, key in enumerate(keys) if key not in found]:
        with torch.autocast(images.device.type, enabled=False):
            rows = backbone(images[new]).cpu().numpy()
        cache.put(computed := {keys[n]: row.tobytes() for n, row in zip(new, rows, strict=True)})
        found |= computed
    return torch.from_numpy(np.stack([np.frombuffer(found[key], np.float32) for key in keys]))
