"""Array operations shaped for the compiler. Each has a plain form that it is tested against."""
