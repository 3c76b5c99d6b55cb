def two_stage(*args, **kwargs):
    raise NotImplementedError
