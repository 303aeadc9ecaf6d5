import pytest
from matplotlib.figure import Figure

from symgd import plot


@pytest.fixture
def drawn():
    """`plot`, on axes that pyplot does not know."""

    def draw(*things, **options):
        projection = "3d" if options.get("kind") == "surface" else None
        return plot(*things, ax=Figure().add_subplot(projection=projection), **options)

    return draw


@pytest.fixture
def parts():
    return lambda ax, gid: [artist for artist in ax.get_children() if artist.get_gid() == gid]


@pytest.fixture
def legend():
    def texts(ax):
        (found,) = filter(None, (panel.get_legend() for panel in ax.figure.axes))
        return [text.get_text() for text in found.get_texts()]

    return texts
