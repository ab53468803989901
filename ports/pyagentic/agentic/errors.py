"""Every error that the library raises. What goes wrong inside a turn is in its result instead."""

from __future__ import annotations

from collections.abc import Iterable


class AgenticError(Exception):
    """The root of the tree."""


class ValidationError(AgenticError, ValueError):
    """A workflow or an option is wrong. `problems` has one line for each fault."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = list(problems)

    def __str__(self) -> str:
        return "\n".join(self.problems)


class CapabilityError(AgenticError):
    """A runtime cannot do something that the workflow needs."""

    def __init__(self, runtime: str, requirements: Iterable[str]) -> None:
        self.runtime = runtime
        self.requirements = list(requirements)
        super().__init__(runtime, self.requirements)

    def __str__(self) -> str:
        listed = "".join(f"\n  - {requirement}" for requirement in self.requirements)
        return f"runtime {self.runtime!r} cannot run this workflow; unsupported requirements:{listed}"


class JarNotFoundError(AgenticError):
    """A JDK, a jar or the extra that brings it is missing. The message names the command that fixes it."""


class ResultTimeoutError(AgenticError, TimeoutError):
    """A result did not arrive in time. The turn may still finish: submit it again to find out."""


class RuntimeStateError(AgenticError, RuntimeError):
    """The runtime is not deployed, is closed, or its job has failed."""


class StoreError(AgenticError):
    """The store is unreachable, full, damaged or of a newer format."""


WorkflowLoadError = ValidationError
MissingJarError = JarNotFoundError
