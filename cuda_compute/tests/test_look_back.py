"""Tiles learn their prefixes by mail in a small grid, and from cleared slots in a large one."""

import numpy as np
import pytest
from keel_testing.compute import PLACES, assert_same, compose, composed, get

from cuda import compute
from cuda.compute import OpKind
from cuda.compute._engine import tuning

pytestmark = pytest.mark.parametrize("place", PLACES[1:], indirect=True)
TILE = 128  # Of 64-bit items.


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    for name in ("scan/8", "compact/8"):
        monkeypatch.setitem(tuning.SETTINGS, name, tuning.Setting(64, 16, 1))


def test_one_storage_serves_grids_of_every_size_in_turn(place):
    random, size = np.random.default_rng(0), 300 * TILE
    out = place.garbage(size, "uint64")
    given = {"d_in": out, "d_out": out, "op": compose, "init_value": None}
    scan = compute.make_inclusive_scan(**given)
    storage = place.put(
        np.frombuffer(random.bytes(scan(temp_storage=None, num_items=size, **given)), np.uint8)
    )
    for tiles in (2, 2, 32, 33, 65, 256, 256, 257, 300, 255, 1):
        x = random.integers(0, 2**64, tiles * TILE - 5, np.uint64) | np.uint64(1 << 32)
        scan(temp_storage=storage, num_items=len(x), **given | {"d_in": place.put(x)})
        assert_same(out[: len(x)], composed(x))


def test_floats_get_the_same_bits_either_way(place):
    x = place.put(np.random.default_rng(0).standard_normal(300 * TILE))
    whole, start = place.garbage(300 * TILE, "float64"), place.garbage(200 * TILE, "float64")
    for out in (whole, start):
        compute.inclusive_scan(d_in=x, d_out=out, op=OpKind.PLUS, num_items=len(out))
    assert_same(start, get(whole)[: len(start)])


def test_no_mail_is_left_for_tiles_beyond_a_count_in_memory(place):
    random, size = np.random.default_rng(0), 100 * TILE
    out, kept, count = place.garbage(size, "int64"), place.garbage(1, "int64"), place.put([size])
    given = {
        "d_in": out,
        "d_out": place.garbage(size, "int64"),
        "d_num_selected_out": kept,
        "cond": lambda v: v > 0,
    }
    select = compute.make_select(**given)
    storage = place.garbage(select(temp_storage=None, num_items=count, **given), "uint8")
    for n in (33 * TILE + 1, size, 3 * TILE, size):
        x = random.integers(-9, 9, size)
        select(temp_storage=storage, num_items=place.put([n]), **given | {"d_in": place.put(x)})
        assert_same(given["d_out"][: get(kept)[0]], x[:n][x[:n] > 0])
