"""`make test-gpu`."""

import pytest
import torch

from modules.classifier import Classifier
from modules.kernels import fast_paths
from modules.layers import FractionalMaxPool2d, shared_draws
from tests.support import COMPACT, CPU, DCTI, FAST, FMP, MAXOUT, checkpoint, finish, result, start, tiny

pytestmark = pytest.mark.gpu
ONE_GPU = ["--trainer.accelerator=cuda", "--trainer.devices=1"]
each_family = pytest.mark.parametrize("model", [FMP, MAXOUT, DCTI], ids=["fmp", "maxout", "dcti"])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("windows", ["overlapping", "disjoint", "extended"])
@pytest.mark.parametrize("triton", [False, True])
def test_fmp_equals_the_cpus(windows, dtype, triton):
    layer, x, results = FractionalMaxPool2d(2**0.5, windows=windows), torch.randn(4, 37, 25, 31).to(dtype), []
    for device in "cpu", "cuda":
        with shared_draws(layer, 0), fast_paths(True, triton):
            out = layer(there := x.to(device).requires_grad_())
        results.append([out.cpu(), torch.autograd.grad(out.sum(), there)[0].cpu()])
    torch.testing.assert_close(*results)


@each_family
@pytest.mark.parametrize("precision", ["null", "16-mixed", "32-true"])
def test_deterministic_training_repeats_and_tests_as_on_the_cpu(app, model, precision):
    for folder in "ab":
        app(
            *tiny(model),
            *ONE_GPU,
            f"--trainer.precision={precision}",
            "--trainer.deterministic=true",
            f"--run_dir={folder}",
        )
    torch.testing.assert_close(checkpoint("a")["state_dict"], checkpoint("b")["state_dict"], rtol=0, atol=0)
    if precision == "null" and torch.cuda.get_device_capability() >= (8, 0):
        assert result("a")["hardware"]["training_precision"] == "bf16-mixed"
    app("test", "--ckpt_path=a/checkpoints/best.ckpt", "--run_dir=cpu", *CPU)
    assert result("cpu")["test/nll"] == pytest.approx(result("a")["test/nll"], rel=1e-2)


@each_family
def test_a_step_never_waits_for_the_device(app, monkeypatch, model):
    start_batch = Classifier.on_train_batch_start

    def watch(self, batch, number):  # from the start of batch 1 to the start of batch 3
        torch.cuda.set_sync_debug_mode("error" if number in (1, 2) else "default")
        start_batch(self, batch, number)

    monkeypatch.setattr(Classifier, "on_train_batch_start", watch)
    try:
        app(*tiny(model, 1), *ONE_GPU, "--trainer.log_every_n_steps=50", "--run_dir=run")
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert result("run")["steps"] == 5


@each_family
def test_training_in_cuda_graphs(app, model):
    app(*tiny(model), *ONE_GPU, "--model.compile_mode=reduce-overhead", "--run_dir=run")
    assert result("run")["test/nll"] < 3


@pytest.mark.parametrize("precision", ["null", "16-mixed"])
def test_the_fast_options_learn(app, precision):
    mixed = ["--data.augment={flip: alternate, cutout: 2, mixup: 0.2, cutmix: 0.2}", "--model.train_scales=[0.75, 1]"]
    app(*tiny(COMPACT, 20), *FAST, *mixed, *ONE_GPU, f"--trainer.precision={precision}", "--run_dir=run")
    assert result("run")["test/error"] < 0.5


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_gpus_with_synchronised_batch_norm():
    finish(start(*tiny(DCTI), "--trainer.accelerator=cuda", "--trainer.devices=2", "--run_dir=run"))
    assert result("run")["test/count"] == 449 and result("run")["hardware"]["devices"] == 2
