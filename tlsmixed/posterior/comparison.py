def side_by_side(*args, **kwargs):
    raise NotImplementedError
