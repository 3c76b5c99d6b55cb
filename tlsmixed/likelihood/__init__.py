"""Join a design, a curve and a family into the engine's problem, and map its coordinates to users' units."""

from tlsmixed.likelihood.likelihood import Likelihood, Start

__all__ = ["Likelihood", "Start"]
