"""Every kind of front end, found by reading this folder."""

import importlib
import pkgutil
from collections.abc import Iterator
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING

from lipbus.models import frontends
from lipbus.models.frontends.front_end import FrontEnd


def _tagged(base: type[FrontEnd]) -> Iterator[tuple[str, type[FrontEnd]]]:
    for kind in base.__subclasses__():
        if kind.new.__qualname__ != FrontEnd.new.__qualname__:
            yield str(kind.__struct_config__.tag), kind
        yield from _tagged(kind)


for _module in pkgutil.iter_modules(frontends.__path__):
    importlib.import_module(f"{frontends.__name__}.{_module.name}")
KINDS = dict(_tagged(FrontEnd))
if TYPE_CHECKING:
    AnyFrontEnd = FrontEnd
else:
    AnyFrontEnd = reduce(or_, KINDS.values())
