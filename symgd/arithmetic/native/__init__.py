"""Native code, through LLVM. There is no fast-math, so it agrees with floats to rounding."""
