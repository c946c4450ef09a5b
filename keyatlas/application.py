"""The composition root: all features' contexts as one object, and the functions that open it.

Only the server, the command line's entry point and tests import this module.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager

from keyatlas.core.client import Client, Notify, connect_client, lock_data_directory
from keyatlas.core.data_directory import DataDirectory
from keyatlas.features.feeds.context import FeedsContext
from keyatlas.features.privacy.context import PrivacyContext
from keyatlas.features.privacy.service.erasure import apply_ledger
from keyatlas.features.visualisation.context import VisualisationContext


class Application(PrivacyContext, FeedsContext, VisualisationContext):
    """The context that suits every operation.

    The bases are the contexts that no other feature extends, the highest layer first.
    """


@contextmanager
def open_locked_application(
    data_directory: DataDirectory, *, serving: bool = False
) -> Iterator[Application]:
    """Open a data directory whose lock the caller holds, and apply its erasure ledger."""
    with closing(Application(data_directory, serving=serving)) as context:
        if context.cluster:
            context.cluster.start_polling(context.closing)
        apply_ledger(context)
        yield context


@contextmanager
def open_application(
    data_directory: DataDirectory, *, serving: bool = False
) -> Iterator[Application]:
    """Lock and open a data directory. Raise `ConflictError` if a server holds it."""
    with (
        lock_data_directory(data_directory),
        open_locked_application(data_directory, serving=serving) as context,
    ):
        yield context


def connect(
    data_directory: DataDirectory, notify: Notify = print
) -> AbstractContextManager[Client]:
    """Return a client that runs operations here, or in the server that holds `data_directory`."""
    return connect_client(data_directory, open_locked_application, notify)
