"""Settings, in groups. Flags, library keywords and `cycleprompt.toml` all derive from these classes.

Each group is a dataclass, which defines the settings, and a TypedDict, which types them as keywords.
"""

from cycleprompt.settings.combined import Settings
from cycleprompt.settings.models import DEFAULT_TEXT_MODEL, DEFAULT_VISION_MODEL

__all__ = ["DEFAULT_TEXT_MODEL", "DEFAULT_VISION_MODEL", "Settings"]
