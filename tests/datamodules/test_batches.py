import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from datamodules import MNIST, SVHN, Digits, pixels
from datamodules.batches import Batches
from datamodules.splitting import held_out
from tests.support import write_prepared


@given(st.integers(1, 60), st.integers(1, 20), st.integers(1, 4))
def test_ranks_share_each_global_batch_exactly(count, size, ranks):
    def batches(rank, ranks):
        return list(Batches(torch.arange(count), size, lambda p, *_: (p.float(), p), rank, ranks, shuffle=lambda e: e))

    alone = batches(0, 1)
    assert sorted(torch.cat([batch.positions for batch in alone]).tolist()) == list(range(count))
    assert all(len(batch.labels) > 1 for batch in alone) or 1 in (count, size)
    for whole, *slices in zip(alone, *(batches(rank, ranks) for rank in range(ranks)), strict=True):
        assert torch.equal(whole.positions, torch.cat([s.positions for s in slices if s.weight]))
        assert sum(s.weight * s.images.mean() for s in slices) / ranks == pytest.approx(whole.images.mean())


def test_each_epoch_has_its_own_order_and_can_start_in_the_middle():
    def order(epoch, first):
        batches = Batches(
            torch.arange(40), 10, lambda p, *_: (p, p), shuffle=lambda e: e, progress=lambda: (epoch, first)
        )
        return [batch.positions.tolist() for batch in batches]

    assert order(0, 0) != order(1, 0) and order(1, 2) == order(1, 0)[2:]


@given(st.lists(st.integers(0, 5), min_size=2, max_size=200), st.floats(0, 0.7))
def test_the_stratified_split_keeps_each_classs_share(labels, fraction):
    labels = np.array(labels)
    mask = held_out(labels, fraction, "stratified")
    assert mask.sum() == round(fraction * len(labels))
    assert (abs(np.bincount(labels, mask) - np.bincount(labels) * mask.mean()) < 1 + 1e-9).all()


def test_the_validation_split_ignores_the_seed_and_can_be_empty():
    one, other = Digits(seed=1, val_size=200), Digits(seed=2, val_size=200)
    assert np.array_equal(one.positions("val"), other.positions("val")) and len(one.positions("val")) == 200
    trained = torch.cat([batch.positions for batch in one.train_dataloader()]).tolist()
    assert sorted([*trained, *one.positions("val")]) == list(range(1348))
    assert not torch.equal(*(next(iter(data.train_dataloader())).positions for data in (one, other)))
    assert Digits(val_size=0).val_dataloader() == []
    assert Digits(val_size=48, val_split="last").positions("val").tolist() == list(range(1300, 1348))


def test_svhn_holds_out_by_class_from_both_splits_and_memory_maps(monkeypatch):
    write_prepared("svhn", (32, 32, 3), 10, train=50, extra=30)
    data = SVHN(extra=True, val_per_class=(2, 1))
    assert data.positions("val").tolist() == [*range(30, 50), *range(70, 80)]
    resident = next(iter(data.train_dataloader()))
    monkeypatch.setattr(pixels, "RESIDENT_BYTES", 0)
    mapped = SVHN(extra=True, val_per_class=(2, 1))
    assert mapped.pixels("train", torch.device("cpu")).resident is None
    torch.testing.assert_close(resident, next(iter(mapped.train_dataloader())))


def test_a_batch_is_the_stored_pixels_on_the_canvas():
    folder = write_prepared("mnist", (28, 28, 1), 10, test=6)
    batch = next(iter(MNIST(canvas=(32, 30)).test_dataloader()))
    expected = np.pad(np.load(folder / "test-images.npy")[..., 0], [(0, 0), (2, 2), (1, 1)]) / 255
    np.testing.assert_allclose(batch.images[:, 0], expected, rtol=1e-6)
    assert batch.labels.tolist() == list(range(6))
    assert next(iter(MNIST(image_size=(14, 20)).test_dataloader())).images.shape == (6, 1, 14, 20)
