def t_test(*args, **kwargs):
    raise NotImplementedError


def f_test(*args, **kwargs):
    raise NotImplementedError


def wald_test(*args, **kwargs):
    raise NotImplementedError


def wald_test_terms(*args, **kwargs):
    raise NotImplementedError
