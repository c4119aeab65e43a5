"""The package's one exception."""


class Error(Exception):
    """A failed or refused call: Error(code, message)."""

    __module__ = "gpuprim"
    args: tuple[str, str]

    @property
    def code(self) -> str:
        """The gRPC status code's name, such as "OUT_OF_RANGE"."""
        return self.args[0]

    @property
    def message(self) -> str:
        return self.args[1]

    def __str__(self) -> str:
        return ": ".join(self.args)


def invalid(message: str) -> Error:
    return Error("INVALID_ARGUMENT", message)
