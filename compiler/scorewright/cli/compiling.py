"""Explains the wait when numba finds a kernel missing from its cache."""

from contextlib import AbstractContextManager

from numba.core import event

from scorewright.cli.terminal import say


def saying_if_compiling() -> AbstractContextManager[object]:
    return event.install_listener("numba:compile", _Notice())


class _Notice(event.Listener):
    is_said = False

    def on_start(self, _: event.Event) -> None:
        if not self.is_said:
            say("Compiling kernels for this machine. Later runs start sooner.")
        self.is_said = True

    def on_end(self, _: event.Event) -> None:
        pass
