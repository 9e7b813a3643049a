"""The options of our own passes, on a command line and in a fixture's `OPTIONS:`."""

from collections.abc import Callable


def add_fault(add_argument: Callable[..., object]) -> None:
    add_argument("--fault", metavar="NAME", help="swap one step for a known mistake")


def conversion(add_argument: Callable[..., object]) -> None:
    add_argument(
        "--cost",
        choices=("auto", "speed", "size", "none"),
        default="auto",
        help="auto goes by the function's attributes; none makes every legal conversion",
    )
    add_argument(
        "--passes",
        default="if-converter",
        metavar="A,B",
        help="of if-converter, branch-folder, thumb2-it, unify-exits, split-critical-edges and "
        "remove-dead-blocks",
    )
    add_argument(
        "--disable",
        action="append",
        default=[],
        metavar="SHAPE",
        help="switch off a shape, unanalyzable-diamond, or cleanup",
    )
    add_argument("--verify-each", action="store_true", help="verify after each pass")
    add_fault(add_argument)
