"""The errors that mean that the database is temporarily unavailable, so that a retry may succeed."""

from agent_nodes.errors import DagwrightError


class StoreUnavailableError(DagwrightError):
    def __init__(self, reason: str) -> None:
        message = f"The database cannot be used now: {reason}. Try again; open runs go on when it is back."
        super().__init__("store_unavailable", message)
        self.reason = reason


class DiskFullError(StoreUnavailableError):
    def __init__(self, reason: str) -> None:
        message = (
            f"The database cannot be written to, since its disk is full or over a quota ({reason})."
            " Make room, for example with dagwright prune, and try again; open runs then go on by themselves."
        )
        DagwrightError.__init__(self, "disk_full", message)
        self.reason = reason


class CommitInDoubtError(StoreUnavailableError):
    """The connection was lost after a commit was sent, and before it was acknowledged."""

    def __init__(self) -> None:
        super().__init__("the connection was lost during a commit, so the change may have been stored")
        self.committed = False
        """Whether the commit happened. It is set when this process next begins a write transaction."""
