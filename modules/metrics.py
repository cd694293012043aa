"""Everything that one evaluation reports, kept as sums so that batches and ranks add up exactly."""

from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

from modules.ensemble import Prediction

CALIBRATION_BINS = 15
WORST_MISTAKES = 32


class EnsembleReport(Metric):
    full_state_update = False
    confusion: Tensor  # (true class, answer)
    errors_by_size: Tensor
    single_pass_errors: Tensor
    top5_errors: Tensor
    nll: Tensor
    bins: Tensor  # (bin, [images, correct, summed confidence])
    worst_loss: Tensor
    worst: Tensor  # (mistake, [position, label, answer])

    def __init__(self, num_classes: int, passes: int, selective: bool = False) -> None:
        super().__init__()
        self.whole_passes = 1 if selective else passes  # those that see every image
        self.add_state("confusion", torch.zeros(num_classes, num_classes, dtype=torch.int64), "sum")
        self.add_state("errors_by_size", torch.zeros(passes, dtype=torch.int64), "sum")
        self.add_state("single_pass_errors", torch.tensor(0), "sum")
        self.add_state("top5_errors", torch.tensor(0), "sum")
        self.add_state("nll", torch.tensor(0.0), "sum")
        self.add_state("bins", torch.zeros(CALIBRATION_BINS, 3), "sum")
        self.add_state("worst_loss", torch.full((WORST_MISTAKES,), -1.0), None)  # syncing stacks the ranks' lists
        self.add_state("worst", torch.zeros(WORST_MISTAKES, 3, dtype=torch.int64), None)

    def update(self, prediction: Prediction, labels: Tensor, positions: Tensor) -> None:
        log_p, answers = prediction.log_probabilities, prediction.by_size[-1]
        loss = -log_p.gather(1, labels[:, None])[:, 0]
        confidence = log_p.gather(1, answers[:, None])[:, 0].exp()
        correct = answers == labels

        self.confusion.index_put_((labels, answers), torch.ones_like(labels), accumulate=True)
        self.errors_by_size += (prediction.by_size != labels).sum(dim=1)
        self.single_pass_errors += (prediction.by_pass[: self.whole_passes] != labels).sum()
        self.top5_errors += (log_p.topk(min(5, log_p.shape[1])).indices != labels[:, None]).all(dim=1).sum()
        self.nll += loss.sum()
        which = (confidence * CALIBRATION_BINS).long().clamp(0, CALIBRATION_BINS - 1)
        self.bins.index_add_(0, which, torch.stack([torch.ones_like(confidence), correct.float(), confidence], dim=1))
        self.worst_loss, kept = torch.cat([self.worst_loss, loss.masked_fill(correct, -1)]).topk(WORST_MISTAKES)
        self.worst = torch.cat([self.worst, torch.stack([positions, labels, answers], dim=1)])[kept]

    def compute(self) -> dict[str, Any]:
        """Plain Python values, ready for JSON."""
        confusion, bins = self.confusion.tolist(), self.bins.tolist()
        count, passes = int(self.confusion.sum()), len(self.errors_by_size)
        losses, order = self.worst_loss.flatten().topk(WORST_MISTAKES)
        worst = zip(losses.tolist(), self.worst.view(-1, 3)[order].tolist(), strict=True)
        return {
            "error": int(self.errors_by_size[-1]) / count,
            "error_single_pass": int(self.single_pass_errors) / (count * self.whole_passes),
            "top5_error": int(self.top5_errors) / count,
            "nll": float(self.nll) / count,
            "calibration_error": sum(abs(right - confidence) for _, right, confidence in bins) / count,
            "count": count,
            "passes": passes,
            "error_by_passes": [errors / count for errors in self.errors_by_size.tolist()],
            "class_accuracy": [row[i] / sum(row) if sum(row) else None for i, row in enumerate(confusion)],
            "confusion": confusion,
            "reliability": [
                {"count": int(n), "accuracy": right / n, "confidence": confidence / n}
                for n, right, confidence in bins
                if n
            ],
            "worst_mistakes": [
                {"position": position, "label": label, "answer": answer, "nll": loss}
                for loss, (position, label, answer) in worst
                if loss >= 0
            ],
        }
