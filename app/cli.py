"""Turns the command line of `fit`, `validate` or `test` into a config, a net and a data module."""

import argparse
import json
import logging
import warnings
from pathlib import Path
from typing import Any, NoReturn

import yaml
from jsonargparse import Namespace, set_parsing_settings
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI

import configs
import modules.compact
import modules.custom
import modules.dcti
import modules.fmp
import modules.maxout  # noqa: F401 (the parser offers the subclasses that are imported)
from app import checkpoints
from app.errors import UserError
from app.parse_errors import argument_names, condensed
from app.sections import OPTIONS
from datamodules import CIFAR10, CIFAR100, MNIST, SVHN, Digits, ImageDataModule, ImageFolder  # noqa: F401
from modules.classifier import Classifier

TRAINER_DEFAULTS = {"num_sanity_val_steps": 0, "enable_model_summary": False, "use_distributed_sampler": False}


class _Parser(LightningArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        if not self.exit_on_error:  # a nested parser, whose caller tries the next type
            super().error(message, ex)
        names = [*(action.dest for action in self._actions), *argument_names(Classifier)]
        raise UserError(condensed(message, [*names, *argument_names(ImageDataModule)])) from ex


def _quieten_lightning() -> None:
    """Drop advice that does not apply to this application."""
    for name in "lightning.pytorch", "lightning.fabric":
        logging.getLogger(name).setLevel(logging.WARNING)
    for text in (
        "your dataloader is not resumable",
        "smaller than the logging interval",
        "sync_dist=True",
        "isinstance.treespec, LeafSpec.",
        "Total length of `list` across ranks is zero",
        "`srun` command is available",
    ):
        warnings.filterwarnings("ignore", f".*{text}")


def _with_configs_found(args: list[str]) -> tuple[list[str], list[Path]]:
    """`args` with each --config value replaced by its file, and those files."""
    words, files = iter(args), []
    found = []
    for word in words:
        flag, equals, value = word.partition("=")
        if flag in ("-c", "--config"):
            files.append(configs.find(value if equals else next(words, "")))
            word = f"--config={files[-1]}"
        found.append(word)
    return found, files


class Experiment(LightningCLI):
    """LightningCLI up to the Trainer, which waits until the run folder is known."""

    model: Classifier
    datamodule: ImageDataModule

    def __init__(self, command: str, args: list[str]) -> None:
        _quieten_lightning()
        set_parsing_settings(config_read_mode_fsspec_enabled=False)  # a config is a local file, never an address
        self.command, self.args = command, args
        self.checkpoint: checkpoints.Checkpoint | None = None
        super().__init__(
            Classifier,
            ImageDataModule,
            subclass_mode_model=True,
            subclass_mode_data=True,
            trainer_defaults=TRAINER_DEFAULTS,
            parser_class=_Parser,
            parser_kwargs={"prog": f"python -m app {command}", "description": None, "allow_abbrev": False},
            args=args,
            run=False,
            save_config_callback=None,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def add_default_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        for name, kind, default, text in OPTIONS:
            parser.add_argument(f"--{name}", type=kind, default=default, help=text)

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        for action in parser._actions:  # with float tried first, a limit of 1 batch would become 1.0, which is all
            if action.dest.startswith("trainer.limit_"):
                action._typehint = int | float | None  # type: ignore[attr-defined]
        for section in "model", "data":
            parser.link_arguments("seed_everything", f"{section}.init_args.seed")
        for fact in "image_shape", "num_classes":
            parser.link_arguments(f"data.{fact}", f"model.init_args.{fact}", apply_on="instantiate")

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        args, files = _with_configs_found(["--help" if word == "--help-all" else word for word in args])
        early = argparse.ArgumentParser(prog=parser.prog, add_help=False, allow_abbrev=False)
        early.add_argument("--ckpt_path")
        early.add_argument("--allow_import", action="append", default=[])
        given, _ = early.parse_known_args(args)
        asks_for_help = any(word == "-h" or word.partition("=")[0].endswith("help") for word in args)
        if given.ckpt_path is not None:
            self.checkpoint = checkpoints.read(Path(given.ckpt_path).expanduser())
            stored = checkpoints.stored_settings(self.checkpoint)
            with checkpoints.imports_limited(",".join(given.allow_import), given.ckpt_path):
                parser.parse_object(json.loads(stored))
            args = [f"--config={stored}", *args]
        elif self.command != "fit" and not asks_for_help:
            raise UserError(f"`{self.command}` needs weights: add --ckpt_path RUN/checkpoints/last.ckpt")
        elif not args:
            raise UserError(f"`fit` needs a --config: a YAML file, or one of {', '.join(configs.names())}")

        self.config = config = parser.parse_args(args)
        if config.ckpt_path != given.ckpt_path:
            raise UserError("give --ckpt_path on the command line, not in a config file")
        if config.get("data") is None:
            raise UserError("the config has no data section")
        if not 0 <= config.seed_everything < 2**32:
            raise UserError(f"seed_everything must be from 0 to {2**32 - 1}, not {config.seed_everything}")
        config.name = config.name or (files[0].stem if files else "run")
        if Path(config.name).name != config.name:
            raise UserError(f"name {config.name!r} cannot hold a path: use --run_dir")

    def _set_seed(self) -> None:
        if self.command != "predict":  # which is also called from users' programs
            super()._set_seed()

    def instantiate_classes(self) -> None:
        try:
            self.config_init = self.parser.instantiate(self.config)
        except (TypeError, ValueError) as error:  # a class refused its arguments
            raise UserError(condensed(str(error))) from error
        self.datamodule, self.model = self.config_init.data, self.config_init.model
        for name, value in self.datamodule.found_settings().items():
            self.config.data.init_args[name] = value

    def settings(self, changed_only: bool = False) -> dict[str, Any]:
        """The resolved config as plain values, without what belongs to this one command line."""
        config: Namespace = self.config.clone()
        config.ckpt_path = config.allow_import = config.run_dir = None
        settings = dict(yaml.safe_load(self.parser.dump(config, skip_unset=False, skip_default=changed_only)))
        settings["data"]["init_args"] |= self.datamodule.found_settings()  # `dump` makes a class named 1e3 a number
        return settings
