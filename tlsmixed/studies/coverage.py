def coverage(*args, **kwargs):
    raise NotImplementedError
