"""MVE, the vector extension of ARMv8.1-M. Its rows are made when the first is asked for.

Only the scalar shifts have assembly text, since keystone and unicorn do not know MVE. Runs carry
them all out by their meanings.
"""

from functools import cache

from isa.families.mve import across, arithmetic, moves, predicates, transfers
from isa.row import Row


@cache
def rows() -> dict[str, Row]:
    families = (arithmetic, across, moves, predicates, transfers)
    return {row.name: row for family in families for row in family.rows()}
