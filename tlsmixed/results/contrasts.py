def contrasts(*args, **kwargs):
    raise NotImplementedError
