def plot_confidence_eye(*args, **kwargs):
    raise NotImplementedError
