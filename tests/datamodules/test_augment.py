from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from torchvision.transforms.functional import center_crop

from datamodules import Digits
from datamodules.augment import Augment, warp


def draws():
    return torch.Generator().manual_seed(0)


@pytest.mark.parametrize("fill, mode", [("zeros", "constant"), ("reflect", "reflect")])
def test_each_image_gets_its_own_crop_and_flip(fill, mode):
    image = torch.randn(1, 3, 7, 9)
    out = Augment(crop=2, crop_fill=fill, flip=True).move(image.expand(900, -1, -1, -1), (7, 9), draws())
    padded = F.pad(image, [2] * 4, mode)[0]
    crops = [
        p[:, top : top + 7, left : left + 9] for p in (padded, padded.flip(2)) for top in range(5) for left in range(5)
    ]
    assert torch.equal(out.unique(dim=0), torch.stack(crops).unique(dim=0))


def test_warp_equals_scipys():
    x, matrices = torch.randn(6, 2, 9, 12), Augment(scale=0.3, shear=0.3).draw_matrices(6, draws())
    for image, matrix, out in zip(x, matrices, warp(x, matrices, (17, 20)), strict=True):
        inverse = np.linalg.inv(matrix.numpy())[::-1, ::-1]
        offset = np.array([4, 5.5]) - inverse @ [8, 9.5]
        expected = ndimage.affine_transform(image[1], inverse, offset, (17, 20), order=1, mode="grid-constant")
        np.testing.assert_allclose(out[1], expected, atol=2e-5)


def test_grahams_three_kinds_of_warp_are_equally_likely():
    matrices = Augment(scale=0.2, shear=0.2).draw_matrices(6000, draws())
    upper, lower = matrices[:, 0, 1] != 0, matrices[:, 1, 0] != 0
    assert [float(kind.float().mean()) for kind in (~lower, ~upper, upper & lower)] == pytest.approx(
        [1 / 3] * 3, abs=0.02
    )
    stretch = matrices[~lower, 0, 0]
    assert (stretch.min().item(), stretch.max().item()) == pytest.approx((0.8, 1.2), abs=0.005)
    assert (matrices[~lower, 0, 1] / matrices[~lower, 1, 1]).abs().max() == pytest.approx(0.2, abs=0.002)


@given(st.integers(2, 33), st.integers(2, 33), st.floats(0.01, 0.5), st.floats(0, 0.6), st.integers(0, 5))
def test_the_canvas_never_crops(height, width, scale, shear, shift):
    augment, x = Augment(scale=scale, shear=shear, shift=shift), torch.ones(30, 1, height, width)
    uncropped = warp(x, augment.draw_matrices(30, draws()), (height + 80, width + 80))
    out = augment.move(x, augment.canvas((height, width)), draws())
    torch.testing.assert_close(out.sum((1, 2, 3)), uncropped.sum((1, 2, 3)), rtol=1e-4, atol=1e-4)


def test_shifts_are_whole_pixels_and_reach_both_limits():
    out = Augment(shift=2).move(torch.ones(400, 1, 1, 1), (7, 7), draws())
    assert out.unique().tolist() == [0, 1] and torch.equal(out.amax(0)[0], F.pad(torch.ones(5, 5), [1] * 4))


def test_colour_has_the_given_spreads_for_each_image_and_channel():
    x = torch.full((4000, 2, 3, 3), 128.0)
    change = Augment(colour=(25, 0.15, 2, 3)).recolour(x, draws()) - x
    offset = change[..., 1, 1]
    spreads = offset.std(), (change[..., 1, 2] - offset).std(), (change[..., 2, 1] - offset).std()
    assert spreads == pytest.approx((25, 2, 3), rel=0.04) and offset.T.corrcoef()[0, 1].abs() < 0.05
    assert (Augment(colour=(0, 0.15, 0, 0)).recolour(x + 20, draws()) - 148).std() == pytest.approx(3, rel=0.04)


def test_augmentation_is_off_in_evaluation_and_in_the_last_epochs():
    data = Digits(augment=Augment(crop=2, plain_last_epochs=2))

    def is_plain(batches, epoch=0):
        positions = torch.arange(20)
        raw = data.pixels("train", torch.device("cpu")).images(positions)
        return torch.equal(batches.make(positions, epoch, 0)[0], raw / 255)

    training, validation = data.train_dataloader(), data.val_dataloader()
    for epochs, steps in (5, -1), (None, 19), (100, 19), (5, 1000):
        lengths = {"num_training_batches": 7, "accumulate_grad_batches": 2}
        data.trainer = SimpleNamespace(max_epochs=epochs, max_steps=steps, **lengths)
        assert [is_plain(training, epoch) for epoch in range(5)] == [False, False, False, True, True]
    assert is_plain(validation)


def test_cutout_blanks_one_whole_square_at_any_place():
    out = Augment(cutout=3).move(torch.ones(500, 2, 5, 6), (5, 6), draws())
    squares = [1 - F.pad(torch.ones(2, 3, 3), (left, 3 - left, top, 2 - top)) for top in range(3) for left in range(4)]
    assert torch.equal(out.unique(dim=0), torch.stack(squares).unique(dim=0))


def test_keep_size_gives_the_middle_of_the_grown_canvas():
    x, grown, kept = torch.randn(5, 1, 8, 10), Augment(shear=0.3), Augment(shear=0.3, keep_size=True)
    whole = grown.move(x, grown.canvas((8, 10)), draws())
    torch.testing.assert_close(kept.move(x, kept.canvas((8, 10)), draws()), center_crop(whole, [8, 10]))


def test_an_alternating_flip_shows_each_image_both_ways_in_two_epochs():
    data, epochs = Digits(batch_size=5000, augment=Augment(flip="alternate")), []
    for epoch in range(2):
        (batch,) = replace(data.train_dataloader(), progress=lambda e=epoch: (e, 0))
        epochs.append(batch.images[batch.positions.argsort()])
    (plain,) = data.batches("train")
    assert torch.equal(epochs[0], epochs[1].flip(3))
    assert 0.45 < (epochs[0] == plain.images).flatten(1).all(1).float().mean() < 0.55


@pytest.mark.parametrize("kinds", [{"mixup": 1}, {"cutmix": 1}, {"mixup": 1, "cutmix": 1}])
def test_a_mixed_label_gives_each_images_share(kinds):
    labels, state = torch.arange(4), torch.get_rng_state()
    x = F.one_hot(labels).float()[..., None, None].expand(-1, -1, 9, 9)  # each class has its own channel
    mixed = [Augment(**kinds).mix(x, labels, 4, seed) for seed in (*range(10), 0)]
    for images, shares in mixed:
        torch.testing.assert_close(images.mean(dim=(2, 3)), shares)
    assert len({float(shares[0, 0]) for _, shares in mixed}) > 5 and torch.equal(mixed[0][0], mixed[-1][0])
    assert torch.equal(state, torch.get_rng_state())
