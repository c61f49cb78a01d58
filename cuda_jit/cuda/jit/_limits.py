"""How much source is compiled. The limits keep every refusal, and every compilation, short."""

NODES = 20_000  # In the syntax tree of one function.
DEPTH = 120  # Of statements, expressions and calls, one inside another.
STEPS = 100_000  # Statements and expressions lowered, and again once every call is inlined.
TUPLE_ITEMS = 1024  # Those of nested tuples included.
LOCAL_BYTES = 64 * 1024  # Of one thread's local arrays.
