"""Tile kernels beside PyTorch's libraries and Triton. Prints {row: {side: ms}}."""

import graph_timing
import jit_tile_lesson
import jit_tile_rows

if __name__ == "__main__":
    graph_timing.main(jit_tile_rows.ROWS | jit_tile_lesson.ROWS)
