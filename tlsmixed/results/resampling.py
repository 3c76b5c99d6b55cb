def bootstrap(*args, **kwargs):
    raise NotImplementedError


def intervals(*args, **kwargs):
    raise NotImplementedError
