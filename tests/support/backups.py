"""Backups of a data directory that is open in the test's process."""

from keyatlas.core.client import LocalClient
from keyatlas.features.privacy.backup_file import write_backup


def create_backup(context, actor, target):
    write_backup(LocalClient(context, actor), context.data_directory, target)
