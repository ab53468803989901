"""Knowledge bases that need files, models or an index."""

from agentic.retrieval.retriever import Retriever
from agentic.retrieval.settings import refusals

__all__ = ["Retriever", "refusals"]
