"""Turns the parser's account of a bad setting into one line."""

import difflib
import inspect
import re
from collections.abc import Iterable, Iterator

_NOISE = re.compile(
    r"$|Parser key|Does not validate|Subtypes:|Errors:|Given value|Problem with given|Expected a <class 'NoneType'>"
    r"|Type .* expects a function or a callable class: Parser key|Expected a path but"
)
_UNKNOWN = re.compile(r"Option '([\w.]+)' is not accepted|unrecognized arguments: --([\w.]+)")


def argument_names(base: type[object]) -> Iterator[str]:
    """Of a class and all its subclasses."""
    yield from inspect.signature(base).parameters
    for subclass in base.__subclasses__():
        yield from argument_names(subclass)


def _hint(message: str, names: Iterable[str]) -> str:
    if not (unknown := _UNKNOWN.search(message)):
        return ""
    typed = unknown[1] or unknown[2]
    others = sorted({*names, "optimizer.lr"} - {typed})
    close = [name for name in others if name.endswith(f".{typed}")] or difflib.get_close_matches(typed, others, 1, 0.75)
    return f". Did you mean {close[0]}?" if close else ""


def condensed(message: str, names: Iterable[str] = ()) -> str:
    """The parser tells of each type that it tried at each level. Keep the setting's name and the causes."""
    keys = ".".join(dict.fromkeys(re.findall(r'Parser key "([^"]+)"', message)))
    if keys or "Does not validate" in message:
        lines = (line.strip().removeprefix("- ") for line in message.splitlines())
        causes = "; ".join(dict.fromkeys(line for line in lines if not _NOISE.match(line)))
        causes = re.sub(r"<class '([\w.]+)'>", r"\1", re.sub(r"a typing.Literal\[(.*?)\]", r"one of \1", causes))
        message = f"{keys}: " * bool(keys) + causes
    return message + _hint(message, names)
