"""`agentic serve`: a deployed workflow, or a module of functions, behind HTTP.

Every request passes `gate`. The protocols (`rest`, `a2a_*`, `mcp_*`, `skills`) only translate: they
reach the runtime through `service`, which holds the rules on who may do what.
"""

__all__: list[str] = []
