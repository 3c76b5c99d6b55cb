def plot_survival(*args, **kwargs):
    raise NotImplementedError


def plot_tdt(*args, **kwargs):
    raise NotImplementedError


def plot_surface(*args, **kwargs):
    raise NotImplementedError
