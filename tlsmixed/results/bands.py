def get_prediction(*args, **kwargs):
    raise NotImplementedError
