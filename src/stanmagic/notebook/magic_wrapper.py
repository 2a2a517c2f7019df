"""The decorator that every magic has."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from IPython.core import magic

from stanmagic.runtime.stopping import stoppable

Method = TypeVar("Method", bound=Callable[..., Any])


def as_typed_and_stoppable(method: Method) -> Method:
    """Keep IPython from expanding $ and {} on the line, and make Stop say one line."""

    @functools.wraps(method)
    def run(*args: Any, **kwargs: Any) -> Any:
        with stoppable():
            return method(*args, **kwargs)

    return cast(Method, magic.no_var_expand(run))
