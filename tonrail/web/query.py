"""The base of every model that describes a URL's query."""

from pydantic import ConfigDict

from workflows.validation import StrictModel


class QueryModel(StrictModel):
    # FastAPI silences a warning of pydantic's only while it builds a route.
    model_config = ConfigDict(defer_build=False)
