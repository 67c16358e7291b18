"""The engines that verify a file by default."""

from scorewright.verifier.engines.base import Engine, Runner

ENGINES: tuple[Engine, ...] = ()

__all__ = ["ENGINES", "Engine", "Runner"]
