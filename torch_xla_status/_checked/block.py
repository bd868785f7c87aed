def observe(*a): pass
