"""A grid's outcomes as an xarray Dataset, which is lazy if the grid's values are a Dask array."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.data.temperature import celsius_concerns
from tlsmixed.data.trace_grid import CellRules, Grid, grid_unit, read_grid, refuse_gaps
from tlsmixed.data.trace_readings import Assayed
from tlsmixed.errors import DataError, Diagnostic, warn
from tlsmixed.models.field.cell_sums import TimeIntegrals, finished, joined, summarised, summary_width

#: From values (readings, cells) in pieces of time, their clock and its hours, to outcomes by groups by cells.
WholeTraces = Callable[[Sequence[Floats], pd.Index, Floats, CellRules], Floats]

# Sums that are more numerous than this, as those of a posterior's draws are, are not kept between blocks.
_WIDEST_SUMMARY = 200
_CELLS_AT_ONCE, _SUMS_AT_ONCE, _VALUES_IN_BLOCK = 2560, 4_000_000, 8_000_000
# The most chunks, and values in them, that one task takes as they are. To join them would be to copy them.
_FEW_CHUNKS, _VALUES_IN_FEW = 24, 32_000_000
# Dask's labels for the axes that are not the array's own.
_OUTCOME, _GROUP, _SUM = -1, -2, -3
# These attributes describe the temperatures, and so none of the outcomes.
_OF_VALUES = {"units", "units_metadata", "standard_name", "long_name", "cell_methods", "valid_range",
    "actual_range", "valid_min", "valid_max", "_FillValue", "missing_value", "scale_factor",
    "add_offset"}  # fmt: skip


def checked_grid(
    array: Any,
    assayed: Assayed,
    temp_unit: str | None,
    assay: str,
    reading: Mapping[str, Any],
    found: Sequence[Diagnostic],
) -> Grid:
    """Read a grid, and warn of its concerns and of those already `found`."""
    grid, of_unit = read_grid(array, assayed, reading), []
    if grid_unit(array):
        of_unit = celsius_concerns(temp_unit, np.array(assayed[:2]), assay, "Converting the array's units")
    warn([*grid.concerns, *of_unit, *found])
    return grid


def mapped(
    grid: Grid,
    freq: str | None,
    method: TimeIntegrals | WholeTraces,
    variables: Mapping[str, Mapping[str, Any]],
    groups: Sequence[Mapping[str, Any]],
) -> Any:
    """The Dataset of these `variables`, which come with their attributes. Groups add a dimension."""
    import xarray as xr

    array, size = grid.array, (len(variables), len(groups))
    labels, spans = (None, [slice(None)]) if freq is None else grid.spans(freq)
    for span in spans:
        refuse_gaps(grid.time[span], grid.hours[span], grid.rules)
    if isinstance(method, TimeIntegrals) and (array.chunks is None or method.width > _WIDEST_SUMMARY):
        method = partial(_summed_at_once, method, size)
    if array.chunks is None:
        assert not isinstance(method, TimeIntegrals)
        maps = [
            _of_block([array[s].to_numpy()], method, grid.time[s], grid.hours[s], grid.rules, size)
            for s in spans
        ]
    else:
        from dask import delayed

        route, shared = (
            _in_blocks if isinstance(method, TimeIntegrals) else _in_columns,
            delayed([method], traverse=False)[0],
        )
        maps = [route(grid, span, method, shared, size) for span in spans]

    coords = {name: each.variable for name, each in array.coords.items() if "time" not in each.dims}
    taken = {*coords, *array.dims, *variables}
    names = {name: f"at_{name}" if name in taken else name for name in groups[0]}
    along = next(iter(names.values())) if len(names) == 1 else "group"
    if names and along in taken:
        raise DataError(f"The map needs the name {along!r} for its groups. Rename that of the array.")
    coords |= {own: (along, [group[name] for group in groups]) for name, own in names.items()}
    stacked, dims = np.stack(maps, axis=2), [along, "time", *array.dims[1:]]
    if labels is None:
        stacked, dims = stacked[:, :, 0], [along, *array.dims[1:]]
    else:
        coords["time"] = labels
    if not names:
        stacked, dims = stacked[:, 0], dims[1:]
    kept = {name: value for name, value in array.attrs.items() if name not in _OF_VALUES}
    placed = {"grid_mapping": kept["grid_mapping"]} if "grid_mapping" in kept else {}
    encoding = {name: value for name, value in array.encoding.items() if name == "grid_mapping"}
    found = {
        name: xr.Variable(dims, stacked[k], {**attrs, **placed}, encoding)
        for k, (name, attrs) in enumerate(variables.items())
    }
    return xr.Dataset(found, coords, kept)


def _summed_at_once(
    integrals: TimeIntegrals,
    size: tuple[int, int],
    pieces: Sequence[Floats],
    time: pd.Index,
    hours: Floats,
    rules: CellRules,
) -> Floats:
    values = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
    parts = np.array_split(values, -(-values.shape[1] * integrals.width // _SUMS_AT_ONCE), axis=1)
    summaries = (summarised(part, hours, integrals, rules) for part in parts)
    return np.concatenate([finished(each, hours, integrals, rules, size) for each in summaries], axis=-1)


def _of_block(
    pieces: Sequence[Floats],
    method: WholeTraces,
    time: pd.Index,
    hours: Floats,
    rules: CellRules,
    size: tuple[int, int],
) -> Floats:
    """The outcomes of a block whose pieces hold all the times."""
    space = pieces[0].shape[1:]
    columns = [piece.reshape(len(piece), -1) for piece in pieces if len(piece)]
    found = np.empty((*size, math.prod(space)))
    for cells in (slice(first, first + _CELLS_AT_ONCE) for first in range(0, found.shape[2], _CELLS_AT_ONCE)):
        found[..., cells] = method([each[:, cells] for each in columns], time, hours, rules)
    return found.reshape(*size, *space)


def _narrowed(values: Any) -> list[tuple[int, ...]]:
    """The chunks in space, cut until all their times fit in a block.

    No new chunk spans two old ones, so each column of old chunks is read, used and freed on its own.
    """
    excess, chunks = len(values) * np.prod(values.chunksize[1:]) / _VALUES_IN_BLOCK, []
    for sizes in values.chunks[1:]:
        most = max(int(max(sizes) / max(excess, 1)), 1)
        chunks.append(tuple(min(most, size - first) for size in sizes for first in range(0, size, most)))
        excess *= most / max(sizes)
    return chunks


def _in_columns(grid: Grid, span: slice, method: Any, shared: Any, size: tuple[int, int]) -> Any:
    """Give each task all the times of some cells. `shared` is the method, as one task."""
    import dask.array as da

    values = grid.array.data[span]
    is_few = (
        values.numblocks[0] <= _FEW_CHUNKS and len(values) * math.prod(values.chunksize[1:]) <= _VALUES_IN_FEW
    )
    if values.numblocks[0] > 1 and not is_few:
        values = values.rechunk((-1, *_narrowed(values)))
    space = tuple(range(1, values.ndim))
    task = partial(_of_block, time=grid.time[span], hours=grid.hours[span], rules=grid.rules, size=size)
    new = {_OUTCOME: size[0], _GROUP: size[1]}
    return da.blockwise(
        task,
        (*new, *space),
        values,
        (0, *space),
        shared,
        None,
        new_axes=new,
        meta=np.empty((0,) * (2 + len(space))),
    )


def _in_blocks(grid: Grid, span: slice, method: Any, shared: Any, size: tuple[int, int]) -> Any:
    """Summarise each block as it is, and join the summaries along time, a few at once."""
    import dask.array as da

    values, hours, rules = grid.array.data[span], grid.hours[span], grid.rules
    axes, meta = tuple(range(values.ndim)), np.empty((0,) * (values.ndim + 1))
    index, one_each = (*axes, _SUM), {"adjust_chunks": {0: 1}, "meta": meta}
    clock, width = da.from_array(hours, chunks=values.chunks[:1]), {_SUM: summary_width(method)}
    parts = da.blockwise(
        summarised, index, values, axes, clock, (0,), shared, None, rules=rules, new_axes=width, **one_each
    )
    while parts.shape[0] > 1:
        parts = da.blockwise(
            joined, index, parts.rechunk({0: 8}), index, shared, None, rules=rules, **one_each
        )
    new = {_OUTCOME: size[0], _GROUP: size[1]}
    return da.blockwise(
        finished,
        (*new, *axes[1:]),
        parts,
        index,
        hours[[0, -1]],
        None,
        shared,
        None,
        rules=rules,
        size=size,
        new_axes=new,
        concatenate=True,
        meta=meta,
    )
