"""A pedigree's order and inbreeding, from the numbers of each animal's parents (-1 if unknown)."""

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.numerics.jit import compiled
from tlsmixed.numerics.ordering import group_order


@compiled
def _list_ancestors(
    parents: Integers, animal: int, marks: Integers, mark: int, path: Integers, listed: Integers, count: int
) -> int:
    """Add an animal and its ancestors to the `count` that are `listed`, parents first. Returns the count.

    Those that are listed have this `mark`, which is positive, and those on the `path` to them its negative.
    If the path runs into itself, the result is minus its length, and it ends in the animal that it met again.
    """
    depth, path[0] = int(marks[animal] != mark), animal
    while depth:
        animal = path[depth - 1]
        marks[animal], sire, dam = -mark, parents[animal, 0], parents[animal, 1]
        parent = sire if sire >= 0 and marks[sire] != mark else dam
        if parent < 0 or marks[parent] == mark:
            marks[animal], listed[count] = mark, animal
            depth, count = depth - 1, count + 1
        else:
            path[depth], depth = parent, depth + 1
            if marks[parent] == -mark:
                return -depth
    return count


@compiled
def _sort(parents: Integers, marks: Integers, path: Integers, listed: Integers) -> int:
    count = 0
    for animal in range(len(parents)):
        if count >= 0:
            count = _list_ancestors(parents, animal, marks, 1, path, listed, count)
    return count


def parents_first(parents: Integers) -> tuple[Integers, list[int]]:
    """An order with parents before their offspring. If there is none, a loop from child to parent."""
    marks, path, order = np.zeros((3, len(parents) + 1), np.intp)
    count = _sort(parents, marks, path, order)
    walked = path[: max(-count, 0)].tolist()
    return order[:-1], walked and walked[walked.index(walked[-1]) :]


@compiled
def _inbreeding(
    parents: Integers, order: Integers, young: Integers, starts: Integers, work: Integers, values: Floats
) -> None:
    """Colleau's (2002) product of A with one sire's unit vector, among the ancestors of him and his mates.

    The last entry of each row of `values` belongs to an unknown parent.
    """
    marks, path, listed, inbreeding, shares = work[0], work[1], work[2], values[0], values[1]
    inbreeding[-1] = -1.0
    for sire in order:
        offspring = young[starts[sire] : starts[sire + 1]]
        if not len(offspring):
            continue
        count = own = _list_ancestors(parents, sire, marks, sire + 1, path, listed, 0)
        for child in offspring:
            count = _list_ancestors(parents, parents[child, 1], marks, sire + 1, path, listed, count)
        shares[sire] = 1.0
        for k in range(own - 1, -1, -1):
            animal = listed[k]
            father, mother = parents[animal, 0], parents[animal, 1]
            shares[father] += shares[animal] / 2
            shares[mother] += shares[animal] / 2
            shares[animal] *= 0.5 - (inbreeding[father] + inbreeding[mother]) / 4
        shares[-1] = 0.0
        for animal in listed[:count]:
            shares[animal] += (shares[parents[animal, 0]] + shares[parents[animal, 1]]) / 2
        for child in offspring:
            inbreeding[child] = shares[parents[child, 1]] / 2
        for animal in listed[:count]:
            shares[animal] = 0.0


def inbreeding_of(parents: Integers, order: Integers) -> Floats:
    """Each animal's inbreeding coefficient, which is half the relationship of its parents."""
    size = len(parents)
    young, starts = group_order(np.where((parents >= 0).all(axis=1), parents[:, 0], size), size + 1)
    values = np.zeros((2, size + 1))
    _inbreeding(parents, order, young, starts, np.zeros((3, size + 1), np.intp), values)
    return values[0, :-1]
