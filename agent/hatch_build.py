"""Package part of `capture/` as `keyatlas_agent`, so that no file is shared with `keyatlas`."""

from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SOURCE_ENTRIES = (
    "__init__.py",
    "agent",
    "assembler.py",
    "backoff.py",
    "client.py",
    "console.py",
    "data_path.py",
    "py.typed",
)


class SourceHook(BuildHookInterface):
    """Adds `SOURCE_ENTRIES` to the wheel or source distribution."""

    def initialize(self, version: str, build_data: dict[str, dict[str, str]]) -> None:
        root = Path(self.root)
        if (root / "PKG-INFO").exists():  # a source distribution, which already contains them
            return
        for entry in SOURCE_ENTRIES:
            source = root.parent / "capture" / entry
            build_data["force_include"][str(source)] = f"keyatlas_agent/{entry}"
