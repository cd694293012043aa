"""The configs that ship with the package."""

from pathlib import Path

FOLDER = Path(__file__).parent
MAX_BYTES = 2**20


def names() -> list[str]:
    return sorted(path.relative_to(FOLDER).with_suffix("").as_posix() for path in FOLDER.rglob("*.yaml"))


def find(name: str) -> Path:
    """A file of the user's, or else a shipped config such as `paper/fmp-mnist` or `configs/paper/fmp-mnist.yaml`."""
    path = Path(name).expanduser()
    if path.exists() and not path.is_dir():
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"{path} is over {MAX_BYTES:,} bytes, too large for a config")
        return path
    shipped = path.as_posix().removeprefix("configs/").removesuffix(".yaml")
    if shipped in names():
        return FOLDER / f"{shipped}.yaml"
    raise FileNotFoundError(f"there is no config file {name}. The shipped configs are: {', '.join(names())}")
