"""A baseline file: the findings that a project has accepted for now."""

import json
from pathlib import Path

from cycleprompt.errors import SetupError, format_one_line

BASELINE_VERSION = 1


def read_baseline(path: Path) -> list[dict[str, str]]:
    """Return the entries, each with `file`, `name`, `promise` and `fingerprint`."""
    try:
        content = json.loads(path.read_bytes())
        entries = [
            {key: str(entry[key]) for key in ("file", "name", "promise", "fingerprint")}
            for entry in content["findings"]
        ]
        if content["version"] != BASELINE_VERSION:
            raise ValueError(f"its version is {content['version']}, not {BASELINE_VERSION}")
    except FileNotFoundError as error:
        raise SetupError(f"The baseline {path} does not exist. Create it with `update_baseline`.") from error
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        cause = f"{type(error).__name__}: {format_one_line(error)}"
        raise SetupError(f"{path} is not a baseline that `update_baseline` wrote ({cause}).") from error
    return entries
