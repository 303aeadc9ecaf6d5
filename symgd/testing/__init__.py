"""Test derivatives against finite differences.

`check_gradient` needs nothing more. `assert_gradient`, `formulas` and `points` need Hypothesis.
"""

from typing import TYPE_CHECKING, Any

from symgd.testing.gradient_check import check_gradient

if TYPE_CHECKING:
    from symgd.testing.strategies import assert_gradient, formulas, points

__all__ = ["assert_gradient", "check_gradient", "formulas", "points"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'symgd.testing' has no attribute {name!r}")
    try:
        import hypothesis  # noqa: F401
    except ImportError as error:
        raise ImportError(
            f"symgd.testing.{name} needs Hypothesis: pip install hypothesis, "
            "or use symgd.check_gradient, which works without it"
        ) from error
    from symgd.testing import strategies

    return getattr(strategies, name)
