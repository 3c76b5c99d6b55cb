"""Results as files, without pickle. docs/saving.md describes the format."""

from tlsmixed.storage.archive import Saveable, load
from tlsmixed.storage.values import Stored
from tlsmixed.storage.versions import Migrations, Record

__all__ = ["Migrations", "Record", "Saveable", "Stored", "load"]
