"""A callback for distributed tests, where each rank is another process."""

import json
import os
import signal
from pathlib import Path

import torch
from lightning.pytorch import Callback


class Watch(Callback):
    """Records what each rank sees in its first step, and signals the last rank at step SIGTERM_AT."""

    def on_train_batch_end(self, trainer, pl_module, outputs, batch, batch_idx):
        if trainer.global_step == 1:
            seen = {"positions": batch.positions.tolist(), "draw": torch.rand(()).item()}
            Path(f"rank-{trainer.global_rank}.json").write_text(json.dumps(seen))
            torch.save(pl_module.state_dict(), f"state-{trainer.global_rank}.pt")

    def on_before_optimizer_step(self, trainer, pl_module, optimizer):
        if str(trainer.global_step) == os.environ.get("SIGTERM_AT") and trainer.global_rank == trainer.world_size - 1:
            os.kill(os.getpid(), signal.SIGTERM)
