"""The in-memory state of the auth feature."""

from keyatlas.core.context import AppContext
from keyatlas.core.data_directory import DataDirectory
from keyatlas.core.rate_limit import create_rate_limiter


class AuthContext(AppContext):
    """The context that signing in takes."""

    def __init__(self, data_directory: DataDirectory, *, serving: bool = False) -> None:
        super().__init__(data_directory, serving=serving)
        self.sign_in_limiter = create_rate_limiter(self.database, "sign-in")
