def cohort_times(*args, **kwargs):
    raise NotImplementedError
