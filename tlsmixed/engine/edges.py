"""The edges of a family's range, where a curve or a link does not keep the mean inside it.

A row in which all or none succeed is fitted best by a mean of exactly 1 or 0, so the maximum can rest on an
edge. Each row gives a constraint on the coefficients, ``margin(x) >= 0``, and steps follow those that bind by
sequential quadratic programming. With random effects, the margins are those of a typical group.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.engine.kernels.row_density import Density
from tlsmixed.numerics import complex_step, functions
from tlsmixed.numerics.functions import Numeric

#: The margin that a row keeps when it rests on an edge, so that rounding cannot take it across.
_CLEARANCE = 1e-10
#: The margin within which a row counts as being on an edge.
_TOUCHING = 1e-8
#: The least slope of a margin that is held by an edge. A logistic's tail only approaches one, and has less.
_MOVABLE = 1e-2
#: The curvature that holds a row on its edge, as a multiple of the likelihood's own.
_STIFFNESS = 1e7

#: A step for a gradient and an information matrix, as the point that it reaches.
Step = Callable[[Floats, Floats], Floats]


class Contact(NamedTuple):
    """The edges that hold a point back: their `margins`' numbers, gradients, and Lagrange multipliers."""

    margins: Integers
    normals: Floats
    forces: Floats

    def tangent_part(self, gradients: Floats, free: Flags) -> Floats:
        """What is left of gradients in the `free` coordinates when no move may leave these edges."""
        normals = self.normals * free
        return gradients * free - (gradients * free) @ np.linalg.pinv(normals) @ normals


@dataclass(frozen=True)
class Edges:
    """`limits` holds each edge on the curve's scale, with 1 for a lower one and -1 for an upper one."""

    density: Density
    design: Floats
    owners: Integers
    covariates: Mapping[str, Floats]
    limits: Floats
    signs: Floats
    direct: tuple[bool, ...]

    @classmethod
    def of(
        cls,
        density: Density,
        design: Floats,
        owners: Integers,
        covariates: Mapping[str, Floats],
        direct: tuple[bool, ...],
    ) -> "Edges | None":
        """A model's edges, or None if no fitted mean can reach one."""
        if density.curve.keeps_range or not density.family.counted or density.link.name == "sqrt":
            return None
        with np.errstate(all="ignore"):
            limits = density.link.forward(np.array(density.family.mean_limits))
        reachable = np.isfinite(limits) & np.isfinite(density.family.mean_limits)
        signs = np.array([1.0, -1.0])[reachable]
        return (
            cls(density, design, owners, covariates, limits[reachable], signs, direct) if len(signs) else None
        )

    def parameters(self, eta: Numeric) -> dict[str, Numeric]:
        """The curve's parameters, from their predictors along the first axis."""
        own = zip(self.density.curve.parameters, self.direct, eta, strict=False)
        return {each.name: value if direct else each.link.inverse(value) for each, direct, value in own}

    def _curve(self, x: Numeric, rows: Integers | slice) -> Numeric:
        curve, beta, design = self.density.curve, x[..., : len(self.owners)], self.design[:, rows]
        values = self.parameters([(beta * (self.owners == k)) @ design for k in range(len(curve.parameters))])
        return curve.mean(
            functions, values | {name: column[rows] for name, column in self.covariates.items()}
        )

    def margins(self, x: Floats) -> Floats:
        """How far inside each edge each row lies."""
        return ((self._curve(x, slice(None)) - self.limits[:, None]) * self.signs[:, None]).ravel()

    def normals(self, x: Floats, which: Integers) -> Floats:
        """The gradients of some margins, one a row. `x` may have leading axes."""
        edge, rows = np.divmod(which, self.design.shape[1])
        derivatives = complex_step.derivative(
            lambda at: self._curve(at, rows), x[..., None, :], np.eye(x.shape[-1])
        )
        return (derivatives * self.signs[edge]).swapaxes(-1, -2)

    def curvature(self, x: Floats, contact: Contact) -> Floats:
        """What the bending of these edges adds to the information along them."""
        moved = self.normals(x + 1e-7 * np.eye(len(x)), contact.margins)
        second = contact.forces @ (contact.normals - moved) / 1e-7
        return np.nan_to_num(second + second.T) / 2

    def contact(self, x: Floats, gradient: Floats, free: Flags) -> Contact | None:
        """The edges against which the gradient presses at `x`, if any."""
        touching = np.flatnonzero(np.abs(self.margins(x)) < _TOUCHING)
        if not len(touching):
            return None
        normals = self.normals(x, touching)
        movable = np.linalg.norm(normals * free, axis=1) > _MOVABLE
        if not (movable.any() and np.isfinite(gradient).all()):
            return None
        from scipy.optimize import nnls

        forces = nnls((normals * free)[movable].T, -gradient * free)[0]
        pressed = np.flatnonzero(movable)[forces > 1e-3]
        return Contact(touching[pressed], normals[pressed], forces[forces > 1e-3]) if len(pressed) else None

    def follow(
        self, x: Floats, gradient: Floats, information: Floats, target: Floats, step: Step, free: Flags
    ) -> tuple[Floats, float] | None:
        """In place of `target`, one along any edges that are in the way, with its expected gain.

        Edges are taken in as the step meets them. The step is solved with those made flat, and then bent
        back onto them.
        """
        margins, resting, found = self.margins(x), self.contact(x, gradient, free), None
        met = resting.margins if resting else np.empty(0, np.intp)
        # A row may come most of the way at once. If its response is not at the edge, it then stays off it.
        goals = np.where(margins > 1e-3, margins / 100, _CLEARANCE)
        for _ in range(2 * len(x)):
            ahead = self.margins(target)
            crossed = np.setdiff1d(np.flatnonzero((ahead < -functions.ROUNDING) & (margins >= 0)), met)
            if len(crossed):
                met = np.append(met, crossed[np.argmin((margins / (margins - ahead))[crossed])])
            elif found or not resting:
                break
            contact = Contact(met, self.normals(x, met), np.zeros(len(met)))
            if not np.isfinite(contact.normals).all():
                break
            _, contact = _held_step(x, gradient, information, step, contact, goals - margins)
            bent = information + self.curvature(x, contact)
            flat, contact = _held_step(x, gradient, bent, step, contact, goals - margins)
            target = self._restore(flat, met, np.isin(met, contact.margins), goals[met], free)
            found = target, float((flat - x) @ (gradient - bent @ (flat - x) / 2))
        return found

    def _restore(self, x: Floats, which: Integers, held: Flags, goals: Floats, free: Flags) -> Floats:
        """The nearest point at which the `held` margins are at their goals, and the others no less."""
        for _ in range(8):
            short = goals - self.margins(x)[which]
            held = held | (short > 0)
            normals = self.normals(x, which[held]) * free
            if not (np.abs(short[held]).max(initial=0) > _CLEARANCE / 100 and np.isfinite(normals).all()):
                break
            x = x + np.linalg.lstsq(normals, short[held], rcond=1e-8)[0]
        return x


def stiffened(information: Floats, normals: Floats) -> tuple[Floats, Floats]:
    """The information with these directions held, and the weight that holds each."""
    weights = _STIFFNESS * (1 + np.abs(information).max()) / ((normals**2).sum(axis=1) + 1e-100)
    return information + (normals.T * weights) @ normals, weights


def _held_step(
    x: Floats, gradient: Floats, information: Floats, step: Step, contact: Contact, changes: Floats
) -> tuple[Floats, Contact]:
    """The step that makes these `changes` in the margins, and the edges that it presses on.

    An edge that would have to pull, and not push, is let go.
    """
    which, normals, _ = contact
    while True:
        held, weights = stiffened(information, normals)
        target = step(gradient + (weights * changes[which]) @ normals, held)
        forces = weights * (changes[which] - normals @ (target - x))
        if not forces.min(initial=0) < 0:
            return target, Contact(which, normals, forces)
        kept = np.arange(len(which)) != forces.argmin()
        which, normals = which[kept], normals[kept]
