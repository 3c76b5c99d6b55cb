"""Do default fits reach the best likelihood known, across families and structures?"""
