"""The public functions: check arguments, encode, call an engine, wrap the result."""
