"""Print the lowest version that pyproject.toml allows of Python and of each dependency, as pins."""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
for requirement in [f"python{project['requires-python']}", *project["dependencies"]]:
    found = re.fullmatch(r"([\w.\[\],-]+)\s*>=\s*([\w.]+)[^;]*(;.*)?", requirement)
    if not found:
        sys.exit(f"Expected a floor as in 'name>=1.2', got {requirement!r}. Add one.")
    print(f"{found[1]}=={found[2]}{found[3] or ''}")
