"""The format of pickles. Every later release must read what this one writes: see tests/python/stored.py."""

from typing import Any

from hotloop._errors import DataError

# Raise it with any change to a state, the estimators' private attributes included, and convert older ones.
FORMAT = 3


def stamped(**state: Any) -> dict[str, Any]:
    return {"format": FORMAT, **state}


def require_readable(state: dict[str, Any], owner: object) -> None:
    if state["format"] > FORMAT:
        raise DataError(
            f"this {type(owner).__name__} was pickled in format {state['format']}, "
            f"but this hotloop reads formats up to {FORMAT}; upgrade hotloop"
        )
