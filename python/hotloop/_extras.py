"""The libraries that only the extra `tables` installs."""

import importlib
from types import ModuleType


def library(name: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{purpose} needs {name.partition('.')[0]}; install it, or hotloop with the extra [tables]",
            name=error.name,
        ) from error
