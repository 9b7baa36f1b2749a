def named(checks, law):
    [check] = [check for check in checks if check.name == law]
    return check
