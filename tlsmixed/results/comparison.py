def compare_lr_test(*args, **kwargs):
    raise NotImplementedError


def compare(*args, **kwargs):
    raise NotImplementedError
