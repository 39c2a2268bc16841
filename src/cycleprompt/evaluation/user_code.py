"""Loading of an object that the user names as FILE.py:NAME or MODULE:NAME."""

import pkgutil
import re
import runpy
from typing import Any

from cycleprompt.errors import SetupError, format_one_line

_OBJECT_REFERENCE = re.compile(r"(.+\.py|[\w.]+):([^\W\d]\w*)")


def is_object_reference(value: object) -> bool:
    return isinstance(value, str) and _OBJECT_REFERENCE.fullmatch(value) is not None


def load_object(reference: str, keyword: str) -> Any:
    """Run the file or import the module, and return the object. Errors name `keyword`."""
    location, _, name = reference.rpartition(":")
    try:
        if not location.endswith(".py"):
            return pkgutil.resolve_name(reference)
        namespace = runpy.run_path(location)
    except Exception as error:
        cause = f"{type(error).__name__}: {format_one_line(error)}"
        raise SetupError(f"Cannot load `{keyword}` {reference} ({cause}).") from error
    if name not in namespace:
        raise SetupError(f"`{keyword}`: {location} does not define {name}.")
    return namespace[name]
