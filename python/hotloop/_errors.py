"""The exceptions for which Python has no class of its own."""


class DataError(ValueError):
    """A file or a row that cannot be used. The message names it."""


class DeviceError(RuntimeError):
    """A device that is absent or cannot serve, or a failed CUDA call."""


class NonFiniteLossError(ArithmeticError, ValueError):
    """The loss became NaN or infinite. That step was not applied, and the trainer can go on."""

    def __init__(self, message: str, step: int) -> None:
        super().__init__(message, step)
        self.step = step
        """The failed step, counted from 1 over the trainer's life."""

    def __str__(self) -> str:
        return str(self.args[0])
