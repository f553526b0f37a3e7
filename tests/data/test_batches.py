from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mnist_lit import MNISTDataModule
from mnist_lit.data.augmentation import Augmentation
from mnist_lit.data.splits import stratified_split
from tests.digits import digits
from tests.training_runs import assert_identical, small_data


def all_images(loader):
    return torch.cat([images for images, _ in loader])


@given(st.lists(st.integers(1, 60), min_size=2, max_size=12), st.floats(0, 0.9), st.integers(0, 9))
def test_the_split_is_a_stratified_partition(counts, fraction, seed):
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(len(counts)), counts))
    val = stratified_split(labels, np.arange(len(labels)), fraction, seed)
    train = ~val
    assert set(labels[train]) == set(labels)
    held_out = np.bincount(labels[val], minlength=len(counts))
    assert np.abs(held_out - fraction * np.array(counts)).max() <= 1


def test_the_split_follows_its_own_seed_only(tables):
    def val_rows(seed, split_seed):
        torch.manual_seed(seed)
        return small_data(tables, split_seed=split_seed).indices["val"].tolist()

    assert val_rows(1, 0) == val_rows(2, 0) != val_rows(1, 1)


def test_mnist_is_compact_and_its_batches_are_scaled():
    data = MNISTDataModule(batch_size=64, val_fraction=0)
    assert data.split("train").pixels.dtype == torch.uint8
    assert len(data.train_dataloader()) == 938
    images, labels = next(iter(data.test_dataloader()))
    pixels, expected = digits("test", len(images))
    assert_identical(images[:, 0], torch.from_numpy(pixels) / 255)
    assert labels.tolist() == expected.tolist()


def test_each_epoch_holds_every_row_once_in_a_new_order(tables):
    data = small_data(tables)
    loader, split = data.train_dataloader(), data.split("train")
    first, second = all_images(loader), all_images(loader)
    assert not torch.equal(first, second)
    for epoch in (first, second):
        assert sorted(epoch.flatten(1).tolist()) == sorted(split.gather()[0].flatten(1).tolist())


@pytest.mark.parametrize("processes", [2, 3])
def test_shards_make_up_the_global_batch_with_its_augmentations(tables, processes):
    loader = small_data(tables, batch_size=29, elastic=0.5).train_dataloader()
    loader = replace(loader, start=lambda: (0, 0))
    whole = list(replace(loader, batch_size=29 * processes))
    for rank in range(processes):
        shard = replace(loader, rank=rank, processes=processes)
        for (images, labels), mine in zip(whole, shard, strict=True):
            torch.testing.assert_close(mine, (images[rank::processes], labels[rank::processes]))


def test_only_training_images_are_augmented(tables):
    plain, augmented = small_data(tables), small_data(tables, rotate=20)
    assert not torch.equal(
        all_images(plain.train_dataloader()), all_images(augmented.train_dataloader())
    )
    assert_identical(all_images(plain.val_dataloader()), all_images(augmented.val_dataloader()))
    assert_identical(all_images(plain.test_dataloader()), all_images(augmented.test_dataloader()))


def augment(images, **options):
    augmentation = Augmentation(**options)
    draws = augmentation.draw(len(images), torch.Generator().manual_seed(0))
    return augmentation.apply(images, draws, blank_background=True)


def test_erasing_covers_a_square_with_the_mean():
    images = torch.rand(500, 1, 40, 40)
    result = augment(images, erase=0.25)
    covered = (result - images).abs() > 1e-4
    assert covered.sum((1, 2, 3)).max() == pytest.approx(10 * 10, rel=0.05)
    torch.testing.assert_close(
        result[covered], images.mean((2, 3), keepdim=True).expand_as(images)[covered]
    )


def test_gamma_raises_each_image_to_one_power_within_its_range():
    powers = augment(torch.full((500, 1, 4, 4), 0.5), gamma=0.7).log2().neg().flatten(1)
    assert (powers.amax(1) - powers.amin(1)).max() < 1e-4
    assert [float(powers.log().min()), float(powers.log().max())] == pytest.approx(
        [-0.7, 0.7], abs=0.02
    )


def test_flips_mirror_about_half_of_the_images():
    images = torch.rand(200, 1, 6, 9)
    result = augment(images, flip=True)
    same, mirrored = ((result - x).abs().amax((1, 2, 3)) < 1e-5 for x in (images, images.flip(3)))
    assert (same ^ mirrored).all()
    assert 70 < mirrored.sum() < 130


@pytest.mark.parametrize(
    ("options", "rms"),
    [
        ({"shift": 3}, 1.78),
        ({"elastic": 1.5}, 1.5),
        ({"rotate": 10}, 0.7),
        ({"zoom": 0.2}, 0.8),
        ({"shear": 0.2}, 0.8),
    ],
)
def test_augmentations_move_pixels_as_far_as_their_option_says(options, rms):
    """On a ramp, a pixel's value is the column that it was read from."""
    ramp = torch.arange(40.0).expand(2000, 1, 30, 40)
    moved = (augment(ramp, **options) - ramp)[:, 0, 8, 13]  # 6.5 pixels off each axis
    assert float(moved.square().mean().sqrt()) == pytest.approx(rms, rel=0.15)
