"""Plug-ins by name: the registry behind every part that users can swap."""

from immpnn.registry.names import check_choice, check_count, check_flag, check_rate, unknown
from immpnn.registry.options import check_options, options_of
from immpnn.registry.registry import Registry, Spec

__all__ = [
    "Registry",
    "Spec",
    "check_choice",
    "check_count",
    "check_flag",
    "check_options",
    "check_rate",
    "options_of",
    "unknown",
]
