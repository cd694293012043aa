import numpy as np
import pytest
import scipy.linalg
import scipy.signal
import torch

from datamodules import Digits, fitting
from datamodules.preprocessing import GCN, LCN, ZCA, Scale, Standardise


@pytest.fixture
def x():
    images = torch.randint(256, (300, 3, 6, 5)).float()
    images[:, 1] = (images[:, 0] + images[:, 1]) / 2
    return images


def flat(x):
    return x.flatten(1).double().numpy()


def test_scale_and_background():
    pixels = torch.tensor([[130.0, 130, 0], [126, 131, 255]]).view(1, 2, 1, 3)
    assert (Scale(128, 128, background=2)(pixels) * 128).flatten().tolist() == [0, 2, -128, 0, 3, 127]


def test_gcn(x):
    centred = flat(x) - flat(x).mean(axis=1, keepdims=True)
    np.testing.assert_allclose(flat(GCN()(x)), 55 * centred / np.linalg.norm(centred, axis=1)[:, None], atol=1e-5)
    svhn = centred / np.sqrt(centred.var(axis=1, ddof=1) + 10)[:, None]
    np.testing.assert_allclose(flat(GCN(1, 10, use_variance=True)(x)), svhn, atol=1e-5)
    assert not GCN()(torch.full((1, 3, 4, 4), 9.0)).any()


def test_standardise(x):
    from sklearn.preprocessing import StandardScaler

    x[:, 0, 0, 0] = 77
    (step := Standardise()).fit(x.split(70))
    np.testing.assert_allclose(flat(step(x)), StandardScaler().fit_transform(flat(x)), atol=1e-5)


def test_zca(x):
    (step := ZCA(epsilon=0.1)).fit(x.split(70))
    matrix = np.linalg.inv(scipy.linalg.sqrtm(np.cov(flat(x).T, bias=True) + 0.1 * np.eye(90)))
    np.testing.assert_allclose(flat(step(x)), (flat(x) - flat(x).mean(axis=0)) @ matrix, atol=1e-4)


def test_lcn(x):
    kernel = np.outer(*[scipy.signal.windows.gaussian(7, 2)] * 2)
    kernel /= kernel.sum()
    for plane, out in zip(x[:3].flatten(0, 1).double().numpy(), LCN()(x[:3]).flatten(0, 1), strict=True):
        d = np.sqrt(scipy.signal.correlate2d(plane**2, kernel, "same"))
        expected = (plane - scipy.signal.correlate2d(plane, kernel, "same")) / np.maximum(d, max(d.mean(), 1e-4))
        np.testing.assert_allclose(out, expected, atol=1e-5)
    assert not LCN()(torch.zeros(1, 3, 8, 8)).any()


def fitted(**options):
    data = Digits(preprocess=[GCN(), Standardise()], **{"val_size": 600} | options)
    data.fit_preprocessing()
    return data


def test_steps_are_fitted_in_order_on_the_training_images_alone():
    data = fitted()
    train, val = (torch.cat([batch.images for batch in data.batches(part)]) for part in ("train", "val"))
    assert train.mean(0).abs().max() < 1e-4 and val.mean(0).abs().max() > 0.05


def test_the_fit_is_cached_by_content_and_redone_if_damaged(monkeypatch):
    first, fits, fit_steps = fitted(), [], fitting.fit_steps
    monkeypatch.setattr(fitting, "fit_steps", lambda *args: fits.append(fit_steps(*args)))
    torch.testing.assert_close(fitted(seed=3).state_dict(), first.state_dict())
    assert not fits
    next(first.folder.glob("*.npz")).write_bytes(b"PK\x03\x04 damaged")
    torch.testing.assert_close(fitted().state_dict(), first.state_dict())
    fitted(val_size=10)
    assert len(fits) == 2
