"""Results as files, without pickle. docs/saving.md describes the format."""

from tlsmixed.storage.archive import Saveable, load
from tlsmixed.storage.values import Record, Stored

__all__ = ["Record", "Saveable", "Stored", "load"]
