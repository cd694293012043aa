"""What makes two commands the same experiment."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

Identity = dict[str, Any]

# Settings that cannot change a result.
_INCIDENTAL = {
    *("name", "test_after_fit", "checkpoint_minutes", "published", "wandb", "data.root", "data.eval_batch_size"),
    *(
        f"trainer.{name}"
        for name in (
            *("logger", "log_every_n_steps", "enable_progress_bar", "enable_model_summary", "enable_checkpointing"),
            *("enable_autolog_hparams", "max_time", "default_root_dir", "profiler", "num_sanity_val_steps"),
            *("detect_anomaly", "strategy", "use_distributed_sampler"),
        )
    ),
}


def flatten(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value under the name of its flag, such as `model.optimizer.lr`."""
    for key, value in settings.items():
        if isinstance(value, dict) and value:
            yield from flatten(value, prefix if key == "init_args" else f"{prefix}{key}.")
        else:
            yield prefix + key, value


def identify(changed_settings: dict[str, Any], **facts: Any) -> Identity:
    """Only settings that differ from their defaults count, so a release that adds an option finds its old runs."""
    identity = {
        key: value
        for key, value in flatten(changed_settings)
        if not any(f"{key}.".startswith(f"{name}.") for name in _INCIDENTAL)
    }
    devices = identity.get("trainer.devices")
    if devices is not None:  # how many devices matters, but not which
        listed = devices if isinstance(devices, list) else str(devices).strip(",").split(",")
        identity["trainer.devices"] = len(listed) if isinstance(devices, list) or "," in str(devices) else devices
    return dict(json.loads(json.dumps(identity | {name: fact for name, fact in facts.items() if fact is not None})))


def short_hash(identity: Identity) -> str:
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:8]


def without_seed(identity: Identity) -> Identity:
    return {key: value for key, value in identity.items() if key != "seed_everything"}


def differences(there: Identity, here: Identity) -> list[str]:
    return [
        f"{key} is {there.get(key, 'the default')} there and {here.get(key, 'the default')} here"
        for key in sorted(there.keys() | here.keys())
        if there.get(key, ...) != here.get(key, ...)
    ]
