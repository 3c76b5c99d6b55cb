def plot_ranef(*args, **kwargs):
    raise NotImplementedError


def plot_residuals(*args, **kwargs):
    raise NotImplementedError
