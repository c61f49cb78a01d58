import collections
import inspect
import sys
import types

import pytest

from _deprecation import deprecate_name, deprecated
from cuda.core import LinkerOptions


@deprecated(use="Crate")
class Box:
    def __init__(self, size):
        self.size = size


@deprecated(use="Box")
class Pair(collections.namedtuple("Pair", "a b")):
    pass


@deprecated(use="volume()")
def area(width, height=2):
    return width * height


def warns_here(call, message):
    with pytest.warns(DeprecationWarning, match=message) as caught:
        result = call()
    assert [warning.filename for warning in caught] == [__file__]
    return result


def test_what_is_deprecated_warns_at_the_caller_and_still_works():
    assert warns_here(lambda: area(3), r"area is deprecated: use volume\(\)") == 6
    assert warns_here(lambda: Box(4), "Box is deprecated: use Crate").size == 4
    assert warns_here(lambda: Pair(1, b=2), "Pair is deprecated") == (1, 2)
    assert warns_here(lambda: LinkerOptions(numba_debug=True), "use ProgramOptions.numba_debug").numba_debug
    assert str(inspect.signature(area)) == "(width, height=2)"


def test_a_deprecated_name_leaves_the_modules_other_names_alone(monkeypatch):
    module = types.ModuleType("shapes")
    monkeypatch.setitem(sys.modules, "shapes", module)
    deprecate_name("shapes", "OLD", 1, use="NEW")
    deprecate_name("shapes", "OLDER", 2, use="NEW")
    assert warns_here(lambda: module.OLD, "shapes.OLD is deprecated: use NEW") == 1
    assert warns_here(lambda: module.OLDER, "shapes.OLDER is") == 2
    assert not hasattr(module, "OTHER")


def test_a_replacement_must_be_named():
    with pytest.raises(ValueError, match="must name its replacement"):
        deprecated(use="")(lambda: None)
