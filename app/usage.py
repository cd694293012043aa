"""Help for `fit`, `validate` and `test` that does not wait for Lightning's import."""

import textwrap

import configs
from app.sections import OPTIONS

SECTIONS = {
    "config": "A YAML file or a shipped config. Later ones, and later options, win.",
    "data.root": "The data folder. The default is `data`.",
    "data.NAME": "Such as batch_size and val_size. To list them: --data.help CIFAR10",
    "model.NAME": "Such as test_passes and optimizer.lr. To list them: --model.help FMPNet",
    "trainer.NAME": "Lightning's, such as max_epochs, max_steps, devices and precision.",
    "print_config": "Print the resolved config and stop.",
    "help-all": "List every option, with its type and default.",
}
FOR_TRAINING = ("test_after_fit", "patience", "second_stage", "checkpoint_minutes")


def text(command: str, summary: str) -> str:
    trains = command == "fit"
    options = SECTIONS | {name: about for name, _, _, about in OPTIONS if trains or name not in FOR_TRAINING}
    lines = [f"usage: python -m app {command} {'--config CONFIG' if trains else '--ckpt_path FILE'} [options]"]
    lines += ["", summary, "", *(f"  --{name:20}{about}" for name, about in options.items())]
    if trains:
        lines += ["", textwrap.fill(f"Shipped configs: {', '.join(configs.names())}", 110, break_on_hyphens=False)]
    return "\n".join(lines)
