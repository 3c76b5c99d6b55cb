def r_squared(*args, **kwargs):
    raise NotImplementedError


def targets(fit):
    return []
