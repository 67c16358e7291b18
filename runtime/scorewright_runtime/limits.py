"""Sizes past which a model is refused. Each lies well above real use."""

MAX_COLUMNS = 20_000
MAX_CLASSES = 1_000
MAX_CODES = 65_536  # a code is stored in 16 bits
MAX_RULES = 10_000
MAX_NODES = 500_000
MAX_TABLE_CELLS = 1_048_576
MAX_MODEL_BYTES = 256 * 2**20
