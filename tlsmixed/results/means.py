def means(*args, **kwargs):
    raise NotImplementedError
