class NLMM:
    from_formula = None
