class TPC:
    from_formula = None
