def heat_injury(*args, **kwargs):
    raise NotImplementedError
