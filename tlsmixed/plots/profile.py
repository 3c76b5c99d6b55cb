def plot_profile(*args, **kwargs):
    raise NotImplementedError
