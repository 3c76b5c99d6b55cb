"""``dep(0 + trait | g)``: any covariance between traits."""

from tlsmixed.covariance.unstructured import Unstructured


class DependentTraits(Unstructured):
    by_trait = True


STRUCTURE = DependentTraits
