import pytest

from ci.release.compatibility import accepts, compare, current_api
from ci.release.components import find

pytestmark = pytest.mark.workspace


@pytest.mark.parametrize(
    ("old", "new", "compatible"),
    [
        ("(a)", "(a, b=...)", True),
        ("(a)", "(a=...)", True),
        ("(a)", "(a, *, b=...)", True),
        ("(a, /)", "(b, /)", True),
        ("(a, /)", "(b)", True),
        ("(a, *, b)", "(a, b)", True),
        ("(*, a, b=...)", "(*, b=..., a)", True),
        ("(a)", "(a, *rest, **options)", True),
        ("(a)", "(a, b)", False),
        ("(a)", "(a, *, b)", False),
        ("(a=...)", "(a)", False),
        ("(a, b)", "(a)", False),
        ("(a)", "(b)", False),
        ("(a, b)", "(b, a)", False),
        ("(a)", "(a, /)", False),
        ("(a, b=...)", "(a, *, b=...)", False),
        ("(a, b=...)", "(a, c=..., b=...)", False),
        ("(*, a=...)", "(*, a)", False),
        ("(a, *rest)", "(a)", False),
        ("(a, *rest)", "(a, b=..., *rest)", False),
        ("(**options)", "()", False),
    ],
)
def test_signatures(old, new, compatible):
    assert accepts(new, old) == compatible


OLD = """
import enum
from os.path import join
LIMIT = 3
def _private(): ...
class Colour(enum.IntEnum):
    RED = 1
class Box:
    size: int
    def __init__(self, size): ...
    def open(self, gently=True): ...
    @property
    def weight(self): ...
"""
MARK = "@deprecated(use='x')\n"


@pytest.mark.parametrize(
    ("before", "edit", "expected"),
    [
        ({}, {"_private": "_other", "from os.path import join": ""}, {}),
        ({}, {"LIMIT = 3": "LIMIT = MOST = 3"}, {"added": ["cuda.alpha.MOST is new"]}),
        ({}, {"class Box": f"{MARK}class Box"}, {"added": ["cuda.alpha.Box is deprecated"]}),
        ({}, {"RED = 1": "RED = 2"}, {"broken": ["cuda.alpha.Colour.RED changes from 1 to 2"]}),
        ({}, {"=True": ""}, {"broken": ["cuda.alpha.Box.open changes from (gently=...) to (gently)"]}),
        ({}, {"@property": ""}, {"broken": ["cuda.alpha.Box.weight changes from attribute to function"]}),
        ({}, {"    size: int\n": ""}, {"undeprecated": ["cuda.alpha.Box.size is removed"]}),
        ({}, {"class Box": "class _Box"}, {"undeprecated": ["cuda.alpha.Box is removed"]}),
        (
            {"class Box": f"{MARK}class Box"},
            {"class Box": "class _Box"},
            {"broken": ["cuda.alpha.Box is removed"]},
        ),
        (
            {"@property\n": f"@property\n    {MARK}"},
            {"weight": "_weight"},
            {"broken": ["cuda.alpha.Box.weight is removed"]},
        ),
        (
            {"LIMIT = 3": "deprecate_name(__name__, 'LIMIT', 3, use='x')"},
            {"LIMIT = 3": ""},
            {"broken": ["cuda.alpha.LIMIT is removed"]},
        ),
    ],
)
def test_differences(scratch, before, edit, expected):
    def api(replacements):
        source = OLD
        for old, new in replacements.items():
            source = source.replace(old, new)
        scratch.define("alpha", source)
        return current_api(find(scratch.root, "alpha"))

    assert {kind: found for kind, found in vars(compare(api(before), api(edit))).items() if found} == expected


def test_a_module_goes_with_its_names(scratch):
    alpha, module = find(scratch.root, "alpha"), scratch.root / "cuda_alpha/cuda/alpha/extra.py"
    without = current_api(alpha)
    module.write_text("def helper(): ...")
    assert compare(without, current_api(alpha)).added == ["cuda.alpha.extra is new"]
    assert compare(current_api(alpha), without).undeprecated == ["cuda.alpha.extra.helper is removed"]
