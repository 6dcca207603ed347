"""The types of the results, where the manual says that they are. The commands that build them lie below the API."""

from streamhier.core.results import *  # noqa: F403
