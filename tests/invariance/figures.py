"""The data that a figure draws."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import PathCollection, QuadMesh


def drawn(figure, *units):
    """What each panel draws. Each of `units` is a panel's x and y unit, and the last serves the rest."""
    panels = [ax for ax in figure.axes if ax.get_label() != "<colorbar>"]
    found = {f"panel {k}": _panel(ax, units[min(k, len(units) - 1)]) for k, ax in enumerate(panels)}
    plt.close(figure)
    assert any(found.values())
    return found


def _panel(ax, units):
    found = {}
    for k, artist in enumerate([*ax.lines, *ax.collections, *ax.images, *ax.patches]):
        points, transform = _points(artist)
        # A line across the whole panel has one of its coordinates in the data's units, and one not.
        in_data = transform.contains_branch_seperately(ax.transData)
        x, y = (u.back(v) if used else v for u, v, used in zip(units, points.T, in_data, strict=True))
        # The points' order does not show, and the sums keep each x with its y.
        parts = {"x": x, "y": y, "x + y": x + y}
        if (values := getattr(artist, "get_array", lambda: None)()) is not None:
            parts["shades"] = np.ma.filled(artist.norm(values), np.nan).ravel()
        found[f"{type(artist).__name__} {k}"] = {name: np.sort(values) for name, values in parts.items()}
    return found


def _points(artist):
    if hasattr(artist, "get_xydata"):
        return artist.get_xydata(), artist.get_transform()
    if isinstance(artist, PathCollection):
        return np.asarray(artist.get_offsets()), artist.get_offset_transform()
    if isinstance(artist, QuadMesh):
        return artist.get_coordinates().reshape(-1, 2), artist.get_transform()
    if hasattr(artist, "get_paths"):
        return np.vstack(
            [np.empty((0, 2)), *(p.vertices for p in artist.get_paths())]
        ), artist.get_transform()
    if hasattr(artist, "get_extent"):
        return np.reshape(artist.get_extent(), (2, 2)).T, artist.get_transform()
    return artist.get_patch_transform().transform(artist.get_path().vertices), artist.get_data_transform()
