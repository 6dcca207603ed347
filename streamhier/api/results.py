"""The types of the results, where the manual says that they are. The commands that build them lie below the API."""

from streamhier.core.results.advice import *  # noqa: F403
from streamhier.core.results.evaluation import *  # noqa: F403
from streamhier.core.results.inspection import *  # noqa: F403
from streamhier.core.results.labelling import *  # noqa: F403
from streamhier.core.results.surveys import *  # noqa: F403
from streamhier.core.results.training import *  # noqa: F403
