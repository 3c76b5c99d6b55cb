from design_fixtures import data, linear, thermal

__all__ = ["data", "linear", "thermal"]
