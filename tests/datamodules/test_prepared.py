import multiprocessing
import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest

from datamodules import MNIST, prepared
from datamodules.prepared import DataError, Split
from tests.support import write_prepared

SPLIT = Split(np.full((5, 28, 28, 1), 7, np.uint8), np.arange(5))
FOLDER = Path("data/prepared/mnist")
FORK = multiprocessing.get_context("fork")


def test_jobs_that_prepare_at_once_read_the_source_once():
    def read(scratch):
        Path(f"read-by-{os.getpid()}").touch()
        time.sleep(0.2)
        return SPLIT

    jobs = [FORK.Process(target=prepared.ensure, args=(FOLDER, "train", read)) for _ in range(3)]
    for action in "start", "join":
        for job in jobs:
            getattr(job, action)()
    assert [job.exitcode for job in jobs] == [0, 0, 0] and len(list(Path().glob("read-by-*"))) == 1
    np.testing.assert_array_equal(MNIST().split("train").images, SPLIT.images)


@pytest.mark.parametrize("dimensions", [4, 1], ids=["in the images", "in the labels"])
def test_a_job_killed_while_writing_leaves_nothing_that_is_used(dimensions):
    def killed():
        save = np.save

        def save_or_die(file, array):
            save(file, array[:2])
            if array.ndim == dimensions:
                os.kill(os.getpid(), signal.SIGKILL)

        np.save = save_or_die
        prepared.ensure(FOLDER, "train", lambda scratch: SPLIT)

    (job := FORK.Process(target=killed)).start()
    job.join()
    assert job.exitcode == -signal.SIGKILL
    prepared.ensure(FOLDER, "train", lambda scratch: SPLIT)
    np.testing.assert_array_equal(MNIST().split("train").images, SPLIT.images)
    assert sorted(path.name for path in FOLDER.glob("*.*")) in (
        [".lock", "train-images.npy", "train-labels.npy"],
        ["train-images.npy", "train-labels.npy"],
    )


@pytest.mark.parametrize(
    "name, content",
    [("images", SPLIT.images.astype(float)), ("images", SPLIT.images[:, :20]), ("images", SPLIT.images[:0]),
     ("labels", np.arange(4)), ("labels", np.arange(5) + 6), ("labels", np.arange(5.0)),
     ("labels", np.array([print] * 5)), ("images", 300), ("images", 20), ("labels", 0)],
)  # fmt: skip
def test_a_damaged_prepared_file_is_named(name, content):
    path = write_prepared("mnist", (28, 28, 1), 10, train=5) / f"train-{name}.npy"
    if isinstance(content, int):
        os.truncate(path, content)
    else:
        np.save(path, content)
    with pytest.raises(DataError, match=path.name):
        MNIST().split("train")


def test_arrays_as_people_save_them_give_the_same_data():
    folder = write_prepared("mnist", (28, 28, 1), 10, train=5)
    clean, images = MNIST().fingerprint(["train"]), np.load(folder / "train-images.npy")
    np.save(folder / "train-images.npy", np.asfortranarray(images[..., 0]))
    np.save(folder / "train-labels.npy", np.arange(5, dtype=np.uint8))
    assert MNIST().fingerprint(["train"]) == clean
