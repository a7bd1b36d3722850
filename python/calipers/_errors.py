"""Makes an error name the function that the user called, whichever layer raised it.

Each public function catches `REFUSALS` itself. That is free until something is raised, where a
decorator would add a tenth to a tiny call.
"""

import re

REFUSALS = (TypeError, ValueError, RuntimeError, OverflowError, MemoryError)

# Other functions are built on these operators, as Chamfer is on knn.
_INNER_OPERATOR = re.compile(r"^(cdist|pdist|knn|radius|index|logsumexp|kernel_matmul): ")


def name_function(function: str, error: Exception) -> None:
    """Start the message with `function`, unless it is named there already."""
    match error.args:
        # Types are checked before the native module is called, so only a size can displease it.
        case (str(message),) if "incompatible function arguments" in message:
            error.args = (f"{function}: a number among the arguments does not fit 64 bits",)
        case (str(message),) if f"{function}: " not in message:
            error.args = (f"{function}: {_INNER_OPERATOR.sub('', message)}",)
