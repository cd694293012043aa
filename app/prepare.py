"""`prepare`: fetch data sets and write their prepared form, for jobs that will have no network."""

import argparse

CLASS_NAMES = {"mnist": "MNIST", "cifar10": "CIFAR10", "cifar100": "CIFAR100", "svhn": "SVHN", "digits": "Digits"}


def main(command: str, args: list[str]) -> int:
    parser = argparse.ArgumentParser(prog=f"python -m app {command}", description="Download and prepare data sets.")
    parser.add_argument("names", nargs="+", type=str.lower, choices=CLASS_NAMES)
    parser.add_argument("--root", "--data.root", default="data", help="the data folder (default: data)")
    parser.add_argument("--extra", action="store_true", help="include SVHN's extra split (1.6 GB prepared)")
    options = parser.parse_args(args)

    import datamodules  # after parsing, so that --help is instant
    from datamodules.prepared import paths

    for name in options.names:
        extra = {"extra": options.extra} if name == "svhn" else {}
        data = getattr(datamodules, CLASS_NAMES[name])(root=options.root, **extra)
        for split in (*data.training_splits, "test"):
            count = len(data.split(split).labels)
            if not paths(data.folder, split)[1].exists():
                raise PermissionError(f"cannot write to {data.folder}")
            partial = f" (partial: the official split has {data.official_sizes[split]:,})" * data.is_partial([split])
            print(f"{name} {split}: {count:,} images{partial} in {data.folder}")
    return 0
